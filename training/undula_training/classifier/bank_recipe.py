"""Trains a classifier on a user's recordings: whole or in windows, and measured on those that were held out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from undula.core.errors import Invalid, excerpt, option
from undula.readers import Signal
from undula.readers.table import listed
from undula.tasks.classify.blocks import Details
from undula.tasks.classify.model import Classifier
from undula_training.checkpoint import Checkpoint
from undula_training.classifier import examples, recordings
from undula_training.classifier.evaluate import evaluate, tally
from undula_training.classifier.examples import FOLDS, GROUP, RECORDING, STRETCH, Examples, Rows
from undula_training.classifier.fitting import Choice, Fitter, wins
from undula_training.export import publish
from undula_training.run import Run

SCORED = 700  # recordings that belong to no group: after so many, further folds would add little
HELD = 0.8  # the share of a recording's windows that must be right, for it to count as right


@dataclass(frozen=True)
class Outcomes:
    """For each example that was held out."""

    rows: Rows
    best: Rows
    null: NDArray[np.bool_]


class Trial:
    """One way to take the recordings."""

    def __init__(self, run: Run, details: Details, taken: Examples) -> None:
        self.run, self.details, self.examples = run, details, taken
        self.fitter = Fitter(run, taken, details)
        self._outcomes: dict[Choice, Outcomes] = {}

    def held_out(self, choice: Choice = "votes") -> Outcomes:
        """Each fold is judged by a network that was fitted, tuned and given its limits without it."""
        if choice not in self._outcomes:
            folds = self.examples.folds(np.random.default_rng(self.run.seed))
            alone = len(set(self.examples.units(np.arange(len(folds))).tolist())) == len(folds)
            rows, best, null = list[int](), list[int](), list[bool]()
            for fold in range(FOLDS):
                if len(held := np.flatnonzero(folds == fold)) and not (alone and len(rows) >= SCORED):
                    network, _ = self.fitter.fit(np.flatnonzero(folds != fold), choice)
                    logits, novelty = self.fitter.judge(network, held)
                    rows += held.tolist()
                    best += logits.argmax(1).tolist()
                    null += (novelty >= 1).tolist()
            self._outcomes[choice] = Outcomes(np.array(rows, int), np.array(best, int), np.array(null, bool))
        return self._outcomes[choice]

    def missed(self) -> dict[int, bool]:
        """For each recording that was held out, whether the most probable labels were wrong."""
        outcomes = self.held_out()
        origins = self.examples.origins[outcomes.rows, RECORDING]
        right = np.bincount(origins, outcomes.best == self.examples.classes[outcomes.rows])
        counts = np.bincount(origins)
        return {at: right[at] < HELD * counts[at] for at in set(origins.tolist())}

    def scores(self, choice: Choice) -> dict[str, Any]:
        outcomes, labels = self.held_out(choice), self.details.labels
        if not len(outcomes.rows):
            raise Invalid("the recordings are too few to hold any out; give more, or longer ones")
        truth = [labels[number] for number in self.examples.classes[outcomes.rows]]
        return tally(self.details, truth, outcomes.best, outcomes.null) | {"split": self._split()}

    def _split(self) -> str:
        depths, origins = self.examples.depths(np.arange(len(self.examples))), self.examples.origins
        recordings_in_groups = len(set(origins[:, RECORDING].tolist())) > len(set(origins[:, GROUP].tolist()))
        parts = []
        if {GROUP, RECORDING} & set(depths.values()):
            if recordings_in_groups and GROUP in depths.values():
                parts.append("whole groups of recordings, held out in turn")
            else:
                parts.append(
                    "whole recordings, held out in turn (those of one patient or machine on both sides flatter "
                    "this: give each its own group)"
                )
        if single := [self.details.labels[c] for c, depth in depths.items() if depth == STRETCH]:
            named = ", ".join(single[:8]) + (", ..." if len(single) > 8 else "")
            parts.append(
                f"a later stretch, the last fifth, of the one recording of {named} (another recording may do worse)"
                if self.details.window
                else f"nothing of {named}, with one recording each"
            )
        return "; ".join(parts) + "; the bundle was then trained on all"


def chosen(
    run: Run, signals: Sequence[Signal], window: int | str | None, hop: int | str | None, runs: bool
) -> Trial:
    """`runs`: the signals are stretches of longer recordings, as a label column gives them."""
    rate = min((signal.sample_rate for signal in signals if signal.sample_rate), default=None)
    signals = recordings.at_rate(signals, rate)
    asked = None if window in (None, "whole") else recordings.in_samples("window", window or 0, rate)
    if runs:
        signals = _without_strays(run, signals, asked or recordings.SHORTEST_WINDOW)
    labels = recordings.labels_of(signals)

    def trial(details: Details) -> Trial:
        return Trial(run, details, _cut(run, signals, details, runs))

    def in_windows(size: int) -> Trial:
        step = None if hop is None else recordings.in_samples("hop", hop, rate)
        return trial(recordings.for_windows(signals, labels, size, step))

    if asked is not None:
        return in_windows(asked)
    size, few = recordings.usual_window(signals), recordings.too_few(signals)
    if hop is not None:
        if window:
            raise Invalid(f"{option('hop')} goes with windows, and not with whole recordings")
        return _said(in_windows(size), "there is a hop")
    longest = max(signal.values.shape[-1] for signal in signals)
    cuttable = window is None and size >= recordings.SHORTEST_WINDOW
    if few and not cuttable:
        raise Invalid(
            f"the recordings are too few to learn from whole: expected {recordings.FEWEST} or more of each of two "
            f"classes, or of the only one, or else recordings of {4 * recordings.SHORTEST_WINDOW} samples or more"
        )
    if cuttable and (few or runs or longest > recordings.LIMITS.max_samples):
        why = "whole recordings are too few" if few else "the recordings are long"
        return _said(in_windows(size), why)
    if not cuttable or recordings.typical_length(signals) < recordings.LONG:
        return trial(recordings.for_whole(signals, labels))
    windows = in_windows(size)
    if len(labels) > 1 and any((missed := windows.missed()).values()):
        whole = trial(recordings.for_whole(signals, labels))
        errors = whole.missed()
        pairs = torch.tensor(
            [(error, missed.get(at, True)) for at, error in errors.items()], dtype=torch.bool
        )
        if wins(pairs[:, 0], pairs[:, 1], deviations=1):
            run.say(f"Taking whole recordings, which validate better than windows of {size:,} samples")
            return whole
    return _said(windows, "whole recordings validate no better")


def _without_strays(run: Run, signals: Sequence[Signal], window: int) -> Sequence[Signal]:
    """A label column often marks a few rows with a label of their own, such as a log's last row."""
    longest = recordings.longest_of_each(signals)
    strays = {label for label, samples in longest.items() if samples < window}
    if not strays or len(longest) - len(strays) < 2:
        return signals
    run.say(f"Leaving out the labels that never last {window:,} samples: {listed(sorted(strays))}")
    return [signal for signal in signals if signal.label not in strays]


def _said(trial: Trial, why: str) -> Trial:
    preparation = trial.details.preparation
    time = f" ({preparation.length / preparation.sample_rate:.3g} s)" if preparation.sample_rate else ""
    trial.run.say(
        f"Taking windows of {preparation.length:,} samples{time}, as {why}; {option('window')} chooses"
    )
    return trial


def extended(run: Run, signals: Sequence[Signal], base: Checkpoint, runs: bool) -> Trial:
    """The examples that `base` keeps, and these, taken in the same way."""
    details = Details.model_validate(base.details)
    details = details.model_copy(update={"labels": recordings.labels_of(signals, details.labels)})
    more = _cut(run, recordings.at_rate(signals, details.preparation.sample_rate), details, runs)
    return Trial(run, details, Examples.unpacked(base.examples).joined(more))


def _cut(run: Run, signals: Sequence[Signal], details: Details, runs: bool) -> Examples:
    if not details.window:
        recordings.check_whole(signals, details.preparation)
        taken = examples.whole(signals, details.labels, details.preparation, run.seed)
        if len(taken) < len(signals):
            run.say(
                f"Learning from {len(taken):,} of the {len(signals):,} recordings, drawn evenly from the classes"
            )
        return taken
    for label, samples in recordings.longest_of_each(signals).items():
        if samples < details.window:
            raise Invalid(
                f"no recording of {excerpt(label)!r} is as long as a window of {details.window:,} samples; "
                f"choose a shorter {option('window')}"
            )
    if short := sum(signal.values.shape[-1] < details.window for signal in signals):
        run.say(f"Windows of {details.window:,} samples leave out {short:,} shorter recordings")
    return examples.windows(signals, details.labels, details.preparation, runs)


def train_and_publish(trial: Trial, validation: Sequence[Signal] | None, choice: Choice) -> Classifier:
    """The bundle learns from every example. Its scores come from recordings that the measured model never saw."""
    run = trial.run
    network, config = trial.fitter.fit(np.arange(len(trial.examples)), choice)
    if config.classes > 1:
        why = "as asked" if choice != "best" else None
        run.say(
            f"Keeping the whole three-enzyme network, {why or 'which beat the votes alone on held-out data'}"
            if config.layers
            else f"Keeping the ridge votes alone, {why or 'which the whole network did not beat on held-out data'}"
        )
    checkpoint = Checkpoint(
        "classify",
        asdict(config),
        network.state_dict(),
        trial.details.plain(),
        examples=trial.examples.packed(),
    )
    if validation:
        split = {
            "split": f"the {len(validation):,} recordings of {option('validation')}, which training did not see"
        }
        return publish(run, checkpoint, Classifier, lambda model: evaluate(model, validation) | split)
    scores = trial.scores("whole" if config.layers else "votes")
    return publish(run, checkpoint, Classifier, lambda model: scores)
