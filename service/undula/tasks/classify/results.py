"""What a classifier answers."""

from pydantic import Field

from undula.core.results import Answer, Failure, omitted


class Classification(Answer):
    label: str | None = Field(description="Null for a waveform that is like nothing the model was trained on")
    probabilities: dict[str, float]
    name: str | None = omitted()  # this and the next two are for a signal in a file
    samples: int | None = omitted()
    preview: list[list[float]] | None = omitted()


class SignalFailure(Failure):
    name: str
    samples: int
    preview: list[list[float]] | None = omitted()
