"""Labels waveforms, or declines to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from undula.core.bundle import Bundle
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.model import Model
from undula.core.runtime import Runtime
from undula.serving.settings import Settings
from undula.tasks.classify.preparation import Preparation, Waveforms, decimate

if TYPE_CHECKING:
    from undula.readers import Signal

LARGEST = np.float64(np.finfo(np.float32).max)
RATE_TOLERANCE = 0.005


class Details(msgspec.Struct, frozen=True):
    labels: list[str]
    preparation: Preparation
    rows: int  # waveforms in one run of the graph on a CPU: more would fall out of its cache


class Block(msgspec.Struct, gc=False):
    """Checked waveforms of one shape."""

    values: NDArray[np.floating]  # [count, channels, samples]
    samples: int  # at the model's sample rate


class Verdicts(msgspec.Struct, gc=False):
    probabilities: NDArray[np.float32]  # [count, labels]
    labels: list[str | None]


class Classifier(Model[Block, Verdicts]):
    task = "classify"

    def __init__(self, bundle: Bundle, runtime: Runtime, settings: Settings) -> None:
        super().__init__(bundle, runtime, settings)
        details = bundle.details(Details)
        self.labels, self.preparation, self.rows = details.labels, details.preparation, details.rows

    def describe(self) -> dict[str, Any]:
        preparation = self.preparation
        return {
            "labels": self.labels,
            "channels": preparation.channels,
            "length": preparation.length if preparation.lengths == "exact" else None,
            "sample_rate": preparation.sample_rate,
        }

    def check(
        self, values: NDArray[Any], where: str, sample_rate: float | None = None, first: int | None = None
    ) -> Block:
        """Admits [count, channels, samples]. In an error they are `where`, or its rows from `first` on."""
        _, channels, samples = values.shape
        preparation, least, most = self.preparation, self.settings.min_samples, self.settings.max_samples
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
        if not (np.vdot(values, values) <= LARGEST or np.abs(values).max() <= LARGEST):
            row, channel, sample = np.argwhere(~(np.abs(values) <= LARGEST))[0]
            where += ("" if first is None else f"[{first + row}]") + (f"[{channel}]" if channels > 1 else "")
            message = f"{where}[{sample}] is {values[row, channel, sample]}; expected a finite number within ±3.4e38"
            raise Invalid(message, "not_a_number")
        return Block(values, kept)

    def _at_own_rate(self, samples: int, rate: float | None, where: str) -> int:
        own = self.preparation.sample_rate
        if own is None or rate is None or abs(rate / own - 1) <= RATE_TOLERANCE:
            return samples
        if rate < own:
            message = f"{where} is sampled at {rate:g} Hz; {self.name!r} needs {own:g} Hz or more"
            raise Invalid(message, "sample_rate")
        return round(samples * own / rate)

    async def classify_one(self, block: Block) -> dict[str, Any]:
        (verdicts,) = await self.batcher.submit([block])
        return self.answers(verdicts)[0]

    async def classify(self, blocks: Iterable[Block | UndulaError]) -> list[dict[str, Any]]:
        """An answer for each waveform, and an error's answer for each error."""
        results: list[dict[str, Any]] = []
        async for outcome in self.batcher.map(blocks):
            results += [outcome.answer()] if isinstance(outcome, UndulaError) else self.answers(outcome)
        return results

    async def classify_signals(self, signals: "list[Signal]") -> list[dict[str, Any]]:
        def checked(signal: "Signal") -> Block | UndulaError:
            try:
                return self.check(signal.values[None], f"signal {signal.name!r}", signal.sample_rate)
            except UndulaError as error:
                return error

        return [
            {"name": signal.name, "samples": signal.values.shape[-1], **result}
            for signal, result in zip(signals, await self.classify(map(checked, signals)), strict=True)
        ]

    def answers(self, verdicts: Verdicts) -> list[dict[str, Any]]:
        return [
            {"label": label, "probabilities": dict(zip(self.labels, row, strict=True))}
            for label, row in zip(verdicts.labels, verdicts.probabilities.tolist(), strict=True)
        ]

    def cost(self, item: Block) -> float:
        # Preparing 64,000 samples takes about as long as one full run of the graph.
        return len(item.values) + item.values.size * self.rows / 64_000

    def warm_up_items(self) -> list[Block]:
        channels, length = self.preparation.channels, self.preparation.length
        return [Block(np.sin(np.arange(2.0 * channels * length)).reshape(2, channels, length), length)]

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
        rows = self.rows if self.runtime.device == "cpu" else 32 * self.rows
        runs = [
            self.runtime.run({"waveforms": x[i : i + rows]}) for x in prepared for i in range(0, len(x), rows)
        ]
        probabilities, novelty = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
        choices = zip(probabilities.argmax(1).tolist(), novelty.tolist(), strict=True)
        labels = [self.labels[best] if strangeness < 1 else None for best, strangeness in choices]
        if nulls := labels.count(None):
            self.batcher.observer.count("null_labels", times=nulls)
        return probabilities, labels


def _join(blocks: list[NDArray[np.floating]]) -> Waveforms:
    return np.concatenate(blocks, dtype=np.float64) if len(blocks) > 1 else np.asarray(blocks[0], np.float64)
