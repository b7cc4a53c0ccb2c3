"""What every peer runs: Undula's preprocessing, then one onnxruntime call on the bundle's graph."""

import os
from pathlib import Path

import numpy as np

from undula.core.bundle import GRAPH, Bundle
from undula.core.runtime import Runtime
from undula.tasks.classify.blocks import Details


class Predictor:
    def __init__(self):
        bundle = Bundle.read(Path(os.environ["BUNDLE"]))
        self.details, self.runtime = bundle.details(Details), Runtime(bundle.file(GRAPH))

    def __call__(self, waveforms):
        """The benchmark sends one length, so a batch is prepared in one go."""
        x = self.details.preparation.apply(np.array(waveforms)[:, None])
        outputs = self.runtime.run({"waveforms": x})
        probabilities, novelty = outputs["probabilities"], outputs["novelty"]
        labels = self.details.labels
        return [
            {
                "label": labels[row.index(max(row))] if known else None,
                "probabilities": dict(zip(labels, row, strict=True)),
            }
            for row, known in zip(probabilities.tolist(), (novelty < 1).tolist(), strict=True)
        ]
