"""Whatever a Python caller holds texts in, as strings. The client and a local model both go through here."""

from collections.abc import Iterable, Iterator
from typing import Any

from undula.core.errors import Invalid, UndulaError, excerpt


def as_text(text: object, where: str = "text") -> str:
    if not isinstance(text, str):
        raise Invalid(f"{where} is {excerpt(repr(text))}; expected a string")
    return text


def as_texts(texts: Iterable[Any]) -> Iterator[str | UndulaError]:
    """A data frame must have one column. Iterated as they are, it would give its names, and a string its letters."""
    if isinstance(texts, str | bytes):
        raise Invalid("`texts` is one string; expected a list of them")
    if hasattr(texts, "columns"):
        if len(names := list(texts.columns)) != 1:
            raise Invalid(
                f"`texts` has the columns {excerpt(str(names))}; expected just the one with the text"
            )
        texts = texts[names[0]]  # type: ignore[index]
    for index, text in enumerate(texts):
        try:
            yield as_text(text, f"texts[{index}]")
        except UndulaError as error:
            yield error
