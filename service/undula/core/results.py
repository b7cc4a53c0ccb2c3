"""What all results share. The API, its documentation, the client and a local model use the same types."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema

from undula.core.errors import UndulaError, with_status

_Array = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda rows: np.asarray(rows, np.float64)),
    PlainSerializer(np.ndarray.tolist),
]
_ROW = {"type": "array", "items": {"type": "number"}}
Vector = Annotated[_Array, WithJsonSchema(_ROW)]
Matrix = Annotated[_Array, WithJsonSchema({"type": "array", "items": _ROW})]


def omitted() -> Any:
    """The default of a field that JSON leaves out while it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)

    def __eq__(self, other: object) -> bool:
        """By value, arrays included."""
        return type(other) is type(self) and self.model_dump() == other.model_dump()


class Answer(Result):
    model: str
    version: str = Field(description="A hash of all that affects the answers")


class TimeAxis(Result):
    """A file's time or index column, in its own unit. Dates are seconds since 1970."""

    name: str
    kind: str = Field(
        description="number, date, zoned, time of day, or unordered for dates that read two ways"
    )
    start: float
    step: float


class Failure(Result):
    error: str = Field(description="What was wrong, where, and what is expected")
    code: str = Field(description="A stable word for the cause")
    status: int = Field(description="The HTTP status that goes with it")

    @classmethod
    def of(cls, error: UndulaError, **more: Any) -> Self:
        return cls(error=str(error), code=error.code, status=error.status, **more)

    def as_error(self) -> UndulaError:
        return with_status(self.status)(self.error, self.code)


Each = TypeVar("Each", bound=Result)


class Results(Answer, Generic[Each]):
    """An answer or an error for each input, in order."""

    results: list[Annotated[Each | Failure, Field(union_mode="left_to_right")]]


def sendable(outcomes: list[Each | UndulaError]) -> list[Each | Failure]:
    return [Failure.of(outcome) if isinstance(outcome, UndulaError) else outcome for outcome in outcomes]


def received(results: list[Each | Failure]) -> list[Each | UndulaError]:
    return [result.as_error() if isinstance(result, Failure) else result for result in results]


def only(outcomes: list[Each | UndulaError]) -> Each:
    (outcome,) = outcomes
    if isinstance(outcome, UndulaError):
        raise outcome
    return outcome


class Refusal(Failure):
    """A session's reply to a message that it could not take."""

    type: Literal["error"] = "error"


class Saved(Result):
    """A session's reply to `checkpoint`."""

    type: Literal["checkpoint"] = "checkpoint"
    step: int
    token: str
