"""The classifier paper's preset, from several seeds: when it reaches 100%, and how its bundle does on fresh samples.

python -m benchmarks.papers.classifier bundles/paper [SEED ...]

An epoch takes seconds on a GPU, and minutes on a CPU. A run that was stopped goes on from its last epoch.
"""

import sys
from pathlib import Path

from benchmarks.harness import table
from undula.tasks.classify.model import Classifier
from undula_training.classifier import recipe
from undula_training.classifier.evaluate import evaluate, fresh_shapes
from undula_training.export import publish
from undula_training.run import UNFINISHED, Run, RunOptions

PAPERS_EPOCH = 9


def row(out, seed):
    out /= f"seed-{seed}"
    with Run(RunOptions(out=out, seed=seed, overwrite=True, resume=(out / UNFINISHED).exists())) as run:
        checkpoint = recipe.train(run, recipe.PRESETS["paper"])
        model = publish(
            run, checkpoint, Classifier, lambda model: evaluate(model, fresh_shapes(model.labels))
        )
    right = [1 - check["validation"] for check in run.stages[0].history]
    shares = right[min(PAPERS_EPOCH, len(right) - 1)], max(right), model.scores["accuracy"]
    return seed, len(right) - 1, *(f"{share:.2%}" for share in shares), checkpoint.training["seconds"]


if __name__ == "__main__":
    rows = [row(Path(sys.argv[1]), int(seed)) for seed in sys.argv[2:] or range(5)]
    table(["Seed", "Epochs", "Validation, by epoch 9", "At best", "Test, as served", "Seconds"], rows)
