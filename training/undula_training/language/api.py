"""`undula.train_language`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from undula.core.errors import Invalid, option
from undula.tasks.perplexity.model import Scorer
from undula_training.export import publish
from undula_training.language import calibrate, recipe
from undula_training.language.base import base_model, from_option
from undula_training.language.corpus import SHORTEST, corpus
from undula_training.language.data import hold_out
from undula_training.language.evaluate import evaluate, report
from undula_training.run import Run, RunOptions

HELD_OUT = 200_000  # characters at most, for each of choosing the weights and measuring them


class LanguageOptions(RunOptions):
    field: str | None = None
    encoding: str | None = None
    lines: bool = False
    raw: bool = False
    from_: Path | None = None
    validation: Any = Field(default=None, exclude=True)
    preset: Literal["default", "large", "paper"] | None = None
    activation: Literal["sin", "sin-neuron", "sin-phase", "mixed", "relu"] | None = None
    minutes: PositiveFloat | None = None
    epochs: PositiveFloat | None = None


def train_language(texts: Any, *, out: str | os.PathLike[str], **given: Any) -> Scorer:
    """Trains on `texts`, writes the bundle `out`, and returns its model.

    `texts` is a list or a column of strings, one path, or a list of `Path` objects. The other options are those of
    `undula train language`, with `from_` for --from.
    """
    if "from" in given:
        given["from_"] = given.pop("from")
    options = LanguageOptions.of(given | {"out": out})
    if options.from_ and (options.preset or options.activation):
        raise Invalid(
            f"{from_option()} keeps its model's shape; leave out {option('preset')} and {option('activation')}"
        )
    base = base_model(options.from_) if options.from_ else None
    lines = options.lines or bool(base and base.details.get("lines"))
    training = corpus(texts, options.field, lines, options.encoding)
    if (size := sum(map(len, training))) < SHORTEST:
        raise Invalid(f"there are {size:,} characters to train on; expected at least {SHORTEST:,}")
    if options.validation is None:
        training, test = hold_out(training, HELD_OUT, lines)
    elif not (test := corpus(options.validation, options.field, lines, options.encoding)):
        raise Invalid(f"{option('validation')} holds no text to validate on")
    training, checks = hold_out(training, HELD_OUT, lines)
    if not training:
        raise Invalid(f"{option('lines')} needs many lines, and there are too few to hold any out")
    preset = recipe.FINE_TUNING if base else recipe.PRESETS[options.preset or "default"]
    preset = replace(
        preset,
        config=replace(preset.config, activation=options.activation or "sin"),
        minutes=options.minutes or preset.minutes,
        epochs=options.epochs or preset.epochs,
    )

    def calibrated(model: Scorer) -> dict[str, Any]:
        held_out = (
            test if options.validation is not None and sum(map(len, test)) >= SHORTEST else checks + test
        )
        found = (
            calibrate.for_lines(model, held_out, training) if lines else calibrate.for_prose(model, held_out)
        )
        return model.details.model_copy(update={"reference": found}).plain()

    with Run(options, [training, checks, test]) as run:
        checkpoint = recipe.train(run, training, checks, preset, lines, options.raw, base)
        model = publish(run, checkpoint, Scorer, lambda model: evaluate(model, test), calibrated)
        run.say(f"On held-out text: {report(model.scores)}\nWrote {run.out}")
    return model
