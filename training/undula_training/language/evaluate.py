"""Measures a language model through the code that serves it."""

import math
from collections.abc import Sequence
from typing import Any

from undula.core.results import only
from undula.tasks.perplexity.model import Scorer
from undula.tasks.perplexity.windows import Asked, Text


def evaluate(model: Scorer, texts: Sequence[str], raw: bool = False) -> dict[str, Any]:
    """Each text is scored alone, and the totals are pooled."""
    outcomes = model.score_all([Text("a text", [text]) for text in texts], Asked(raw=raw))
    scores = [only([outcome]) for outcome in outcomes]
    nats, tokens = -sum(score.log_likelihood for score in scores), sum(score.token_count for score in scores)
    size = sum(-score.log_likelihood / math.log(2) / score.bits_per_byte for score in scores)
    # Words, and the line ends that are scored, do not depend on the tokenizer: this figure compares between models.
    words = sum(len(text.split()) + model.details.lines for text in texts)
    if raw or not model.details.normalises:
        words += sum(text.count("\n") for text in texts)
    return {
        "perplexity": math.exp(nats / tokens),
        "log_likelihood": -nats,
        "token_count": tokens,
        "bits_per_byte": nats / math.log(2) / size if size else 0.0,
        "words": words,
        "word_perplexity": math.exp(nats / words) if nats < 700 * words else None,
        "texts": len(scores),
        "flagged": sum(score.flag is not None for score in scores),
    }


def report(scores: dict[str, Any]) -> str:
    per_word = f", {scores['word_perplexity']:,.1f} a word" if scores["word_perplexity"] else ""
    flagged = f"; {scores['flagged']:,} of {scores['texts']:,} texts flagged" if scores["texts"] > 1 else ""
    return (
        f"Perplexity {scores['perplexity']:,.2f} a token{per_word}; "
        f"{scores['bits_per_byte']:.3f} bits a byte, over {scores['token_count']:,} tokens{flagged}"
    )
