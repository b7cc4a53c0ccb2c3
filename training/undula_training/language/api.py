"""`undula.train_language`."""

import os
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from undula.core.errors import Invalid, UndulaError, option
from undula.readers.prose import read_corpus
from undula.tasks.perplexity.model import Scorer
from undula.tasks.perplexity.texts import as_texts
from undula_training.export import publish
from undula_training.inputs import as_paths
from undula_training.language import recipe
from undula_training.language.evaluate import evaluate, report
from undula_training.run import Run, RunOptions


class LanguageOptions(RunOptions):
    field: str | None = None
    validation: Any = Field(default=None, exclude=True)
    preset: Literal["default", "large", "paper"] = "default"
    activation: Literal["sin", "sin-neuron", "sin-phase", "mixed", "relu"] = "sin"
    minutes: PositiveFloat | None = None
    epochs: PositiveFloat | None = None


def train_language(texts: Any, *, out: str | os.PathLike[str], **given: Any) -> Scorer:
    """Trains on `texts`, writes the bundle `out`, and returns its model.

    `texts` is a list or a column of strings, one path, or a list of `Path` objects. The other options are those of
    `undula train language`.
    """
    options = LanguageOptions.of(given | {"out": out})
    text = corpus(texts, options.field)
    if options.validation is None:
        text, held_out = recipe.hold_out(text)
    elif not (held_out := corpus(options.validation, options.field)):
        raise Invalid(f"{option('validation')} holds no text to validate on")
    preset = recipe.PRESETS[options.preset]
    preset = replace(
        preset,
        config=replace(preset.config, activation=options.activation),
        minutes=options.minutes or preset.minutes,
        epochs=options.epochs or preset.epochs,
    )
    with Run(options, [text, held_out]) as run:
        model = publish(
            run, recipe.train(run, text, held_out, preset), Scorer, lambda m: evaluate(m, held_out)
        )
        run.say(f"On held-out text: {report(model.scores)}\nWrote {run.out}")
    return model


def corpus(texts: Any, field: str | None) -> str:
    if isinstance(texts, str) and ("\n" in texts or len(texts) > 1024):
        raise Invalid("`texts` is one string, which would be a path; put a text in a list")
    if paths := as_paths(texts, strings=False):
        return read_corpus(paths, field)
    lines = []
    for text in as_texts(texts[field] if field and hasattr(texts, "columns") else texts):
        if isinstance(text, UndulaError):
            raise text
        lines.append(text.removesuffix("\n") + "\n")
    return "".join(lines)
