"""Tokenises text of any length a little at a time, cutting it where no token can span the cut."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokenizers import Tokenizer

# Undula's own tokenizers split on this first. It is part of the bundle format.
PIECE = r" {1,64}[^ ]{0,64}|[^ ]{1,64}"
CHUNK = 4096  # characters: a few milliseconds of tokenising
_PIECES = re.compile(f"(?:{PIECE}){{1,{CHUNK // 128}}}")
_TO_LAST_SPACE = re.compile(r".*\S(?= )", re.DOTALL)
_TO_LAST_BLANK = re.compile(r".*\S(?=[^\S\x1c-\x1f])", re.DOTALL)  # only Python takes those four for blanks
# Stands for all that came before a chunk, which a tokenizer would otherwise strip or mark as a text's start.
_WORD = "a"


class Chunk(NamedTuple):
    text: str
    ids: list[int]
    ends: list[int]  # of each token, in characters from the start of the whole text; empty unless asked for


class Encoder:
    """`normalises` says that the tokenizer is one of Undula's own, and turns any run of blanks into a space."""

    def __init__(self, tokenizer: Tokenizer, normalises: bool) -> None:
        self.tokenizer, self.normalises = tokenizer, normalises
        tokenizer.encode_special_tokens = True  # "<s>" in a caller's text is three characters
        self._to_cut = _TO_LAST_BLANK if normalises else _TO_LAST_SPACE
        self._word_tokens = len(tokenizer.encode(_WORD, add_special_tokens=False))

    def chunks(self, parts: Iterable[str]) -> Iterator[str]:
        """The text that `parts` make up. Where it is cut does not depend on how it arrives."""
        rest = ""
        for part in parts:
            text, at = rest + part, 0
            while len(text) - at > CHUNK:
                match = self._to_cut.match(text, at, at + CHUNK + 1) or _PIECES.match(text, at)
                assert match
                yield match.group()
                at = match.end()
            rest = text[at:]
        if rest:
            yield rest

    def encode(self, parts: Iterable[str], ends: bool = False) -> Iterator[Chunk]:
        position, follows = 0, False
        for text in self.chunks(parts):
            word, skip = (_WORD, self._word_tokens) if follows and text[0].isspace() else ("", 0)
            encoding = self.tokenizer.encode(word + text, add_special_tokens=False)
            ids, origin = encoding.ids[skip:], position - len(word)
            yield Chunk(text, ids, [origin + end for _, end in encoding.offsets[skip:]] if ends else [])
            position, follows = position + len(text), follows or bool(ids)

    def ids(self, text: str) -> list[int]:
        return [token for chunk in self.encode([text]) for token in chunk.ids]

    def leading_bytes(self, start: str) -> int:
        """How many bytes the start of a longer text has, as the model reads it."""
        if self.normalises:
            return len(self.tokenizer.normalizer.normalize_str(start + _WORD).encode()) - len(_WORD)
        return len(start.encode())
