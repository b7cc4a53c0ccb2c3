import numpy as np
import pytest

from forecast.streams import EQUATIONS, start, truth
from undula_training.forecaster.systems import SYSTEMS

LIMITS = {"duffing": (1e-6, 1e-4), "repressilator": (5e-6, 2e-5), "irma": (1e-6, 1e-6)}


@pytest.mark.parametrize("name", EQUATIONS)
def test_the_simulator_agrees_with_scipy(name):
    first = start(name, np.random.default_rng(0))
    expected = truth(name, first, 301)
    assert np.abs(SYSTEMS[name].simulate(first[None], 300)[0] - expected).max() < 1e-4 * EQUATIONS[name][4]


@pytest.mark.parametrize("name", EQUATIONS)
def test_forecasts_from_one_state_follow_the_equations(server, name):
    rng = np.random.default_rng(1)
    runs = [truth(name, start(name, rng), 1001) for _ in range(8)]
    for trigger in ("cusum", "ewma"):
        answers = [
            server.post("/forecast", model=name, observations=run[:1], horizon=1000, trigger=trigger)
            for run in runs
        ]
        forecasts = np.array([answer["forecast"] for answer in answers])
        errors = np.square((forecasts - np.array(runs)[:, 1:]) / EQUATIONS[name][4])
        assert errors[:, :200].mean() < LIMITS[name][0]
        assert errors.mean() < LIMITS[name][1]
        assert 125 < np.mean([len(answer["reencoded_at"]) for answer in answers]) < 600


@pytest.mark.parametrize("first", [[1e-4] * 5, [1, 1e-4, 1, 1e-4, 1], [0.01, 0.9, 0.02, 0.5, 0]])
def test_irma_keeps_oscillating_from_the_edges_of_its_starts(server, first):
    late = np.array(server.post("/forecast", model="irma", observations=[first], horizon=3000)["forecast"])[
        -200:
    ]
    np.testing.assert_allclose(
        np.ptp(late, axis=0), np.ptp(truth("irma", first, 1000)[-200:], axis=0), rtol=0.05
    )


@pytest.mark.parametrize("trigger", ["two-sample", "window", "threshold", "periodic"])
def test_every_other_trigger_keeps_a_forecast_on_course(server, trigger):
    answer = server.post("/forecast", model="duffing", observations=[[1.5, 1]], horizon=300, trigger=trigger)
    assert np.abs(answer["forecast"] - truth("duffing", [1.5, 1], 301)[1:]).max() < 0.02
    assert 30 < len(answer["reencoded_at"]) < 250


def test_with_no_trigger_a_rollout_that_leaves_the_range_is_refused_with_its_step(server):
    fields = {"model": "duffing", "observations": [[2, 1]], "trigger": "none"}
    refusal = server.send("/forecast", horizon=10_000, **fields)
    assert (refusal.status_code, refusal.json()["code"]) == (422, "no_forecast")
    step = int(refusal.json()["error"].partition("at step ")[2].partition(",")[0])
    assert server.post("/forecast", horizon=step - 1, **fields)["reencoded_at"] == []
    assert server.send("/forecast", horizon=step, **fields).status_code == 422
