"""What a language model answers."""

from dataclasses import dataclass

from pydantic import Field

from undula.core.results import Answer, omitted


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
    tokens: list[Token] | None = omitted()
