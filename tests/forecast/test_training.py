import numpy as np
import pandas as pd
import pytest

import undula
from forecast.logs import MODELS, NOISE, model, plant, shaft, tank, trained, volts
from undula.core.errors import Invalid
from undula.readers import Recordings
from undula_training.export import export
from undula_training.forecaster.evaluate import evaluate
from undula_training.forecaster.linear import Regression, Shape
from undula_training.forecaster.log import Log
from undula_training.forecaster.record import Record
from undula_training.forecaster.report import report


def record(*segments, names=("x",), angles=()):
    return Record.of(
        Recordings(names, 1.0, [np.reshape(part, (len(part), -1)) for part in segments]), 1, angles
    )


def test_a_log_with_a_season_and_holes_is_forecast_to_near_its_noise():
    scores = evaluate(model("plant"), [plant(1200).to_numpy()], 1)
    assert scores["failed"] == 0
    assert all(scores["rmse"][name] < 1.2 * noise for name, noise in NOISE.items())
    assert evaluate(model("plant"), [plant(600).to_numpy()], 48)["rmse"]["load"] < 1.35 * NOISE["load"]


def test_the_report_is_of_the_last_part_beside_the_simple_methods():
    forecaster, printed = trained("plant")
    scores, (first, total) = forecaster.scores, printed.partition("Scored on rows ")[2].split()[:3:2]
    assert (first, total) == ("1,354", "1,500,")
    assert forecaster.details.logged.season == 24
    assert scores["error_over_variance"]["20"] < scores["repeating_the_last_season"]["20"]
    assert scores["error_over_variance"]["20"] < 0.6 * scores["repeating_the_last_value"]["20"]
    assert "stay as they are: setpoint" in printed and "Lifting: left out" in printed


def test_a_long_window_is_not_waited_for():
    forecaster, rows = model("plant"), plant(100).to_numpy()
    needed = forecaster.details.readings_needed
    assert needed <= 64 < forecaster.details.delays
    errors = forecaster.forecast(rows[:needed], horizon=24).forecast - rows[needed : needed + 24]
    assert np.sqrt(np.mean(errors[:, 0] ** 2)) < 1.6 * NOISE["load"]


def test_the_last_part_chooses_nothing():
    rows = plant(500).to_numpy()[:, 0]
    one, other = record(rows), record(np.r_[rows[:450], 1e3 * rows[450:]])
    assert one.details == other.details
    np.testing.assert_array_equal(one.log().table, other.log().table)


@pytest.mark.parametrize("level", [0, 3, 8])
def test_a_regression_is_least_squares_on_deviations_from_its_level(level):
    table = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=0)
    log = Log.of([table], 2, np.zeros(2))
    (fitted,) = Regression(log, Shape("joint", 3, level), [np.ones(200, bool)]).solve(1e-14)
    rows = np.arange(max(level, 3), 200)
    means = np.array([table[row - level : row].mean(axis=0) if level else np.zeros(3) for row in rows])
    lagged = [table[rows - lag] - means for lag in (1, 2, 3)]
    features = np.column_stack([table[rows, 2] - means[:, 2], *lagged, np.full(len(rows), not level)])
    expected = features @ np.linalg.lstsq(features, (table[rows] - means)[:, :2])[0] + means[:, :2]
    np.testing.assert_allclose(fitted(log.states(rows, max(level, 3))), expected, atol=1e-5)


def test_no_target_follows_a_hole_or_a_break():
    rows = np.arange(300.0)
    rows[[50, 120]] = np.nan
    log = Log.of([rows[:200, None], rows[200:, None]], 1, np.zeros(1))
    assert set(range(300)) - set(log.origins(2)) == {0, 1, 50, 51, 52, 120, 121, 122, 200, 201}


def test_a_driven_system_keeps_its_lifting_and_runs_free_on_planned_inputs():
    forecaster, log = model("tank"), tank(400)
    assert forecaster.scores["kept"]["lifting"] and forecaster.details.inputs == ["valve"]
    assert forecaster.scores["error_over_variance"]["50"] < 0.2 * forecaster.scores["the_linear_model"]["50"]
    answer = forecaster.forecast(log[:50], planned_inputs=log[50:])
    assert np.sqrt(np.mean((answer.forecast[:, 0] - log["level"][50:]) ** 2)) < 0.08
    held = forecaster.forecast(log[:50], planned_inputs=np.full(9, log["valve"][49]))
    assert forecaster.forecast(log["level"][:50], inputs=log["valve"][:50], horizon=9) == held


def test_beyond_its_range_a_network_gives_way_to_the_linear_model():
    log = tank(60)
    assert np.all(
        np.diff(model("tank").forecast(log, planned_inputs=np.full(20, 9.0)).forecast[:, 0])[2:] > 0
    )


@pytest.mark.parametrize("shift", [-400, 50])
def test_a_linear_model_follows_a_level_that_it_has_not_seen(shift):
    log = plant(500)
    usual = model("plant").forecast(log, horizon=24).forecast
    np.testing.assert_allclose(
        model("plant").forecast(log + shift, horizon=24).forecast, usual + shift, atol=0.5
    )
    log.iloc[300:, 1] += shift
    answer = model("plant").forecast(log, horizon=24)
    np.testing.assert_allclose(answer.forecast, usual + np.array([0, shift, 0, 0]), atol=2)


def test_a_constant_that_moves_stops_nothing():
    log = plant(400)
    usual = model("plant").forecast(log)
    log.iloc[200:, 3] = 5.001
    answer = model("plant").forecast(log)
    np.testing.assert_allclose(answer.forecast, usual.forecast + np.array([0, 0, 0, 0.001]), atol=1e-6)
    assert answer.alarms == usual.alarms


@pytest.mark.parametrize("name", ["plant", "rig"])
def test_a_session_starts_and_goes_on_with_every_tenth_reading_null(name):
    times = np.arange(420) * 0.1
    rows = plant(420).to_numpy() if name == "plant" else np.c_[volts(times), np.full(420, 3.0)]
    holed = np.where((np.arange(400) % 10 == 2)[:, None], np.nan, rows[:400])
    answer = model(name).forecast(holed, horizon=20)
    assert np.abs(answer.forecast - rows[400:])[:, 0].mean() < (0.5 if name == "plant" else 1e-11)
    assert answer.alarms == []


def test_an_angle_is_found_and_followed_across_its_wrap():
    (forecaster, printed), (log, angle) = trained("shaft"), shaft(350)
    assert "Angles: angle" in printed
    with forecaster.stream(horizon=10) as stream:
        replies = [stream.observe(row) for row in log.to_numpy()[:340]][64:]
    states, forecasts = (
        np.array([r.state[0] for r in replies]),
        np.array([r.forecast[-1, 0] for r in replies]),
    )
    assert np.abs((states - angle[64:340] + 180) % 360 - 180).max() < 1.5
    assert np.abs((forecasts - angle[74:] + 180) % 360 - 180).max() < 5
    assert 0 <= forecasts.min() < 20 < 340 < forecasts.max() <= 360 and not any(r.alarm for r in replies)


@pytest.mark.parametrize(
    ("values", "turn"),
    [
        ((0.3 * np.arange(300) + np.pi) % (2 * np.pi) - np.pi, 2 * np.pi),
        (np.random.default_rng(0).uniform(0, 360, 300), 0),
        (np.arange(300) // 30 % 2 * 6.0, 0),
        (np.arange(300) // 30 % 2 * 230 + np.random.default_rng(0).normal(0, 1, 300), 0),
        (3 * np.sin(np.arange(300) / 3), 0),
    ],
)
def test_only_what_wraps_is_taken_for_an_angle(values, turn):
    assert record(values).turn.tolist() == [turn]


def test_an_angle_that_never_wraps_is_in_its_headers_unit_or_refused():
    heading = 150 + 20 * np.sin(np.arange(300) / 5)
    for unit, turn in [("deg", 360), ("°", 360), ("rad", 2 * np.pi)]:
        recordings = Recordings(("x",), 1.0, [heading[:, None]], units=(unit,))
        assert Record.of(recordings, 1, ["x"]).turn == pytest.approx([turn])
    assert record(heading / 100, angles=["x"]).turn == pytest.approx([2 * np.pi])
    with pytest.raises(Invalid, match="may be in degrees"):
        record(heading, angles=["x"])


def test_a_clean_log_learns_its_readings_noise_and_starts_again_after_a_jump():
    forecaster, times = model("rig"), np.r_[:60, 69:110] * 0.1
    assert (forecaster.details.dt, forecaster.details.logged.clean) == (pytest.approx(0.1), True)
    times += 0.475 - times[60] % 1.9
    with forecaster.stream(horizon=5) as stream:
        replies, needed = (
            [stream.observe([value, 3]) for value in volts(times)],
            forecaster.details.readings_needed,
        )
    assert [reply.step for reply in replies if reply.reencoded] == [60]
    for first in (0, 60):
        assert [reply.readings_needed for reply in replies[first : first + needed]] == list(range(needed))[
            ::-1
        ]
    assert np.abs(replies[90].forecast[:, 0] - volts(times[91:96])).max() < 5e-11

    times = np.arange(420) * 0.1
    noisy = volts(times[:400]) + np.random.default_rng(0).normal(0, 3e-11, 400)
    answer = forecaster.forecast(np.c_[noisy, np.full(400, 3)], horizon=20)
    assert np.abs(answer.forecast[:, 0] - volts(times[400:])).max() < 5e-11


def test_a_checkpoint_exports_again_with_the_same_answers(tmp_path):
    expected = model("rig").forecast(rows := model("rig").details.example).forecast
    export(MODELS / "rig", tmp_path / "again")
    np.testing.assert_array_equal(undula.load(tmp_path / "again").forecast(rows).forecast, expected)


def test_a_column_that_has_settled_is_scored_by_its_spread_in_training():
    rows = plant(400).to_numpy(copy=True)
    rows[:, 2] = 60 + 1e-6 * np.sin(np.arange(400))
    assert "no better than a constant" not in report(evaluate(model("plant"), [rows], 10))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (np.arange(50.0) % 7, {}, "50 rows"),
        (np.ones((500, 1)), {}, "no column ever changes"),
        ([np.arange(6.0).reshape(3, 2) % 4] * 100, {}, "stretches of about 3 rows"),
        (tank(200), {"inputs": "pump"}, "'pump'; expected each once, from among valve, level"),
        (tank(200), {"inputs": "valve,level"}, "expected one to forecast"),
        (tank(200), {"inputs": np.zeros((199, 1))}, "199 rows; expected one for each of the 200"),
        (tank(200), {"angles": ["valve"], "inputs": ["valve"]}, "`angles` has 'valve'"),
        (tank(200), {"inputs": ["valve"], "preset": "paper"}, "use the default preset"),
        (tank(200), {"delays": 100}, "expected at most 45"),
        (pd.DataFrame({"a": np.sin(np.arange(200)), "b": [1.0, 2] + [np.nan] * 198}), {}, "b has 2 values"),
    ],
)
def test_what_cannot_be_learned_is_refused_with_its_cause(data, options, words, tmp_path):
    with pytest.raises(Invalid, match=words):
        undula.train_forecaster(data, out=tmp_path / "a", **options)
    assert not (tmp_path / "a").exists()
