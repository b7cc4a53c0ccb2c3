"""Recordings as examples to learn from, whole or in windows, and what must be held out together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from undula.readers import Signal
from undula.tasks.classify.preparation import Preparation

Rows = NDArray[np.intp]

GROUP, RECORDING, STRETCH = range(3)
STRETCHES = 5
FOLDS = 5
ENOUGH = 128  # windows of a class: with fewer than this they overlap, by up to three quarters
MOST_WINDOWS = 3000  # shared among the classes; more add little, and cost their square
MOST_WHOLE = 20_000


@dataclass(frozen=True)
class Examples:
    values: list[torch.Tensor]  # each [channels, samples], prepared
    classes: Rows
    origins: Rows  # [examples, 3]: numbers for its GROUP, its RECORDING and its STRETCH, which rise with time

    def __len__(self) -> int:
        return len(self.values)

    def depths(self, rows: Rows) -> dict[int, int]:
        """For each class among `rows`, the coarsest origin of which it has several."""
        classes, origins = self.classes[rows], self.origins[rows]
        varied = {c: np.ptp(origins[classes == c], axis=0) > 0 for c in np.unique(classes).tolist()}
        return {c: int(several.argmax()) if several.any() else STRETCH for c, several in varied.items()}

    def units(self, rows: Rows) -> Rows:
        """A number for each of `rows`, the same for those that are held out together."""
        depths = self.depths(rows)
        depth = np.array([depths[c] for c in self.classes[rows].tolist()])
        units: Rows = self.origins[rows, depth] * 3 + depth
        return units

    def folds(self, rng: np.random.Generator) -> Rows:
        """Each example's fold, or -1 if it is never held out. Each class is spread evenly over the folds."""
        everything = np.arange(len(self))
        units, depths, fold_of = self.units(everything), self.depths(everything), dict[int, int]()
        members = {c: np.unique(units[self.classes == c]).tolist() for c in depths}
        for c in sorted(members, key=lambda c: len(members[c])):
            if len(members[c]) == 1 or depths[c] == STRETCH:
                # What came later is predicted from what came before, and never the other way round.
                fold_of |= dict.fromkeys(members[c], -1) | ({members[c][-1]: 0} if members[c][1:] else {})
                continue
            loads = np.bincount([fold_of[unit] for unit in members[c] if unit in fold_of], minlength=FOLDS)
            for unit in rng.permutation(members[c]).tolist():
                if unit not in fold_of:
                    fold_of[unit] = int(loads.argmin())
                    loads[fold_of[unit]] += 1
        return np.array([fold_of[unit] for unit in units.tolist()])

    def joined(self, more: "Examples") -> "Examples":
        origins = np.concatenate([self.origins, more.origins + self.origins.max(0) + 1])
        return Examples(self.values + more.values, np.concatenate([self.classes, more.classes]), origins)

    def packed(self) -> dict[str, torch.Tensor]:
        return {
            "values": torch.cat(self.values, dim=1),
            "lengths": torch.tensor([x.shape[1] for x in self.values]),
            "classes": torch.from_numpy(self.classes),
            "origins": torch.from_numpy(self.origins),
        }

    @classmethod
    def unpacked(cls, packed: dict[str, torch.Tensor]) -> "Examples":
        values = torch.split(packed["values"], packed["lengths"].tolist(), dim=1)
        return cls(list(values), packed["classes"].numpy(), packed["origins"].numpy())


def dealt(classes: Rows, rng: np.random.Generator, evenly: bool = False) -> Rows:
    """An order in which any leading part holds its share of each class, or `evenly` as many of each as there are."""
    order, rank = rng.permutation(len(classes)), np.empty(len(classes))
    for c in np.unique(classes):
        members = order[classes[order] == c]
        rank[members] = np.arange(len(members)) / (1 if evenly else len(members))
    return rank.argsort(kind="stable")


def whole(signals: Sequence[Signal], labels: list[str], preparation: Preparation, seed: int) -> Examples:
    classes, origins = _classes(signals, labels), _origins(signals)
    kept = np.sort(dealt(classes, np.random.default_rng(seed), evenly=True)[:MOST_WHOLE])
    values = [torch.from_numpy(preparation.apply(signals[at].values[None])[0]) for at in kept]
    return Examples(values, classes[kept], origins[kept])


def windows(signals: Sequence[Signal], labels: list[str], preparation: Preparation, runs: bool) -> Examples:
    """Windows of the preparation's length. With `runs`, a file's signals of one class are one recording."""
    window, classes, origins = preparation.length, _classes(signals, labels), _origins(signals)
    lengths = np.array([signal.values.shape[-1] for signal in signals])
    recordings = defaultdict[object, list[int]](list)
    for at in np.flatnonzero(lengths >= window).tolist():
        recordings[(signals[at].source, classes[at]) if runs else at].append(at)
    counts = np.bincount([classes[parts[0]] for parts in recordings.values()])
    totals, most = np.bincount(classes, lengths), max(MOST_WINDOWS // len(labels), ENOUGH // 4)
    values, rows = list[torch.Tensor](), list[tuple[int, ...]]()
    for parts in recordings.values():
        first, total = parts[0], totals[classes[parts[0]]]
        hop = max(total / most, min(total / ENOUGH, window), window / 4)
        starts = [
            np.linspace(0, room, math.floor(room / hop) + 1).astype(int) for room in lengths[parts] - window
        ]
        ends = np.cumsum(lengths[parts])
        times = np.concatenate(
            [own + before for own, before in zip(starts, ends - lengths[parts], strict=True)]
        )
        # The last stretch holds a window at least. Where it is what gets held out, no other window reaches into it.
        last = min(ends[-1] - ends[-1] // STRETCHES, times[-1])
        stretches = np.where(times >= last, STRETCHES - 1, times * STRETCHES // ends[-1])
        kept = (times >= last) | (times + window <= last) | (counts[classes[first]] > 1)
        cut = [
            signals[at].values[:, s : s + window] for at, own in zip(parts, starts, strict=True) for s in own
        ]
        values += torch.from_numpy(preparation.apply(np.stack(cut)[kept]))
        rows += [
            (classes[first], origins[first, GROUP], first, first * STRETCHES + s) for s in stretches[kept]
        ]
    table = np.array(rows)
    return Examples(values, table[:, 0].copy(), table[:, 1:].copy())


def _classes(signals: Sequence[Signal], labels: list[str]) -> Rows:
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[str(signal.label)] for signal in signals])


def _origins(signals: Sequence[Signal]) -> Rows:
    """A signal with no group is in that of its file, or else in one by itself."""
    numbers: dict[object, int] = {}
    keys = ((signal.group,) if signal.group else signal.source or at for at, signal in enumerate(signals))
    return np.array([(numbers.setdefault(key, at), at, at) for at, key in enumerate(keys)])
