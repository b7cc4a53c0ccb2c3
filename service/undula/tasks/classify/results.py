"""What a classifier answers."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, GetPydanticSchema, WithJsonSchema

from undula.core.errors import UndulaError
from undula.core.results import Answer, Failure, Result, TimeAxis, omitted, received

# Taken as they come: checking each costs more than the rest of an answer, and `SkipValidation` slows the JSON by more.
Probabilities = Annotated[
    dict[str, float],
    GetPydanticSchema(lambda _, schema_of: schema_of(Any)),
    WithJsonSchema({"type": "object", "additionalProperties": {"type": "number"}}),
]


class Segment(Result):
    """A stretch of the caller's samples: one window, or all that a label lasted for."""

    start: int
    end: int = Field(description="Exclusive")
    label: str | None
    novelty: float


class Classification(Answer):
    label: str | None = Field(
        description="Null for a waveform like nothing the model was trained on, or one whose label changes"
    )
    probabilities: Probabilities = Field(description="Among the known labels: they say nothing of others")
    novelty: float = Field(description="How unlike training the waveform is; from 1 on it gets no label")
    segments: list[Segment] | None = omitted()  # from a model that cuts waveforms into windows


_classification: Callable[[dict[str, Any]], Classification] = (
    Classification.__pydantic_validator__.validate_python
)


def classifications(
    common: dict[str, Any],
    names: list[str],
    labels: list[str | None],
    probabilities: list[list[float]],
    novelties: list[float],
) -> list[Classification]:
    """One for each row. This is the hottest path there is, and callers have checked what each `zip` would."""
    answers = []
    for label, row, novelty in zip(labels, probabilities, novelties):  # noqa: B905
        by_name = dict(zip(names, row))  # noqa: B905
        answers.append(
            _classification({**common, "label": label, "probabilities": by_name, "novelty": novelty})
        )
    return answers


class Stack(Result):
    """The answers to several waveforms in a row."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    labels: list[str | None]
    novelties: list[float]
    probabilities: bytes = Field(description="A row of little-endian float32 for each")


class Stacks(Answer):
    """Many answers in few bytes. As text, their probabilities would cost the caller a third of the time."""

    names: list[str] = Field(description="The model's labels")
    results: list[Stack | Classification | Failure]

    def listed(self) -> list[Classification | UndulaError]:
        identity, found = {"model": self.model, "version": self.version}, list[Classification | UndulaError]()
        for result in self.results:
            if isinstance(result, Stack):
                rows = np.frombuffer(result.probabilities, "<f4").reshape(len(result.labels), len(self.names))
                found += classifications(identity, self.names, result.labels, rows.tolist(), result.novelties)
            else:
                found += received([result])
        return found


class InFile(Result):
    name: str
    samples: int
    sample_rate: float | None = omitted()
    file: str | None = omitted()  # on the command line
    preview: list[list[float]] | None = omitted()  # these two are for a plot, where one was asked for
    channel_names: list[str] | None = omitted()  # with their units


class SignalClassification(InFile, Classification):
    read: str = Field(default="", exclude=True)  # the file's, for a caller who gets only a list


class SignalFailure(InFile, Failure):
    pass


class FileResults(Answer):
    """An answer or an error for each signal in a file."""

    read: str = Field(description="What was taken from the file: the time column, the rate and the signals")
    results: list[SignalClassification | SignalFailure]
    time: TimeAxis | None = omitted()  # with a preview

    def listed(self) -> list[SignalClassification | UndulaError]:
        return received([result.model_copy(update={"read": self.read}) for result in self.results])


class Ready(Answer):
    type: Literal["ready"] = "ready"
    labels: list[str]
    channels: int
    channel_names: list[str]
    sample_rate: float | None
    window: int = Field(description="This and `hop` count the caller's samples")
    hop: int
    novelty_limit: float


class Windows(Result):
    """A session's reply to samples."""

    type: Literal["windows"] = "windows"
    windows: list[Segment] = Field(description="Each that these samples completed")
    label: str | None = Field(description="The one that has lasted")
    changed: bool = Field(description="Whether these samples changed `label`")
    step: int = Field(description="How many samples the session has had")


class Resumed(Result):
    type: Literal["resumed"] = "resumed"
    step: int
    label: str | None
