"""Scores text of any length, and says whether it is worth keeping."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Device
from undula.core.errors import BadBundle, TooLarge, UndulaError
from undula.core.limits import Limits
from undula.core.model import Measure, Model
from undula.core.results import only
from undula.core.work import Work
from undula.tasks.perplexity.flags import Judge
from undula.tasks.perplexity.results import Score
from undula.tasks.perplexity.tally import Tally
from undula.tasks.perplexity.texts import as_prompt, as_text, as_texts, size_of
from undula.tasks.perplexity.windows import Asked, Details, Text, Window, Windows

TOKENIZER = "tokenizer.json"
RUN_TOKENS = 16  # one more run of the graph costs about what this many tokens do
CACHED_TOKENS = 256  # a run's activations outgrow a core's cache beyond this
GPU_LOGITS = 2**26  # in one run: 256 MiB
LARGE = (
    2**26
)  # bytes. The weights of a larger graph are read from memory at each run, so it needs full batches
FLAGS = Measure("text_flags", "Texts that were scored, by flag", ("flag",))

Scored = tuple[Window, NDArray[np.float32]]


class Scorer(Model[Window, Scored]):
    task = "perplexity"

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        super().__init__(bundle, device, limits)
        self.details = bundle.details(Details)
        if self.details.overlap > self.details.context // 2:
            raise BadBundle(f"bundle {bundle.name!r} has an overlap of over half of its context")
        self.windows = Windows(bundle.file(TOKENIZER), self.details)
        self.tokenizer = self.windows.encoder.tokenizer
        self.judge = Judge(self.details.reference)
        if len(bundle.file(GRAPH)) > LARGE:
            self.pace.least = 4 * CACHED_TOKENS

    def perplexity(
        self, text: str, *, per_token: bool = False, prompt: str | None = None, raw: bool = False
    ) -> Score:
        """`prompt` is context that is not scored. `raw` scores the exact characters, with no normalising."""
        return only(self.score_all([Text("text", [as_text(text)])], Asked(per_token, as_prompt(prompt), raw)))

    def perplexity_many(
        self, texts: Iterable[str], *, per_token: bool = False, prompt: str | None = None, raw: bool = False
    ) -> list[Score | UndulaError]:
        """A bad text's error stands in its place, and is not raised."""
        named = [
            text if isinstance(text, UndulaError) else Text(f"texts[{index}]", [text])
            for index, text in enumerate(as_texts(texts))
        ]
        return self.score_all(named, Asked(per_token, as_prompt(prompt), raw))

    def score_all(self, texts: Sequence[Text | UndulaError], asked: Asked) -> list[Score | UndulaError]:
        """Takes them by length, so that those in a batch need little padding, and answers in the given order."""
        lengths = [
            sum(map(len, t.parts)) if isinstance(t, Text) and isinstance(t.parts, list) else 0 for t in texts
        ]
        order = sorted(range(len(texts)), key=lengths.__getitem__)
        results = dict(zip(order, self.finish(self.scoring((texts[at] for at in order), asked)), strict=True))
        return [results[at] for at in range(len(texts))]

    def describe(self) -> dict[str, Any]:
        return self.details.model_dump(include={"context", "normalises", "lines"}) | {
            "vocabulary": self.tokenizer.get_vocab_size(),
            "calibrated": self.details.reference is not None,
        }

    def within_limit(
        self, texts: Iterable[tuple[str, str | UndulaError]], prompt: str = ""
    ) -> Iterator[Text | UndulaError]:
        """One request's named texts. One that does not fit in what is left of the limit is refused alone."""
        limit = room = self.limits.max_text_bytes
        prompt_size, with_prompt = size_of(prompt), " with the prompt" if prompt else ""
        for name, text in texts:
            if isinstance(text, UndulaError):
                yield text
            elif (size := size_of(text) + prompt_size) > room:
                left = "" if room == limit else f", of which {room:,} are left"
                problem = f"{name} has {size:,} bytes{with_prompt}; the limit is {limit:,} a request{left}"
                yield TooLarge(problem, "too_long")
            else:
                room -= size
                yield Text(name, [text])

    def scoring(
        self,
        texts: Iterable[Text | UndulaError],
        asked: Asked = Asked(),  # noqa: B008
    ) -> Work[list[Score | UndulaError]]:
        results: list[Score | UndulaError] = []
        yield from self.tallying(
            texts, lambda done: results.append(self._score(done) if isinstance(done, Tally) else done), asked
        )
        return results

    def tallying(
        self, texts: Iterable[Text | UndulaError], take: Callable[[Tally | UndulaError], object], asked: Asked
    ) -> Work[None]:
        """Hands on one tally or error for each text, in order, as soon as it is whole."""

        def add(outcome: Scored | UndulaError) -> None:
            if isinstance(outcome, UndulaError):
                take(outcome)
                return
            window, scores = outcome
            window.tally.add(scores, self.windows.opens_word[window.tokens[window.given + 1 :]])
            if window.last:
                take(window.tally)

        return self.each((window for text in texts for window in self.windows(text, asked)), add)

    def _score(self, tally: Tally) -> Score:
        statistics = tally.statistics()
        percentile, flag = self.judge(tally.bytes, statistics)
        self.observer.count(FLAGS, 1, flag or "none")
        return Score(
            **self.identity,
            perplexity=math.exp(statistics["token_surprise"]),
            log_likelihood=tally.log_likelihood,
            token_count=tally.token_count,
            bits_per_byte=statistics["bits_per_byte"],
            percentile=percentile,
            flag=flag,
            tokens=tally.tokens,
        )

    def cost(self, item: Window) -> float:
        return len(item.tokens) + RUN_TOKENS / 2  # a run is often shared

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
        return [(item, scores[index][item.given : len(item.tokens) - 1]) for index, item in enumerate(items)]

    def _groups(self, lengths: list[int]) -> list[list[int]]:
        """Rows that share a run, longest first: those whose padding costs less than a run of their own."""
        room = CACHED_TOKENS if self.device.name == "cpu" else GPU_LOGITS // len(self.windows.opens_word)
        allowance = RUN_TOKENS if self.device.name == "cpu" else room
        groups: list[list[int]] = []
        width = padding = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            padding += width - lengths[index]
            if not groups or padding > allowance or width * len(groups[-1]) >= room:
                groups.append([])
                width, padding = lengths[index], 0
            groups[-1].append(index)
        return groups
