"""What a language model answers."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from undula.core.results import Answer, omitted

Flag = Literal["surprising", "repetitive"]


@dataclass(slots=True)  # an answer may hold millions, and a pydantic model takes four times the memory
class Token:
    start: int
    end: int
    log_probability: float


class Score(Answer):
    perplexity: float
    log_likelihood: float = Field(description="The sum over the tokens, in nats")
    token_count: int
    bits_per_byte: float
    percentile: float | None = Field(
        default=None,
        description="Of its bits a byte among the model's held-out texts of like length, from 0 to 100; "
        "null for a model that stores none",
    )
    flag: Flag | None = Field(default=None, description="Why the text is not worth keeping, if it is not")
    tokens: list[Token] | None = omitted()
