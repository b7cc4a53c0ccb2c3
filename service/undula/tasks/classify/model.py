"""Labels waveforms, or declines to."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undula.core.bundle import Bundle, Stored
from undula.core.devices import Device
from undula.core.errors import Invalid, TooLarge, UndulaError, option
from undula.core.limits import Limits
from undula.core.model import Measure, Model
from undula.core.options import as_text
from undula.core.results import received
from undula.core.work import Work
from undula.readers.sources import UNLIMITED, Uploaded, read_bytes
from undula.tasks.classify.arrays import as_stacks, as_waveform
from undula.tasks.classify.files import read_for
from undula.tasks.classify.preparation import Preparation, Waveforms, decimate
from undula.tasks.classify.results import Classification, SignalFailure

if TYPE_CHECKING:
    from undula.readers import Signal

NULL_LABELS = Measure("null_labels", "Waveforms given no label")
LARGEST = np.float64(np.finfo(np.float32).max)
RATE_TOLERANCE = 0.005


class Details(Stored):
    labels: list[str]
    preparation: Preparation
    rows: int  # waveforms in one run of the graph on a CPU: more would fall out of its cache


@dataclass(slots=True)
class Block:
    """Checked waveforms of one shape."""

    values: NDArray[np.floating]  # [count, channels, samples]
    samples: int  # at the model's sample rate


@dataclass(slots=True)
class Verdicts:
    probabilities: NDArray[np.float32]  # [count, labels]
    labels: list[str | None]


class Classifier(Model[Block, Verdicts]):
    task = "classify"

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        super().__init__(bundle, device, limits)
        details = bundle.details(Details)
        self.labels, self.preparation, self.rows = details.labels, details.preparation, details.rows

    def classify(self, waveform: ArrayLike, *, sample_rate: float | None = None) -> Classification:
        """One waveform: [samples], or [channels, samples]."""
        return self.finish(
            self.classifying_one(self.check(as_waveform(waveform)[None], "waveform", sample_rate))
        )

    def classify_many(
        self, waveforms: Iterable[ArrayLike], *, sample_rate: float | None = None
    ) -> list[Classification | UndulaError]:
        """A bad waveform's error stands in its place, and is not raised."""
        return self.finish(self.classifying(self.blocks(as_stacks(waveforms), sample_rate)))

    def classify_file(
        self, path: str | os.PathLike[str], **options: object
    ) -> list[Classification | UndulaError]:
        """`options` are `sample_rate` and those for reading files, such as `columns="CH1"`."""
        file = Uploaded(os.fspath(path), read_bytes(os.fspath(path)), UNLIMITED)
        return received(list(self.finish(self.classifying_signals(read_for(self, file, as_text(options))))))

    def describe(self) -> dict[str, Any]:
        preparation = self.preparation
        return {
            "labels": self.labels,
            "channels": preparation.channels,
            "length": preparation.length if preparation.lengths == "exact" else None,
            "sample_rate": preparation.sample_rate,
        }

    def check(self, values: NDArray[Any], where: str, sample_rate: float | None = None) -> Block:
        """Admits [count, channels, samples]. In an error they are `where`."""
        _, channels, samples = values.shape
        preparation, least, most = self.preparation, self.limits.min_samples, self.limits.max_samples
        if channels != preparation.channels:
            raise Invalid(
                f"{where} has {channels} channels; {self.name!r} takes {preparation.channels}", "channels"
            )
        if samples > most:
            raise TooLarge(f"{where} has {samples:,} samples; the limit is {most:,}", "too_long")
        kept = self._at_own_rate(samples, sample_rate, where)
        counted = f"{samples} samples" + ("" if kept == samples else f" ({kept} at the model's sample rate)")
        if kept < least:
            raise Invalid(f"{where} has {counted}; expected at least {least}", "too_short")
        if preparation.lengths == "exact" and kept != preparation.length:
            raise Invalid(
                f"{where} has {counted}; {self.name!r} takes exactly {preparation.length}", "length"
            )
        # The sum of squares is the quicker test, and nearly always enough.
        if values.dtype.kind == "f" and not (
            np.vdot(values, values) <= LARGEST or np.abs(values).max() <= LARGEST
        ):
            row, channel, sample = np.argwhere(~(np.abs(values) <= LARGEST))[0]
            where += f"[{channel}]" if channels > 1 else ""
            message = f"{where}[{sample}] is {values[row, channel, sample]}; expected a finite number within ±3.4e38"
            raise Invalid(message, "not_a_number")
        return Block(values, kept)

    def _at_own_rate(self, samples: int, rate: float | None, where: str) -> int:
        if rate is not None and not 0 < rate < np.inf:
            raise Invalid(f"{option('sample_rate')} is {rate}; expected a number above 0")
        own = self.preparation.sample_rate
        if own is None or rate is None or abs(rate / own - 1) <= RATE_TOLERANCE:
            return samples
        if rate < own:
            message = f"{where} is sampled at {rate:g} Hz; {self.name!r} needs {own:g} Hz or more"
            raise Invalid(message, "sample_rate")
        return round(samples * own / rate)

    def blocks(
        self, stacks: Iterable[NDArray[Any] | UndulaError], sample_rate: float | None, first: int = 0
    ) -> Iterator[Block | UndulaError]:
        """Checks `waveforms` that come as [count, channels, samples] arrays. A bad one has an error to itself."""
        for stack in stacks:
            if isinstance(stack, UndulaError):
                yield stack
                first += 1
                continue
            step = max(min(4 * self.rows, 2**16 // max(stack[:1].size, 1)), 1)
            for start in range(0, len(stack), step):
                try:
                    yield self.check(stack[start : start + step], "waveforms", sample_rate)
                except UndulaError:
                    for index, values in enumerate(stack[start : start + step], first + start):
                        yield self._checked(values, f"waveforms[{index}]", sample_rate)
            first += len(stack)

    def _checked(self, values: NDArray[Any], where: str, sample_rate: float | None) -> Block | UndulaError:
        try:
            return self.check(values[None], where, sample_rate)
        except UndulaError as error:
            return error

    def classifying_one(self, block: Block) -> Work[Classification]:
        (verdicts,) = yield [block]
        return self.answers(verdicts)[0]

    def classifying(self, blocks: Iterable[Block | UndulaError]) -> Work[list[Classification | UndulaError]]:
        results: list[Classification | UndulaError] = []
        yield from self.each(
            blocks,
            lambda outcome: results.extend(
                [outcome] if isinstance(outcome, UndulaError) else self.answers(outcome)
            ),
        )
        return results

    def classifying_signals(self, signals: "list[Signal]") -> Work[list[Classification | SignalFailure]]:
        blocks = (
            self._checked(signal.values, f"signal {signal.name!r}", signal.sample_rate) for signal in signals
        )
        results: list[Classification | SignalFailure] = []
        for signal, result in zip(signals, (yield from self.classifying(blocks)), strict=True):
            about = {"name": signal.name, "samples": signal.values.shape[-1]}
            results.append(
                SignalFailure.of(result, **about)
                if isinstance(result, UndulaError)
                else result.model_copy(update=about)
            )
        return results

    def answers(self, verdicts: Verdicts) -> list[Classification]:
        name, version, labels = self.name, self.version, self.labels
        return [
            Classification(
                model=name, version=version, label=label, probabilities=dict(zip(labels, row, strict=True))
            )
            for label, row in zip(verdicts.labels, verdicts.probabilities.tolist(), strict=True)
        ]

    def cost(self, item: Block) -> float:
        # Preparing 64,000 samples takes about as long as one full run of the graph.
        return len(item.values) + item.values.size * self.rows / 64_000

    def example(self) -> Work[Any]:
        channels, length = self.preparation.channels, self.preparation.length
        return self.classifying(
            [Block(np.sin(np.arange(2.0 * channels * length)).reshape(2, channels, length), length)]
        )

    def run(self, items: list[Block]) -> list[Verdicts]:
        alike: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for index, item in enumerate(items):
            alike[item.values.shape[-1], item.samples].append(index)
        prepared = [
            self.preparation.apply(decimate(_join([items[index].values for index in indices]), samples))
            for (_, samples), indices in alike.items()
        ]
        if len(prepared) > 1 and self.preparation.lengths != "any":
            prepared = [np.concatenate(prepared)]
        probabilities, labels = self._infer(prepared)
        results, start = {}, 0
        for indices in alike.values():
            for index in indices:
                end = start + len(items[index].values)
                results[index], start = Verdicts(probabilities[start:end], labels[start:end]), end
        return [results[index] for index in range(len(items))]

    def _infer(self, prepared: list[NDArray[np.float32]]) -> tuple[NDArray[np.float32], list[str | None]]:
        rows = self.rows if self.device.name == "cpu" else 32 * self.rows
        runs = [
            self.runtime.run({"waveforms": x[i : i + rows]}) for x in prepared for i in range(0, len(x), rows)
        ]
        outputs = (
            runs[0]
            if len(runs) == 1
            else {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        )
        probabilities, novelty = outputs["probabilities"], outputs["novelty"]
        choices = zip(probabilities.argmax(1).tolist(), novelty.tolist(), strict=True)
        labels = [self.labels[best] if strangeness < 1 else None for best, strangeness in choices]
        if nulls := labels.count(None):
            self.observer.count(NULL_LABELS, nulls)
        return probabilities, labels


def _join(blocks: list[NDArray[np.floating]]) -> Waveforms:
    return np.concatenate(blocks, dtype=np.float64) if len(blocks) > 1 else np.asarray(blocks[0], np.float64)
