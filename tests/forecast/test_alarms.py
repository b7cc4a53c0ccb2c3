import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import undula
from forecast.logs import NOISE, model, plant, tank
from forecast.streams import truth
from undula_training.forecaster.evaluate import forecasts

RUN = truth("duffing", [1.5, 0], 1000)


@pytest.fixture(scope="module")
def duffing():
    return undula.load("duffing")


def noisy(rows, noise=0.04, seed=0):
    return rows + np.random.default_rng(seed).normal(0, noise, np.shape(rows))


def in_alarm(forecaster, rows, **options):
    """For each variable, at which rows."""
    with forecaster.stream(horizon=0, **options) as stream:
        named = [stream.observe(row).alarm for row in np.asarray(rows)]
    return {name: np.array([name in each for each in named]) for name in forecaster.details.variables}


def test_healthy_readings_raise_nothing_and_their_residuals_are_of_size_one(duffing):
    for forecaster, rows in [(duffing, noisy(RUN)), (model("plant"), plant(3000).to_numpy())]:
        assert forecaster.forecast(rows, horizon=0).alarms == []
        with forecaster.stream(horizon=0) as stream:
            residuals = np.array([stream.observe(row).residuals[:2] for row in rows[:700]][200:])
        np.testing.assert_allclose(residuals.std(axis=0), 1, atol=0.15)


def test_a_noise_that_is_hardly_known_yet_seldom_looks_like_a_jump():
    shipped, rng = undula.load("irma"), np.random.default_rng(0)
    noise = 0.1 * rng.standard_normal((200, 60, 5)) * shipped.details.spread
    _, outcomes = forecasts(shipped, shipped.details.example[:60] + noise, 1, "cusum")
    assert sum(len(each.events.reencoded_at) for each in outcomes) <= 12  # one in 1,000 readings
    assert sum(len(each.events.alarms) for each in outcomes) <= 1


@pytest.mark.parametrize(
    ("fault", "within"),
    [
        (lambda flow: flow + 3, 12),
        (lambda flow: flow + 1.5, 80),
        (lambda flow: noisy(flow, 2), 20),
        (lambda flow: flow + 500, 0),
        (lambda flow: 0 * flow - 9999, 0),
        (lambda flow: 0 * flow + 32.1, 20),
    ],
    ids=["offset", "slight offset", "noise", "off scale", "pinned", "stuck"],
)
def test_a_sensors_fault_is_named_for_as_long_as_it_lasts_and_no_other_is(fault, within):
    log = plant(900)
    log.iloc[300:600, 1] = fault(log["flow"][300:600].to_numpy())
    flags = in_alarm(model("plant"), log)
    assert flags["flow"][300 + within : 600].all()
    assert not flags["flow"][:300].any() and not flags["flow"][680:].any()
    assert not (flags["load"] | flags["oil"] | flags["setpoint"]).any()


def test_a_step_in_a_drifting_variable_is_an_alarm_at_once_beside_a_dead_sensor():
    log = plant(500)
    log.iloc[200:, 1] = 1e30
    log.iloc[400:, 2] += 25 * NOISE["oil"]
    flags = in_alarm(model("plant"), log)
    assert flags["oil"].argmax() == 400 and flags["flow"][200:].all()
    expected = model("plant").forecast(plant(500), horizon=5).forecast[:, 0]
    np.testing.assert_allclose(model("plant").forecast(log, horizon=5).forecast[:, 0], expected, atol=0.1)


def test_a_leak_in_a_driven_system_is_an_alarm_and_its_inputs_steps_are_not():
    log = tank(500)
    assert model("tank").forecast(log, horizon=0).alarms == []
    log.loc[300:, "valve"] *= 1.3
    alarms = model("tank").forecast(log, horizon=0).alarms
    assert 300 <= alarms[0].start < 320 and alarms[-1].end is None and alarms[0].variables == ["level"]


def test_an_off_scale_sensor_is_an_alarm_while_the_other_keeps_the_track(duffing):
    rows = noisy(RUN[:700])
    rows[300:600, 0] += 10
    answer = duffing.forecast(rows, horizon=0)
    assert [alarm.model_dump() for alarm in answer.alarms] == [{"start": 300, "end": 600, "variables": ["x"]}]
    assert answer.ignored_at == list(range(300, 600))
    np.testing.assert_allclose(duffing.forecast(rows[:550], horizon=20).forecast, RUN[550:570], atol=0.05)


def stiffening():
    def rates(time, state):
        return [state[1], state[0] - (1 + 0.3 * np.clip(time / 20 - 1, 0, 1)) * state[0] ** 3]

    return solve_ivp(rates, (0, 50), [1.5, 0], t_eval=0.05 * np.arange(1000), rtol=1e-8).y.T


@pytest.mark.parametrize("noise", [0.005, 0.04])
@pytest.mark.parametrize(
    "faulty", [stiffening(), RUN + np.outer(np.clip(np.arange(1000) - 400, 0, 400) / 1000, [1, 0])]
)
def test_a_slow_fault_is_not_learned_away_as_noise(duffing, faulty, noise):
    flagged = np.any(list(in_alarm(duffing, noisy(faulty, noise)).values()), axis=0)
    assert not flagged[:400].any() and flagged[700:].mean() > 0.9


def test_sensitivity_multiplies_the_statistics():
    log = plant(400)
    log.iloc[300, 0] += 3
    found = [
        [alarm.start for alarm in model("plant").forecast(log, sensitivity=value).alarms]
        for value in (0.4, 1, 2.5)
    ]
    assert found[:2] == [[], [300]] and len(found[2]) > 1


def test_monitoring_is_never_refused(duffing):
    answer = duffing.forecast([[50, None]] * 3, horizon=0, interval=0.9)
    assert (answer.forecast.size, answer.lower.size, answer.alarms[0].variables) == (0, 0, ["x"])


@pytest.mark.parametrize("name", ["duffing", "irma", "repressilator"])
def test_a_shipped_models_own_example_raises_nothing(name):
    assert (shipped := undula.load(name)).forecast(shipped.details.example).alarms == []


def test_a_noisy_sensor_that_freezes_is_stuck_and_a_system_at_rest_is_not(duffing):
    rows = noisy(RUN[:400])
    rows[200:, 1] = rows[199, 1]
    answer = duffing.forecast(rows, horizon=0)
    assert answer.ignored_at == list(range(215, 400)) and answer.alarms[-1].end is None
    answer = duffing.forecast([[1, 0]] * 100)
    assert (answer.alarms, answer.ignored_at) == ([], [])


@settings(max_examples=15)
@given(
    st.sampled_from(["plant", "duffing"]), st.integers(0, 2**32), st.lists(st.integers(1, 399), max_size=4)
)
def test_blocks_single_readings_and_resumed_sessions_agree(duffing, name, seed, cuts):
    rng, forecaster = np.random.default_rng(seed), duffing if name == "duffing" else model(name)
    rows = noisy(RUN[:400], seed=seed) if name == "duffing" else plant(400, seed).to_numpy(copy=True)
    for start in rng.integers(400, size=5):
        rows[start : start + rng.integers(1, 40), rng.integers(2)] += rng.choice([np.nan, 1, 6, 1e3, 1e300])
    singly, blocks, alarms = forecaster.stream(horizon=3), forecaster.stream(horizon=3), {}
    replies = [singly.observe(row) for row in rows]
    for block in np.split(rows, sorted(set(cuts))):
        reply, token = blocks.observe(readings=block), blocks.checkpoint()
        alarms |= {alarm.start: alarm for alarm in reply.alarms}
        assert reply.alarm == replies[reply.step].alarm
        assert reply.state is replies[reply.step].state or np.allclose(reply.state, replies[reply.step].state)
        (blocks := forecaster.stream(horizon=3)).resume(token)
    assert list(alarms.values()) == forecaster.forecast(rows, horizon=0).alarms
    steps = [step for alarm in alarms.values() for step in range(alarm.start, alarm.end or 400)]
    assert steps == [reply.step for reply in replies if reply.alarm]
