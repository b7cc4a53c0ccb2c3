"""How a model's held-out texts score, which its percentiles and flags rest on."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from undula.tasks.perplexity.flags import MOST_REPETITION, Reference, Statistic, Statistics
from undula.tasks.perplexity.model import Scorer
from undula.tasks.perplexity.tally import Tally
from undula.tasks.perplexity.windows import Asked, Text
from undula_training.language.data import OPENING

LENGTHS = [2**power for power in range(3, 11)]  # characters. A longer text is judged as the longest are
FEWEST, MOST = 20, 2000  # texts of a length
QUANTILES = (np.arange(50) + 0.5) / 50
SIGMAS = 3  # the usual control limit
LEAST_SPREAD = 0.1  # of the median. One source's held-out texts are more alike than new ones will be
LEAST_LIMITS: Statistics = {
    "repetition": MOST_REPETITION,
    "capitals": 0.5,  # a text is no list of names while most of its words are not
    "end_surprise": math.log(100),  # an end with a chance of one in a hundred is never a cut
}
NO_LIMIT = 1e6

Sample = tuple[int, Statistics]  # with the text's bytes


def for_prose(model: Scorer, held_out: Sequence[str], characters: int = 100_000) -> Reference:
    """From passages of each length, about `characters` of each, which begin where a text might."""
    groups = _by_length(_samples(model, list(_passages(held_out, characters)) or held_out))
    names: list[Statistic] = ["bits_per_byte", "token_surprise", "word_surprise", "repetition", "capitals"]
    fences = {name: [_fence(name, group) for group in groups] for name in names}
    # A shorter text is less evidence, so its limit is never the tighter.
    return _reference(
        groups, {name: [max(row[at:]) for at in range(len(row))] for name, row in fences.items()}
    )


def for_lines(model: Scorer, held_out: Sequence[str], trained_on: Sequence[str]) -> Reference:
    """One kind of line may be most of a log, which leaves no spread. So lines like those trained on pass too."""
    rng = random.Random(0)
    new, known = (
        _samples(model, rng.sample(lines, min(len(lines), MOST))) for lines in (held_out, trained_on)
    )
    groups = _by_length(new)
    names: list[Statistic] = ["bits_per_byte", "end_surprise", "repetition"]
    # With a margin, since all the lines of a kind have the very same score.
    usual = {name: (1 + LEAST_SPREAD) * float(np.quantile(_values(name, known), 0.99)) for name in names}
    limits = {name: max(_fence(name, new), usual[name]) for name in names}
    return _reference(groups, {name: [limit] * len(groups) for name, limit in limits.items()})


def _passages(texts: Sequence[str], characters: int) -> Iterator[str]:
    rng, total = random.Random(0), sum(map(len, texts))
    for pattern in (OPENING, re.compile(r"\s(?=\S)")):  # words stand in where there are few sentences
        starts = [
            (text, at) for text in texts for at in (0, *(found.end() for found in pattern.finditer(text)))
        ]
        if len(starts) >= FEWEST:
            break
    rng.shuffle(starts)
    # Passages that mostly overlap would show no spread.
    for length in (length for length in LENGTHS if length * FEWEST <= total):
        fitting = [(text, at) for text, at in starts if len(text) - at >= 0.75 * length]
        for text, at in fitting[: min(max(characters // length, 2 * FEWEST), MOST)]:
            space = text.find(" ", at + length, at + length + 16)
            yield text[at : space if space > 0 else at + length]


def _samples(model: Scorer, texts: Sequence[str]) -> list[Sample]:
    tallies: list[object] = []
    named = (Text("a held-out text", [text]) for text in sorted(texts, key=len))
    model.finish(model.tallying(named, tallies.append, Asked()))
    return [(tally.bytes, tally.statistics()) for tally in tallies if isinstance(tally, Tally)]


def _by_length(samples: list[Sample]) -> list[list[Sample]]:
    """An octave of lengths is a group, if it has enough texts."""
    octaves = defaultdict(list)
    for sample in samples:
        octaves[round(math.log2(sample[0]))].append(sample)
    return [group for _, group in sorted(octaves.items()) if len(group) >= FEWEST] or [samples]


def _values(name: Statistic, samples: list[Sample]) -> list[float]:
    return [statistics[name] for _, statistics in samples if name in statistics]


def _fence(name: Statistic, samples: list[Sample]) -> float:
    """Three standard deviations over the median. Both come from quartiles, so junk in the sample moves neither."""
    if len(values := _values(name, samples)) < len(samples) / 2:
        return NO_LIMIT  # as for words, in a script that has no spaces
    skewed = name == "bits_per_byte"  # names and numbers give it a long upper tail, which its logarithm lacks
    low, median, high = np.quantile(np.log(values) if skewed else values, [0.25, 0.5, 0.75])
    fence = float(median + SIGMAS * max((high - low) / 1.349, LEAST_SPREAD * (1 if skewed else median)))
    return max(math.exp(fence) if skewed else fence, LEAST_LIMITS.get(name, 0.0))


def _reference(groups: list[list[Sample]], limits: dict[Statistic, list[float]]) -> Reference:
    def short(values: Sequence[float]) -> list[float]:
        return [float(f"{value:.4g}") for value in values]

    return Reference(
        lengths=[float(np.median([size for size, _ in group])) for group in groups],
        quantiles=[
            short(np.quantile(_values("bits_per_byte", group), QUANTILES).tolist()) for group in groups
        ],
        limits={name: short(values) for name, values in limits.items()},
    )
