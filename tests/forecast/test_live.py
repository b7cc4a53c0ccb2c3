import numpy as np
import pytest

from forecast.streams import EQUATIONS, Stream, alarms, spreads, start, truth

RUN = truth("duffing", [1.6, 0.4], 700)


def noisy(rows, noise, seed=0):
    return rows + noise * np.random.default_rng(seed).standard_normal(rows.shape)


def error(reply):
    first = reply["step"] + 1
    return np.abs(reply["forecast"] - RUN[first : first + len(reply["forecast"])]).max()


@pytest.mark.parametrize("name", EQUATIONS)
@pytest.mark.parametrize(("trigger", "noise"), [("cusum", 0), ("cusum", 0.1), ("ewma", 0.05)])
def test_jumps_are_flagged_and_noise_is_not(server, name, trigger, noise):
    rng = np.random.default_rng(3)
    rows = np.concatenate([truth(name, start(name, rng), 100) for _ in range(6)])
    observations = noisy(rows, noise * spreads(server, name))
    answer = server.post("/forecast", model=name, observations=observations, horizon=1, trigger=trigger)
    flagged = [step for step in answer["reencoded_at"] if step < 600]
    sizes = np.linalg.norm((rows[100::100] - rows[99:-1:100]) / spreads(server, name), axis=1)
    large = set(np.flatnonzero(sizes > 6 * noise) + 1)
    assert len(large) >= 3
    assert {step // 100 for step in flagged if step % 100 < 3} >= large
    assert len(flagged) <= 7


def test_filtering_beats_starting_from_each_noisy_reading(server):
    readings = noisy(RUN[:400], 0.05)
    with Stream(server, horizon=20) as stream:
        replies = stream.feed(readings)[50::7]
    alone = [
        server.post("/forecast", model="duffing", observations=[readings[reply["step"]]], horizon=20)
        | {"step": reply["step"]}
        for reply in replies
    ]
    assert 20 * np.mean([error(r) ** 2 for r in replies]) < np.mean([error(r) ** 2 for r in alone])


def test_nulls_and_skipped_steps_are_bridged_alike(server):
    readings = noisy(RUN[:100], 0.02)
    readings[40:70] = readings[75:90, 1] = np.nan
    with Stream(server) as nulls, Stream(server) as skipping:
        replies = nulls.feed(readings)
        skipping.feed(readings[:40])
        assert skipping.observe(readings[70], step=70) == replies[70]
    assert not alarms(replies)
    assert max(map(error, replies[30:])) < 0.06


def test_a_very_long_gap_starts_again_from_the_reading(server):
    with Stream(server) as stream:
        stream.feed(RUN[:20])
        reply = stream.observe(RUN[300], step=10**12)
        assert (reply["step"], reply["reencoded"]) == (10**12, False)
        np.testing.assert_allclose(reply["forecast"], RUN[301:306], atol=1e-3)


@pytest.mark.parametrize(("wild", "ignored"), [([500, 0], True), ([1e300, -1e300], True), ([-2, 2], False)])
@pytest.mark.parametrize("count", [1, 3])
def test_wild_readings_keep_the_clock_and_spoil_nothing_after(server, wild, ignored, count):
    readings = noisy(RUN[:110], 0.05)
    readings[100 : 100 + count] = wild
    with Stream(server) as stream:
        replies = stream.feed(readings)
    assert [reply["step"] for reply in replies] == list(range(110))
    assert [reply["step"] for reply in replies if reply["ignored"]] == list(range(100, 100 + count * ignored))
    assert max(map(error, replies[100 + count :])) < 0.05


def test_a_long_run_of_wild_readings_stops_the_forecasts_until_a_good_one(server):
    with Stream(server) as stream:
        stream.feed(RUN[:20])
        last = stream.feed([[30, 40]] * 20)[-1]
        assert (last["forecast"], last["state"], last["readings_needed"]) == (None, None, 1)
        assert last["reason"].startswith("x is far outside the training range, -2.")
        assert stream.ask("advance", steps=3)["code"] == "no_forecast"
        assert error(stream.observe(RUN[40])) < 1e-3


@pytest.mark.parametrize("trigger", ["cusum", "ewma"])
@pytest.mark.parametrize(("before", "after"), [(0, 0.1), (0.03, 0.09), (0.1, 0)])
def test_a_lasting_change_of_noise_is_learned(server, trigger, before, after):
    readings = np.concatenate([noisy(RUN[:100], before), noisy(RUN[100:500], after)])
    with Stream(server, trigger=trigger) as stream:
        replies = stream.feed(readings)
    assert len(alarms(replies[200:])) <= 1
    assert np.median([error(reply) for reply in replies[400:]]) < 0.05


def test_drift_reaches_one_exactly_at_an_alarm_and_the_forecast_follows_the_jump(server):
    after = truth("duffing", [-1, -1], 6)
    with Stream(server) as stream:
        replies = stream.feed([*RUN[:3], after[0]])
    assert [reply["drift"] >= 1 for reply in replies] == [False, False, False, True]
    assert alarms(replies) == [3]
    np.testing.assert_allclose(replies[-1]["forecast"], after[1:], atol=1e-3)
