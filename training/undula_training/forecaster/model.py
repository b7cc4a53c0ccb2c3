"""A forecaster's checkpoint, of either kind, to the graphs that are served."""

from undula_training.checkpoint import Checkpoint
from undula_training.export import Graph
from undula_training.forecaster import autoregression, koopman


def graph(checkpoint: Checkpoint) -> Graph:
    logged = checkpoint.config.get("kind") == "autoregression"
    return autoregression.graph(checkpoint) if logged else koopman.graph(checkpoint)
