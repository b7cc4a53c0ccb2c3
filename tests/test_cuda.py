import numpy as np
import pytest

import signals
from helpers import Server
from undula.core.runtime import cuda_problem

pytestmark = pytest.mark.skipif(bool(cuda_problem()), reason=f"needs a GPU: {cuda_problem()}")


@pytest.fixture(scope="module")
def both():
    with Server("--device", "cpu") as cpu, Server("--device", "cuda") as cuda:
        yield cpu, cuda


def test_all_but_the_forecasters_are_on_the_gpu(both):
    devices = {model["task"]: model["device"] for model in both[1].http.get("/models").json()["models"]}
    assert devices == {"classify": "cuda", "perplexity": "cuda", "forecast": "cpu"}


def test_probabilities_match_the_cpus(both):
    rng = np.random.default_rng(0)
    waves = [signals.shape(rng, label, 700) for label in signals.LABELS * 20]
    answers = (server.post("/classify", waveforms=waves)["results"] for server in both)
    np.testing.assert_allclose(
        *([list(r["probabilities"].values()) for r in results] for results in answers), atol=1e-4
    )


def test_token_scores_match_the_cpus(both):
    texts = ["The tide turned before dawn. " * count for count in (1, 3, 100)]
    answers = (server.post("/perplexity", texts=texts, per_token=True)["results"] for server in both)
    scores = ([token["log_probability"] for r in results for token in r["tokens"]] for results in answers)
    np.testing.assert_allclose(*scores, atol=1e-4)
