"""Labels waveforms, or declines to."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undula.core.bundle import Bundle
from undula.core.devices import Device
from undula.core.errors import BadBundle, UndulaError
from undula.core.limits import Limits
from undula.core.model import Measure, Model
from undula.core.options import as_text
from undula.core.results import Failure
from undula.core.work import Work
from undula.tasks.classify import files
from undula.tasks.classify.arrays import as_stacks, as_waveform
from undula.tasks.classify.blocks import Block, Details, Door, SignalOptions, Verdicts
from undula.tasks.classify.preparation import decimate
from undula.tasks.classify.results import Classification, SignalClassification, Stack, Stacks, classifications
from undula.tasks.classify.stream import Stream
from undula.tasks.classify.timeline import Timeline

LABELS = Measure("labels", "Waveforms and windows given each label", ("label",))
NULL_LABELS = Measure("null_labels", "Waveforms and windows given no label")
NOVELTY = Measure("novelty", "Of each waveform and window", buckets=(0.25, 0.5, 0.7, 0.85, 1, 1.25, 2, 5))
UNJUDGED = 1e6  # the novelty of what a graph has no number for, as format 1's have none for a flat signal

Take = Callable[[Verdicts | UndulaError], object]


class Classifier(Model[Block, Verdicts]):
    task = "classify"
    threads = (
        1  # each node is microseconds of work: a second thread on a busy core made a batch three times slower
    )

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        super().__init__(bundle, device, limits)
        self.details = details = bundle.details(Details)
        self.labels, self.preparation, self.rows = details.labels, details.preparation, details.rows
        self.door = Door(self.name, details, limits)

    def classify(
        self, waveform: ArrayLike, *, sample_rate: float | None = None, novelty_limit: float | None = None
    ) -> Classification:
        """One waveform: [samples], [channels, samples], or a data frame with a column for each channel."""
        values = as_waveform(waveform, names=self.channel_names)
        block = self.door.check(values[None], "waveform", _asked(sample_rate, novelty_limit))
        return self.finish(self.classifying_one(block))

    def classify_many(
        self,
        waveforms: Iterable[ArrayLike],
        *,
        sample_rate: float | None = None,
        novelty_limit: float | None = None,
    ) -> list[Classification | UndulaError]:
        """A bad waveform's error stands in its place, and is not raised."""
        stacks = as_stacks(waveforms, self.channel_names)
        return self.finish(self.classifying(self.door.blocks(stacks, _asked(sample_rate, novelty_limit))))

    def classify_file(
        self, path: str | os.PathLike[str], **options: object
    ) -> list[SignalClassification | UndulaError]:
        """`options` are `sample_rate`, `novelty_limit` and those for reading files, such as `columns="CH1"`."""
        return files.classify_path(self, path, *files.split_options(as_text(options))).listed()

    def stream(self, *, sample_rate: float | None = None, novelty_limit: float | None = None) -> Stream:
        """A live session, with a model that was trained on windows."""
        return Stream(self, _asked(sample_rate, novelty_limit))

    def channel_names(self) -> tuple[str, ...]:
        return self.details.channel_names

    def describe(self) -> dict[str, Any]:
        preparation, details = self.preparation, self.details
        return {
            "labels": self.labels,
            "channels": preparation.channels,
            "channel_names": list(details.channel_names),
            "units": list(details.units),
            "length": preparation.length if preparation.lengths == "exact" and not details.hop else None,
            "sample_rate": preparation.sample_rate,
            "window": details.window,
            "hop": details.window and details.hop,
        }

    def classifying_one(self, block: Block) -> Work[Classification]:
        if block.framing:
            found: list[Any] = []
            yield from self.judging([block], found.append)
            return self.answers(found[0])[0]
        (verdicts,) = yield [block]
        return self.answers(verdicts)[0]

    def classifying(self, blocks: Iterable[Block | UndulaError]) -> Work[list[Classification | UndulaError]]:
        results: list[Classification | UndulaError] = []

        def take(outcome: Verdicts | UndulaError) -> None:
            results.extend([outcome] if isinstance(outcome, UndulaError) else self.answers(outcome))

        yield from self.judging(blocks, take)
        return results

    def judging(self, blocks: Iterable[Block | UndulaError], take: Take) -> Work[None]:
        """Like `each`, but a waveform that is cut into windows has one verdict, with its segments."""
        takers: deque[Callable[[Any], object]] = deque()

        def end(timeline: Timeline, verdicts: Verdicts) -> None:
            timeline.take(verdicts)
            take(timeline.verdict())

        def parts() -> Iterator[Block | UndulaError]:
            for block in blocks:
                if isinstance(block, UndulaError) or not block.framing:
                    takers.append(take)
                    yield block
                    continue
                for values in block.values:
                    timeline = Timeline(block.framing, block.limit)
                    cut = list(self.in_blocks(timeline.cut(values), block.limit))
                    takers.extend([*[timeline.take] * (len(cut) - 1), functools.partial(end, timeline)])
                    yield from cut

        return self.each(parts(), lambda outcome: takers.popleft()(outcome))

    def in_blocks(self, windows: NDArray[Any], limit: float) -> Iterator[Block]:
        step, length = self.door.step(windows), self.preparation.length
        return (Block(windows[at : at + step], length, limit) for at in range(0, len(windows), step))

    def answers(self, verdicts: Verdicts) -> list[Classification]:
        common = self.identity | {"segments": verdicts.segments} if verdicts.segments else self.identity
        return classifications(
            common, self.labels, verdicts.labels, verdicts.probabilities.tolist(), verdicts.novelty
        )

    def stacking(self, blocks: Iterable[Block | UndulaError]) -> Work[Stacks]:
        """As `classifying`, for a caller on the network."""
        results: list[Stack | Classification | Failure] = []

        def take(outcome: Verdicts | UndulaError) -> None:
            if isinstance(outcome, UndulaError):
                results.append(Failure.of(outcome))
            elif outcome.segments:
                results.extend(self.answers(outcome))
            else:
                rows = outcome.probabilities.astype("<f4").tobytes()
                results.append(Stack(labels=outcome.labels, novelties=outcome.novelty, probabilities=rows))

        yield from self.judging(blocks, take)
        return Stacks(**self.identity, names=self.labels, results=results)

    def cost(self, item: Block) -> float:
        # Preparing 64,000 samples takes about as long as one full run of the graph.
        return len(item.values) + item.values.size * self.rows / 64_000

    def example(self) -> Work[Any]:
        channels, length = self.preparation.channels, self.preparation.length
        return self.classifying(
            [Block(np.sin(np.arange(2.0 * channels * length)).reshape(2, channels, length), length)]
        )

    def run(self, items: list[Block]) -> list[Verdicts]:
        kinds = [(item.values.shape[-1], item.samples) for item in items]
        if kinds.count(kinds[0]) == len(kinds):
            return self._verdicts(items, [(_join([item.values for item in items]), items[0].samples)])
        order = sorted(range(len(items)), key=kinds.__getitem__)
        alike = groupby(order, kinds.__getitem__)
        stacks = [(_join([items[at].values for at in same]), samples) for (_, samples), same in alike]
        verdicts = dict(zip(order, self._verdicts([items[at] for at in order], stacks), strict=True))
        return [verdicts[at] for at in range(len(items))]

    def _verdicts(self, items: list[Block], stacks: list[tuple[NDArray[Any], int]]) -> list[Verdicts]:
        probabilities, novelty = self._infer(stacks)
        given: list[str | None] = [self.labels[best] for best in probabilities.argmax(1).tolist()]
        results, end, most = [], 0, max(novelty)
        for item in items:
            start, end = end, end + len(item.values)
            if most >= item.limit:
                for at in range(start, end):
                    if novelty[at] >= item.limit:
                        given[at] = None
            results.append(Verdicts(probabilities[start:end], given[start:end], novelty[start:end]))
        for label in set(given):
            if label is None:
                self.observer.count(NULL_LABELS, given.count(None))
            else:
                self.observer.count(LABELS, given.count(label), label)
        self.observer.observe(NOVELTY, novelty)
        return results

    def _infer(self, stacks: list[tuple[NDArray[Any], int]]) -> tuple[NDArray[np.float32], list[float]]:
        rows = self.rows if self.device.name == "cpu" else 32 * self.rows
        prepared = [
            self.preparation.apply(decimate(x[at : at + rows], samples))
            for x, samples in stacks
            for at in range(0, len(x), rows)
        ]
        if len(stacks) > 1 and self.preparation.lengths != "any":
            joined = np.concatenate(prepared)
            prepared = [joined[at : at + rows] for at in range(0, len(joined), rows)]
        runs = [self.runtime.run({"waveforms": x}) for x in prepared]
        probabilities, novelty = (_join([run[name] for run in runs]) for name in ("probabilities", "novelty"))
        if probabilities.shape != (len(novelty), len(self.labels)):
            raise BadBundle(
                f"bundle {self.name!r} has {len(self.labels)} labels, and its graph gives {probabilities.shape[-1]}"
            )
        if not sum(listed := novelty.tolist()) < np.inf:
            unjudged = ~np.isfinite(novelty)
            probabilities[unjudged], novelty[unjudged] = 1 / len(self.labels), UNJUDGED
            listed = novelty.tolist()
        return probabilities, listed


_USUAL = SignalOptions()


def _asked(sample_rate: float | None, novelty_limit: float | None) -> SignalOptions:
    if sample_rate is None and novelty_limit is None:
        return _USUAL
    return SignalOptions.of({"sample_rate": sample_rate, "novelty_limit": novelty_limit})


def _join(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
