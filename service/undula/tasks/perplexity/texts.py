"""Whatever a Python caller holds texts in, as strings. The client and a local model both go through here."""

from collections.abc import Iterable, Iterator
from typing import Any

from undula.core.errors import Invalid, UndulaError, excerpt, option


def as_text(text: object, where: str = "text") -> str:
    if not isinstance(text, str):
        raise Invalid(f"{where} is {excerpt(repr(text))}; expected a string")
    return text


def as_prompt(prompt: object) -> str:
    return "" if prompt is None else checked(as_text(prompt, option("prompt")), option("prompt"))


def size_of(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def checked(text: str, name: str) -> str:
    """Refuses what cannot be UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        place = f"U+{ord(text[error.start]):04X} at character {error.start}"
        raise Invalid(f"{name} has a lone surrogate, {place}; expected valid Unicode", "surrogate") from None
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
