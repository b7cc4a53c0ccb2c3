"""A real WebSocket client, and the three systems written out again for scipy's integrator."""

import json
from urllib.parse import urlencode

import numpy as np
from scipy.integrate import solve_ivp
from websockets.sync.client import connect


def duffing(_, s):
    return [s[1], s[0] - s[0] ** 3]


def repressilator(_, s):
    mrna = [
        0.03 + 10 / (1 + (s[repressor] / 40) ** 2) - 0.3466 * s[i] for i, repressor in enumerate([5, 3, 4])
    ]
    return mrna + [10 * s[i] - 0.0693 * s[3 + i] for i in range(3)]


def irma(_, s):
    cbf1, gal4, swi5, gal80, ash1 = s
    return [
        0.04 * 3.5e-4 / (3.5e-4 + ash1) - 0.022 * cbf1,
        1.49e-4 + 0.026 / (1 + (0.037 / cbf1) ** 4) - 0.047 * gal4,
        3e-3 + 0.02 / ((0.01 / gal4) ** 4 + 1 + (gal80 / 0.6) ** 4) - 0.421 * swi5,
        7.4e-4 + 0.014 * swi5 / (1.884 + swi5) - 0.098 * gal80,
        6.1e-4 + 0.018 / (1 + (0.0477 / swi5) ** 4) - 0.05 * ash1,
    ]


# Rates, the time step, the range of starts, the number of variables, the scale of errors.
EQUATIONS = {
    "duffing": (duffing, 0.05, (-2, 2), 2, 2.85),
    "repressilator": (repressilator, 1.25, (0, 100), 6, 3230),
    "irma": (irma, 2, (0, 1), 5, 1),
}


def start(name, rng):
    return rng.uniform(*EQUATIONS[name][2], EQUATIONS[name][3])


def truth(name, first, rows):
    rates, dt, *_ = EQUATIONS[name]
    times = dt * np.arange(rows)
    return solve_ivp(rates, (0, times[-1]), first, "LSODA", times, rtol=1e-9, atol=1e-11).y.T


def spreads(server, name):
    (model,) = (model for model in server.http.get("/models").json()["models"] if model["name"] == name)
    return np.array(list(model["spreads"].values()))


class Stream:
    def __init__(self, server, model="duffing", horizon=5, connection=None, **options):
        query = urlencode({"model": model, "horizon": horizon, **options})
        self._connecting = connect(f"{server.ws_url}/forecast?{query}", proxy=None, **connection or {})

    def __enter__(self):
        self.socket = self._connecting.__enter__()
        self.greeting = self.receive()
        return self

    def __exit__(self, *error):
        self._connecting.__exit__(*error)

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}, default=np.ndarray.tolist))

    def receive(self):
        return json.loads(self.socket.recv(60), parse_constant=int)  # NaN and Infinity fail

    def ask(self, kind, **fields):
        self.send(kind, **fields)
        return self.receive()

    def observe(self, values, **fields):
        return self.ask("observe", values=values, **fields)

    def feed(self, rows):
        """Sends ahead. NaN goes as null."""
        for row in rows:
            self.send("observe", values=[None if np.isnan(value) else value for value in row])
        return [self.receive() for _ in rows]


def alarms(replies):
    return [reply["step"] for reply in replies if reply["reencoded"]]
