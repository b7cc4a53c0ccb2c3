"""Scores text of any length: every token once, in overlapping windows."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from undula.core.bundle import Bundle, Stored
from undula.core.devices import Device
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.limits import Limits
from undula.core.model import Model
from undula.core.results import only
from undula.core.work import Work
from undula.tasks.perplexity.chunks import chunks
from undula.tasks.perplexity.results import Score, Token
from undula.tasks.perplexity.texts import as_text, as_texts

RUN_TOKENS = 8  # one more run of the graph costs about what this many tokens do


class Details(Stored):
    context: int
    overlap: int  # tokens that a later window repeats as context, without scoring them again
    start: int  # the token that every text follows


class Text(NamedTuple):
    name: str  # for errors
    parts: Iterable[str]  # read only as the scoring reaches them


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

    def score(self, identity: dict[str, Any]) -> Score:
        return Score(
            **identity,
            perplexity=math.exp(-self.log_likelihood / self.token_count),
            log_likelihood=self.log_likelihood,
            token_count=self.token_count,
            bits_per_byte=-self.log_likelihood / math.log(2) / self.bytes,
            tokens=self.tokens if self.per_token else None,
        )


class Window(NamedTuple):
    tokens: list[int]  # each but the first is a target
    repeated: int  # leading targets that the window before has scored
    tally: Tally
    last: bool


Scored = tuple[Window, NDArray[np.float32]]


class Scorer(Model[Window, Scored]):
    task = "perplexity"

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        super().__init__(bundle, device, limits)
        self.details = bundle.details(Details)
        self.tokenizer = Tokenizer.from_buffer(bundle.file("tokenizer.json"))

    def perplexity(self, text: str, *, per_token: bool = False) -> Score:
        return only(self.finish(self.scoring([Text("text", [as_text(text)])], per_token)))

    def perplexity_many(self, texts: Iterable[str], *, per_token: bool = False) -> list[Score | UndulaError]:
        """A bad text's error stands in its place, and is not raised."""
        named = (
            text if isinstance(text, UndulaError) else Text(f"texts[{index}]", [text])
            for index, text in enumerate(as_texts(texts))
        )
        return self.finish(self.scoring(named, per_token))

    def describe(self) -> dict[str, Any]:
        return {"context": self.details.context, "vocabulary": self.tokenizer.get_vocab_size()}

    def within_limit(self, texts: Iterable[tuple[str, str | UndulaError]]) -> Iterator[Text | UndulaError]:
        """One request's named texts. One that does not fit in what is left of the limit is refused alone."""
        limit = room = self.limits.max_text_bytes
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

    def scoring(
        self, texts: Iterable[Text | UndulaError], per_token: bool = False
    ) -> Work[list[Score | UndulaError]]:
        results: list[Score | UndulaError] = []
        yield from self.scoring_each(texts, results.append, per_token)
        return results

    def scoring_each(
        self,
        texts: Iterable[Text | UndulaError],
        take: Callable[[Score | UndulaError], object],
        per_token: bool = False,
    ) -> Work[None]:
        """Hands on one score or error for each text, in order, as soon as it is known."""

        def add(outcome: Scored | UndulaError) -> None:
            if isinstance(outcome, UndulaError):
                take(outcome)
                return
            window, scores = outcome
            window.tally.add(scores)
            if window.last:
                take(window.tally.score(self.identity))

        return self.each((window for text in texts for window in self.windows(text, per_token)), add)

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

    def example(self) -> Work[Any]:
        return self.scoring([Text("the example", ["The tide turned before dawn. " * 20])])

    def run(self, items: list[Window]) -> list[Scored]:
        scores: dict[int, NDArray[np.float32]] = {}
        for group in self._groups([len(item.tokens) for item in items]):
            # Attention is causal, so padding on the right changes no score.
            rows = np.zeros((len(group), len(items[group[0]].tokens)), np.int64)
            for row, index in zip(rows, group, strict=True):
                row[: len(items[index].tokens)] = items[index].tokens
            results = self.runtime.run({"tokens": rows[:, :-1], "targets": rows[:, 1:]})["log_probabilities"]
            scores.update(zip(group, results, strict=True))
        return [
            (item, scores[index][item.repeated : len(item.tokens) - 1]) for index, item in enumerate(items)
        ]

    def _groups(self, lengths: list[int]) -> list[list[int]]:
        """Rows that share a run, longest first: those whose padding costs less than a run of their own."""
        context = self.details.context
        padding, room = (RUN_TOKENS // 2, context) if self.device.name == "cpu" else (context, 64 * context)
        groups: list[list[int]] = []
        width = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            if not groups or width - lengths[index] > padding or width * len(groups[-1]) >= room:
                groups.append([])
                width = lengths[index]
            groups[-1].append(index)
        return groups
