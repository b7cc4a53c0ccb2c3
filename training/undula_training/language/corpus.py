"""Whatever a caller gives as text, as a list of texts."""

from typing import Any

from undula.core.errors import Invalid
from undula.readers.prose import FIELD, read_texts
from undula.tasks.perplexity.texts import as_texts, checked
from undula_training.inputs import as_paths

SHORTEST = 2_000  # characters, to train or to calibrate on


def corpus(given: Any, field: str | None, lines: bool, encoding: str | None) -> list[str]:
    if isinstance(given, str) and ("\n" in given or len(given) > 1024):
        raise Invalid("`texts` is one string, which would be a path; put a text in a list")
    if paths := as_paths(given, strings=False):
        texts = read_texts(paths, field, lines, encoding)
    else:
        if hasattr(given, "columns"):
            if (column := field or FIELD) not in given.columns:
                raise Invalid(
                    f"there is no column {column!r}; `field` names one of {list(given.columns)[:20]}"
                )
            given = given[column]
        texts = []
        for index, text in enumerate(as_texts(given)):
            if not isinstance(text, str):
                raise text
            texts.append(checked(text, f"texts[{index}]"))
    if lines:
        texts = [line.removesuffix("\r") for text in texts for line in text.split("\n")]
    return [text for text in texts if text.strip()]
