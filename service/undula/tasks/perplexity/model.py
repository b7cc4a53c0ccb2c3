"""Scores text of any length: every token once, in overlapping windows."""

import math
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from undula.core.bundle import Bundle
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.model import Model
from undula.core.runtime import Runtime
from undula.serving.settings import Settings
from undula.tasks.perplexity.chunks import chunks

RUN_TOKENS = 8  # one more run of the graph costs about what this many tokens do


class Details(msgspec.Struct, frozen=True):
    context: int
    overlap: int  # tokens that a later window repeats as context, without scoring them again
    start: int  # the token that every text follows


class Text(NamedTuple):
    name: str  # for errors
    parts: Iterable[str]  # read only as the scoring reaches them


class Token(msgspec.Struct, gc=False):
    start: int
    end: int
    log_probability: float


@dataclass(slots=True)
class Tally:
    """One text's running score."""

    per_token: bool
    log_likelihood: float = 0.0
    token_count: int = 0
    bytes: int = 0
    offsets: list[int] = field(default_factory=lambda: [0])
    tokens: list[Token] = field(default_factory=list)

    def add(self, scores: NDArray[np.float32]) -> None:
        values = scores.tolist()
        if self.per_token:
            bounds = self.offsets[self.token_count : self.token_count + len(values) + 1]
            self.tokens += map(Token, bounds, bounds[1:], values)
        self.log_likelihood += sum(values)
        self.token_count += len(values)

    def answer(self) -> dict[str, Any]:
        return {
            "perplexity": math.exp(-self.log_likelihood / self.token_count),
            "log_likelihood": self.log_likelihood,
            "token_count": self.token_count,
            "bits_per_byte": -self.log_likelihood / math.log(2) / self.bytes,
        } | ({"tokens": self.tokens} if self.per_token else {})


class Window(NamedTuple):
    tokens: list[int]  # each but the first is a target
    repeated: int  # leading targets that the window before has scored
    tally: Tally
    last: bool


Scored = tuple[Window, NDArray[np.float32]]


class Scorer(Model[Window, Scored]):
    task = "perplexity"

    def __init__(self, bundle: Bundle, runtime: Runtime, settings: Settings) -> None:
        super().__init__(bundle, runtime, settings)
        self.details = bundle.details(Details)
        self.tokenizer = Tokenizer.from_buffer(bundle.file("tokenizer.json"))

    def describe(self) -> dict[str, Any]:
        return {"context": self.details.context, "vocabulary": self.tokenizer.get_vocab_size()}

    def within_limit(self, texts: Iterable[tuple[str, str | UndulaError]]) -> Iterator[Text | UndulaError]:
        """One request's named texts. One that does not fit in what is left of the limit is refused alone."""
        limit = room = self.settings.max_text_bytes
        for name, text in texts:
            if isinstance(text, UndulaError):
                yield text
            elif (size := len(text.encode(errors="surrogatepass"))) > room:
                left = "" if room == limit else f", of which {room:,} are left"
                yield TooLarge(
                    f"{name} has {size:,} bytes; the limit is {limit:,} a request{left}", "too_long"
                )
            else:
                room -= size
                yield Text(name, [text])

    async def score(
        self, texts: Iterable[Text | UndulaError], per_token: bool = False
    ) -> AsyncIterator[dict[str, Any] | UndulaError]:
        """One answer or error for each text, in order."""
        windows = (window for text in texts for window in self.windows(text, per_token))
        async for outcome in self.batcher.map(windows):
            if isinstance(outcome, UndulaError):
                yield outcome
                continue
            window, scores = outcome
            window.tally.add(scores)
            if window.last:
                yield window.tally.answer()

    def windows(self, text: Text | UndulaError, per_token: bool = False) -> Iterator[Window | UndulaError]:
        """Ends with the text's last window, or with its error."""
        if isinstance(text, UndulaError):
            yield text
            return
        context, overlap = self.details.context, self.details.overlap
        tally, tokens, repeated, position = Tally(per_token), [self.details.start], 0, 0
        for chunk in chunks(text.parts):
            try:
                tally.bytes += len(chunk.encode())
            except UnicodeEncodeError as error:
                place = f"U+{ord(chunk[error.start]):04X} at character {position + error.start}"
                yield Invalid(
                    f"{text.name} has a lone surrogate, {place}; expected valid Unicode", "surrogate"
                )
                return
            encoding = self.tokenizer.encode(chunk)
            tokens += encoding.ids
            if per_token:
                # A character of several tokens belongs to the first, so the spans tile the text.
                tally.offsets += [position + end for _, end in encoding.offsets]
            position += len(chunk)
            while len(tokens) > context + 1:
                yield Window(tokens[: context + 1], repeated, tally, last=False)
                del tokens[: context - overlap]
                repeated = overlap
        if position:
            yield Window(tokens, repeated, tally, last=True)
        else:
            yield Invalid(f"{text.name} is empty; expected at least one character", "empty")

    def cost(self, item: Window) -> float:
        return len(item.tokens) + RUN_TOKENS

    def warm_up_items(self) -> list[Window]:
        return [Window([self.details.start] * (self.details.context + 1), 0, Tally(False), last=True)]

    def run(self, items: list[Window]) -> list[Scored]:
        scores: dict[int, NDArray[np.float32]] = {}
        for group in self._groups([len(item.tokens) for item in items]):
            # Attention is causal, so padding on the right changes no score.
            rows = np.zeros((len(group), len(items[group[0]].tokens)), np.int64)
            for row, index in zip(rows, group, strict=True):
                row[: len(items[index].tokens)] = items[index].tokens
            (results,) = self.runtime.run({"tokens": rows[:, :-1], "targets": rows[:, 1:]})
            scores.update(zip(group, results, strict=True))
        return [
            (item, scores[index][item.repeated : len(item.tokens) - 1]) for index, item in enumerate(items)
        ]

    def _groups(self, lengths: list[int]) -> list[list[int]]:
        """Rows that share a run, longest first: those whose padding costs less than a run of their own."""
        context = self.details.context
        padding, room = (
            (RUN_TOKENS // 2, context) if self.runtime.device == "cpu" else (context, 64 * context)
        )
        groups: list[list[int]] = []
        width = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            if not groups or width - lengths[index] > padding or width * len(groups[-1]) >= room:
                groups.append([])
                width = lengths[index]
            groups[-1].append(index)
        return groups
