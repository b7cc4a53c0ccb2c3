"""Measures a language model through the code that serves it."""

import asyncio
import math
from argparse import Namespace
from typing import Any

from undula.core.errors import Invalid, UndulaError
from undula.readers.prose import read_corpus
from undula.tasks.perplexity.model import Scorer, Text


def measure(model: Scorer, text: str) -> dict[str, Any]:
    (result,) = asyncio.run(_score(model, text))
    if isinstance(result, UndulaError):
        raise result
    # Words and line ends do not depend on the tokenizer, so this figure compares between models.
    words = len(text.split()) + text.count("\n")
    nats = -result["log_likelihood"] / max(words, 1)
    return result | {"words": words, "word_perplexity": math.exp(nats) if nats < 700 else None}


async def _score(model: Scorer, text: str) -> list[dict[str, Any] | UndulaError]:
    return [result async for result in model.score([Text("the text", [text])])]


def from_arguments(model: Scorer, arguments: Namespace) -> dict[str, Any]:
    if not arguments.data:
        raise Invalid("a language model is evaluated on text; give a file after the bundle")
    return measure(model, read_corpus(arguments.data, arguments.field))


def report(scores: dict[str, Any]) -> str:
    per_word = f", {scores['word_perplexity']:,.1f} a word" if scores["word_perplexity"] else ""
    return (
        f"Perplexity {scores['perplexity']:,.2f} a token{per_word}; "
        f"{scores['bits_per_byte']:.3f} bits a byte, over {scores['token_count']:,} tokens"
    )
