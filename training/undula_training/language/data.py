"""Texts to rows of tokens, laid out as the scorer will meet them."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from undula.tasks.perplexity.encoding import Encoder
from undula_training.language.tokenizer import START

# Where a text might begin: at a sentence, or at a line that is not the rest of a wrapped one.
OPENING = re.compile(r"""(?:[.!?]["'”’)]?[^\S\n]|[\n。])(?=[^\sa-z])""")
COLD_SHARE = 0.25  # of those places, at which training begins a text afresh

Tokens = NDArray[np.int64]
Batch = tuple[Tokens, NDArray[np.bool_]]  # [rows, length + 1], and which of the targets count


class Rows(Protocol):
    tokens: NDArray[np.int32]
    count: int  # in an epoch
    length: int  # targets in a usual row

    def take(self, first: int, count: int) -> Batch:
        """From position `first` of an endless sequence, shuffled afresh for each epoch."""


def hold_out(texts: Sequence[str], most: int, lines: bool) -> tuple[list[str], list[str]]:
    """Sets aside the last twentieth, up to `most` characters. A text that would overshoot far is cut, but no line."""
    kept, held = list(texts), list[str]()
    room = wanted = min(sum(map(len, texts)) // 20, most)
    while room > 0 and kept:
        text = kept.pop()
        if len(text) > room + wanted // 2 and not lines:
            opening = OPENING.search(text, len(text) - room, len(text) - room // 2)
            cut = opening.end() if opening else len(text) - room
            return [*kept, text[:cut]], [text[cut:], *reversed(held)]
        held.append(text)
        room -= len(text)
    return kept, held[::-1]


class Prose:
    """One stream of tokens, cut into rows."""

    def __init__(self, texts: Sequence[str], encoder: Encoder, start: int, context: int, seed: int) -> None:
        # With normalising, the start token only marks where a text begins, and is never scored.
        self.unscored = start if encoder.normalises else -1
        rng = np.random.default_rng(seed)
        passages = (
            (passage for text in texts for passage in _passages(text, rng))
            if encoder.normalises
            else (text.removesuffix(START) for text in texts)
        )
        self.tokens = np.fromiter(
            chain.from_iterable([start, *encoder.ids(text)] for text in passages), np.int32
        )
        self.seed, self.length = seed, max(min(context, len(self.tokens) - 1), 1)
        self.count = max((len(self.tokens) - 1) // self.length, 1)
        self._openings = np.flatnonzero(self.tokens == start)
        self._epoch, self._starts = -1, np.zeros(0, np.int64)

    def take(self, first: int, count: int) -> Batch:
        starts = np.array([self._start(*divmod(first + row, self.count)) for row in range(count)])
        rows = self.tokens.take(starts[:, None] + np.arange(self.length + 1), mode="wrap").astype(np.int64)
        return rows, rows[:, 1:] != self.unscored

    def _start(self, epoch: int, row: int) -> int:
        if epoch != self._epoch:
            rng = np.random.default_rng([self.seed, epoch])
            starts = rng.permutation(self.count) * self.length + rng.integers(self.length)
            # Most scored texts begin at the start of a row, so rows snap to a nearby opening.
            openings = self._openings[np.searchsorted(self._openings, starts, "right") - 1]
            self._epoch, self._starts = (
                epoch,
                np.where(starts - openings < self.length // 6, openings, starts),
            )
        return int(self._starts[row])


def _passages(text: str, rng: np.random.Generator) -> list[str]:
    """Normalising joins lines with spaces. Were a file left whole, the model would learn no first words."""
    cuts = [opening.end() for opening in OPENING.finditer(text) if rng.random() < COLD_SHARE]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


class Lines:
    """Each line is a row of its own, with its end, since the line before is no help when it is scored."""

    def __init__(self, texts: Sequence[str], encoder: Encoder, start: int, context: int, seed: int) -> None:
        lines = (np.array([start, *encoder.ids(text), start], np.int32) for text in texts)
        self._rows = [
            line[at : at + context + 1] for line in lines for at in range(0, len(line) - 1, context)
        ]
        self.tokens, self.seed, self.count = np.concatenate(self._rows), seed, len(self._rows)
        self.length = len(self.tokens) // self.count
        self._epoch, self._order = -1, np.zeros(0, np.int64)

    def take(self, first: int, count: int) -> Batch:
        lines = [self._row(*divmod(first + row, self.count)) for row in range(count)]
        lengths = np.array([len(line) for line in lines])
        rows = np.zeros((count, lengths.max()), np.int64)
        filled = np.arange(lengths.max()) < lengths[:, None]
        rows[filled] = np.concatenate(lines)
        return rows, filled[:, 1:]

    def _row(self, epoch: int, row: int) -> NDArray[np.int32]:
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([self.seed, epoch]).permutation(self.count),
            )
        return self._rows[int(self._order[row])]
