"""The compiled filter beside the textbook's matrices, on a linear model whose weights are read from its graph."""

import numpy as np
import pytest

from forecast.logs import model, plant, tank
from undula.core.errors import Invalid


def test_missed_values_are_estimated_as_the_full_kalman_filter_does():
    forecaster, rows = model("plant"), plant(412).to_numpy(copy=True)
    details, Q = forecaster.details, forecaster.layout.Q
    rows[400:][np.random.default_rng(0).random((12, 4)) < 0.4] = np.nan
    scaled, n = (rows - details.mean) / details.spread, 4 * details.delays

    def f(states):
        return forecaster.runtime.run({"state": np.atleast_2d(states)})["reading"]

    x, P = scaled[399::-1][: details.delays].ravel(), np.zeros((n, n))
    F = np.vstack([(f(x + 1e-3 * np.eye(n)) - f(x)).T / 1e-3, np.eye(n - 4, n)])
    for y in scaled[400:]:
        x, P = np.r_[f(x)[0], x[:-4]], F @ P @ F.T + np.pad(Q, (0, n - 4))
        H = np.eye(4, n)[~np.isnan(y)]
        K = P @ H.T @ np.linalg.inv(H @ P @ H.T)
        x, P = x + K @ (y[~np.isnan(y)] - H @ x), P - K @ H @ P
    expected = f(x)[0] * details.spread + details.mean
    np.testing.assert_allclose(forecaster.forecast(rows, horizon=1).forecast[0], expected, atol=1e-5)


@pytest.mark.parametrize(("name", "make"), [("plant", plant), ("tank", tank)])
def test_a_logs_whole_rows_share_a_call_of_the_network_and_give_what_single_readings_do(
    name, make, monkeypatch
):
    forecaster, log, calls = model(name), make(1200), []
    log.iloc[600, 0] = np.nan
    singly = forecaster.stream(horizon=2)
    last = [singly.observe(row) for row in log.to_dict("records")][-1]
    run = forecaster.runtime.run
    monkeypatch.setattr(forecaster.runtime, "run", lambda inputs: calls.append(1) or run(inputs))
    reply = forecaster.stream(horizon=2).observe(readings=log)
    np.testing.assert_allclose(reply.forecast, last.forecast, rtol=1e-6)
    assert reply.residuals == pytest.approx(last.residuals, abs=2e-4)
    assert len(calls) < 20 + 2 * forecaster.details.delays  # but for the window's filling, and the hole in it


def test_a_token_cannot_give_a_noisy_logs_session_a_second_track():
    stream, layout = model("plant").stream(), model("plant").layout
    records = np.frombuffer(bytearray(layout.from_token(stream.checkpoint())), layout.dtype)
    records["head"]["rival"] = 1  # for which the compiled loops have no room
    with pytest.raises(Invalid, match="damaged"):
        stream.resume(layout.to_token(records.tobytes()))
