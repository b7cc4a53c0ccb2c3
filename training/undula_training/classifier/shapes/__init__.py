"""The built-in shapes, and the signals that teach a model to answer "none of these"."""

import numpy as np
from numpy.random import Generator

from undula_training.classifier.shapes.chance import Wave, between
from undula_training.classifier.shapes.foreign import foreign
from undula_training.classifier.shapes.known import PAPER, SHAPES, paper_shape, varied_shape

__all__ = ["GROUP", "PAPER", "SHAPES", "Wave", "draw_paper", "draw_varied", "fresh"]

GROUP = 16  # waveforms drawn at one length, which are then prepared together
FOREIGN = 0.34  # their share of training
# Shares of training, and ranges of lengths. Long captures cost the most to draw, and differ least in their views.
LENGTHS = {(18, 100): 0.1, (100, 2500): 0.75, (2500, 16_000): 0.135, (16_000, 120_000): 0.015}
ROUND_LENGTHS = (100, 128, 200, 256, 500, 512, 512, 512, 512, 600, 1000, 1000, 1024, 2000, 2048, 4096)
# The shapes with a trend vary least, so they need the fewest examples. Narrow features need the most.
_MORE = ["sin", "square", "square", "pulse", "pulse", "pulse", "sin+tan", "sin+cot", "harmonics"]
_LOTS = [label for label, kind in SHAPES.items() for _ in range(1 if kind.most < 10 else 2)] + _MORE


def draw_paper(rng: Generator) -> tuple[Wave, list[int]]:
    """[GROUP, 512], and each one's index among the paper's five."""
    waves, indices = [], []
    for _ in range(GROUP):
        indices.append(int(rng.integers(len(PAPER))))
        waves.append(paper_shape(rng, list(PAPER)[indices[-1]]))
    return np.array(waves), indices


def draw_varied(rng: Generator) -> tuple[Wave, list[int]]:
    """[GROUP, a length], and each one's index among the shapes. A foreign signal has the index after the last."""
    length = round(between(rng, *list(LENGTHS)[rng.choice(len(LENGTHS), p=list(LENGTHS.values()))]))
    if rng.random() < 0.3:
        length = ROUND_LENGTHS[rng.integers(len(ROUND_LENGTHS))]
    waves, indices = list[Wave](), list[int]()
    while len(waves) < GROUP:
        label = _LOTS[rng.integers(len(_LOTS))]
        if rng.random() < FOREIGN:
            waves.append(foreign(rng, length))
            indices.append(len(SHAPES))
        elif length >= 12 * SHAPES[label].fewest:
            waves.append(varied_shape(rng, label, length))
            indices.append(list(SHAPES).index(label))
    return np.array(waves), indices


def fresh(labels: list[str], count: int) -> list[tuple[Wave, str]] | None:
    """Labelled shapes from a seed that no training run uses, or None if `labels` are not a built-in model's."""
    if len(labels) < len(PAPER) or labels != list(SHAPES)[: len(labels)]:
        return None
    draw = draw_paper if len(labels) == len(PAPER) else draw_varied
    rng, found = np.random.default_rng([2**32, 1, 1]), list[tuple[Wave, str]]()
    while len(found) < count:
        found += [
            (wave, labels[index]) for wave, index in zip(*draw(rng), strict=True) if index < len(labels)
        ]
    return found[:count]
