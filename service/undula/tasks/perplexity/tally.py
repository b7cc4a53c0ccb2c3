"""One text's running score."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from undula.tasks.perplexity.flags import Statistics
from undula.tasks.perplexity.results import Token

_TINY = 1e-9  # keeps logarithms finite where a model is certain, or a word has no chance at all


@dataclass(slots=True)
class Tally:
    tokens: list[Token] | None  # None unless the caller asked for them
    bounds: list[int] = field(default_factory=lambda: [0])  # of the tokens' spans
    log_likelihood: float = 0.0
    token_count: int = 0
    bytes: int = 0
    words: int = 0  # tokens that open a word
    word_roots: float = 0.0  # the sum of the square roots of their probabilities
    last: float = 0.0
    surface: Statistics = field(default_factory=dict)

    def add(self, log_probabilities: NDArray[np.float32], opens_word: NDArray[np.bool_]) -> None:
        if not (values := log_probabilities.tolist()):
            return
        if self.tokens is not None:
            bounds = self.bounds[self.token_count : self.token_count + len(values) + 1]
            self.tokens += map(Token, bounds, bounds[1:], values)
        self.log_likelihood += sum(values)
        self.token_count += len(values)
        self.last = values[-1]
        openings = log_probabilities[opens_word].tolist()
        self.words += len(openings)
        self.word_roots += sum(math.exp(value / 2) for value in openings)

    def statistics(self) -> Statistics:
        """Each grows as the text becomes less like ordinary ones."""
        found: Statistics = {
            "bits_per_byte": max(-self.log_likelihood / math.log(2) / self.bytes, _TINY),
            "token_surprise": -self.log_likelihood / self.token_count,
            "end_surprise": -self.last,
            **self.surface,
        }
        if self.words:
            # A mean that the likeliest words lead. Prose has some that can be foreseen, however rare its
            # names are; a list of keywords or links has none, though each is cheap to spell.
            found["word_surprise"] = -2 * math.log(self.word_roots / self.words + _TINY)
        return found
