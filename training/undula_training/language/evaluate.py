"""Measures a language model through the code that serves it."""

import math
from typing import Any

from undula.tasks.perplexity.model import Scorer


def evaluate(model: Scorer, text: str) -> dict[str, Any]:
    score = model.perplexity(text)
    # Words and line ends do not depend on the tokenizer, so this figure compares between models.
    words = len(text.split()) + text.count("\n")
    nats = -score.log_likelihood / max(words, 1)
    scores = score.model_dump(exclude={"model", "version"})
    return scores | {"words": words, "word_perplexity": math.exp(nats) if nats < 700 else None}


def report(scores: dict[str, Any]) -> str:
    per_word = f", {scores['word_perplexity']:,.1f} a word" if scores["word_perplexity"] else ""
    return (
        f"Perplexity {scores['perplexity']:,.2f} a token{per_word}; "
        f"{scores['bits_per_byte']:.3f} bits a byte, over {scores['token_count']:,} tokens"
    )
