"""A text to overlapping windows of tokens, in which each of its tokens is scored once."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from tokenizers import Tokenizer

from undula.core.bundle import Stored
from undula.core.errors import Invalid, UndulaError
from undula.tasks.perplexity.encoding import Encoder
from undula.tasks.perplexity.flags import Reference, Surface
from undula.tasks.perplexity.tally import Tally
from undula.tasks.perplexity.texts import checked

# A space, as byte-level and SentencePiece vocabularies spell it, and a letter or digit. The two that are
# left out are the first bytes of dashes, bullets and other signs.
_OPENS_WORD = re.compile(r"[Ġ▁][^\W_âÂĠ]")
PAUSE = 16  # chunks
TOKEN_CHARACTERS = 16  # several times what a token averages, so that this many a token fill any context


class Details(Stored):
    context: PositiveInt
    overlap: NonNegativeInt  # tokens that a later window repeats as context, without scoring them again
    start: NonNegativeInt  # the token that every text follows
    normalises: bool = False  # the tokenizer is Undula's own, and has a normaliser that `raw` leaves out
    lines: bool = False  # each text is a line, and its end is scored, as the start token
    reference: Reference | None = None


class Text(NamedTuple):
    name: str  # for errors
    parts: Iterable[str]  # read only as the scoring reaches them


class Asked(NamedTuple):
    """What a caller may ask beside the text."""

    per_token: bool = False
    prompt: str = ""
    raw: bool = False


class Window(NamedTuple):
    tokens: list[int]  # each but the first is a target
    given: int  # leading targets that are only context: the prompt's, or those that the window before scored
    tally: Tally
    last: bool


class Windows:
    def __init__(self, tokenizer: bytes, details: Details) -> None:
        self.details = details
        self.encoder = self.exact = Encoder(Tokenizer.from_buffer(tokenizer), details.normalises)
        if details.normalises:
            self.exact = Encoder(Tokenizer.from_buffer(tokenizer), normalises=False)
            self.exact.tokenizer.normalizer = None
        vocabulary: dict[str, int] = self.encoder.tokenizer.get_vocab()
        self.opens_word = np.zeros(max(vocabulary.values()) + 1, bool)
        self._sizes = [0] * len(self.opens_word)  # in bytes, for a byte-level vocabulary
        for spelling, token in vocabulary.items():
            self.opens_word[token], self._sizes[token] = bool(_OPENS_WORD.match(spelling)), len(spelling)

    def __call__(self, text: Text | UndulaError, asked: Asked) -> Iterator[Window | UndulaError]:
        """Ends with the text's last window, or with its error."""
        if isinstance(text, UndulaError):
            yield text
            return
        context, overlap = self.details.context, self.details.overlap
        tally, tokens, given = Tally([] if asked.per_token else None), [self.details.start], 0
        try:
            for number, (more, prompted) in enumerate(self._tokens(text, asked, tally), 1):
                if len(more) < overlap and number % PAUSE == 0:
                    # Blanks may fill no window for megabytes, and others get a turn only between windows.
                    yield Window([self.details.start] * 2, 1, tally, last=False)
                tokens += more
                given += prompted
                # A prompt gives up its oldest tokens to make room for the text, down to half of a window.
                if (surplus := min(len(tokens) - context - 1, given - context // 2)) > 0:
                    del tokens[:surplus]
                    given -= surplus
                while len(tokens) > context + 1:
                    yield Window(tokens[: context + 1], given, tally, last=False)
                    del tokens[: context - overlap]
                    given = overlap
        except UndulaError as error:
            yield error
        else:
            yield Window(tokens, given, tally, last=True)

    def _tokens(self, text: Text, asked: Asked, tally: Tally) -> Iterator[tuple[list[int], int]]:
        """Tokens, and how many of them lie wholly in the prompt. Notes in `tally` all that needs no model."""
        encoder = self.exact if asked.raw else self.encoder
        prompt = asked.prompt[-TOKEN_CHARACTERS * self.details.context :]
        # The two are tokenised as one, so the model sees its usual tokens wherever the boundary falls.
        parts = chain([prompt], (checked(part, text.name) for part in text.parts))
        surface, length, size, scored = Surface(), -len(prompt), 0, 0
        for chunk in encoder.encode(parts, ends=asked.per_token or bool(prompt)):
            ends = [end - len(prompt) for end in chunk.ends]
            prompted = sum(end <= 0 for end in accumulate(ends, max)) if length < 0 else 0
            if asked.per_token:
                # A character of several tokens belongs to the first, so the spans tile the text.
                tally.bounds += islice(accumulate(ends[prompted:], max, initial=tally.bounds[-1]), 1, None)
            surface.add(chunk.text[max(-length, 0) :])
            size += (
                sum(map(self._sizes.__getitem__, chunk.ids))
                if encoder.normalises
                else len(chunk.text.encode())
            )
            length, scored = length + len(chunk.text), scored + len(chunk.ids) - prompted
            yield chunk.ids, prompted
        if not length:
            raise Invalid(f"{text.name} is empty; expected at least one character", "empty")
        closing = [] if scored else self.exact.ids(" ")  # nothing but blanks is one space
        closing += [self.details.start] if self.details.lines else []
        if not (scored or closing):
            raise Invalid(f"{text.name} has nothing that this model's tokenizer keeps", "empty")
        tally.bounds += [length] * len(closing)
        tally.bounds[-1] = length
        tally.bytes = max(size - (encoder.leading_bytes(prompt) if prompt else 0), 1) + self.details.lines
        tally.surface = surface.statistics()
        yield closing, 0
