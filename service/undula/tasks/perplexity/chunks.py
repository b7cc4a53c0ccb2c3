"""Cuts text where no token can span the cut, so that any length is tokenised a little at a time."""

import re
from collections.abc import Iterable, Iterator

# Every tokenizer splits on this first. It is part of the bundle format.
PIECE = r" {1,64}[^ ]{0,64}|[^ ]{1,64}"
_CHUNK = re.compile(f"(?:{PIECE}){{1,64}}")


def chunks(parts: Iterable[str]) -> Iterator[str]:
    """The text that `parts` make up, in chunks of whole pieces."""
    unfinished = ""
    for part in parts:
        text, unfinished = unfinished + part, ""
        for match in _CHUNK.finditer(text):
            if unfinished:
                yield unfinished
            unfinished = match.group()
    if unfinished:
        yield unfinished
