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


def test_every_model_is_on_the_gpu(both):
    assert {model["device"] for model in both[1].http.get("/models").json()["models"]} == {"cuda"}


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


def test_forecasts_match_the_cpus(both):
    request = {"model": "duffing", "observations": [[1.2, 0.4]], "horizon": 200, "trigger": "periodic"}
    np.testing.assert_allclose(
        *(server.post("/forecast", **request)["forecast"] for server in both), atol=1e-3
    )
