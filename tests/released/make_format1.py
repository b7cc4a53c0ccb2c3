"""Made the bundles in format1/ and their answers. It runs only on commit bc301d0, which released that format.

PYTHONPATH=OLD/service:OLD/training:OLD/models:OLD/tests python tests/released/make_format1.py
"""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from undula_training.loop import Run
from websockets.sync.client import connect

from helpers import Server
from undula.readers import Recordings, Signal
from undula.tasks.classify.model import Classifier
from undula.tasks.forecast.model import Forecaster
from undula.tasks.perplexity.model import Scorer
from undula_training.classifier import bank_recipe
from undula_training.classifier import recipe as classifier
from undula_training.export import publish
from undula_training.forecaster import data
from undula_training.forecaster import recipe as forecaster
from undula_training.language import recipe as language

OUT = Path(__file__).with_name("format1")
rng = np.random.default_rng(0)


def tone(period, length=32):
    wave = np.sin(2 * np.pi * (np.arange(length) / period + rng.random()))
    return (wave + rng.normal(0, 0.05, length)).round(4)


def make(name, kind, train):
    run = Run(OUT / name, f"make {name}")
    publish(run, train(run), kind, lambda model: {})


signals = [Signal("", tone(period)[None], 100.0, label=f"p{period}") for period in (5, 11) for _ in range(8)]
bank_recipe.train_and_publish(Run(OUT / "recordings", "make recordings"), signals, None)

preset = classifier.PRESETS["default"]
config = replace(preset.config, width=8, hidden=8, stem_hidden=16, prototypes=4)
preset = replace(preset, config=config, fresh=2048, epochs=2, passes=20, validation=256)
make("shapes", Classifier, lambda run: classifier.train(run, preset))

words = "the,a,tide,wind,boat,turned,rose,fell,before,after,dawn,dusk,and,slowly".split(",")  # noqa: SIM905
text = "".join(" ".join(rng.choice(words, 8)).capitalize() + ".\n" for _ in range(300))
preset = language.PRESETS["default"]
config = replace(preset.config, width=16, heads=2, layers=1, hidden=16, context=32, vocabulary=300)
preset = replace(preset, config=config, minutes=math.inf)
make("language", Scorer, lambda run: language.train(run, *language.hold_out(text), preset))

angle = np.arange(600) / 4
rows = (np.column_stack([np.sin(angle), np.cos(angle) + 0.2 * np.sin(2 * angle)]) + 3).round(5)
material = data.recorded(Recordings(("a", "b"), 0.1, [rows], None), 1)
for name, preset, delays in [
    ("delays", forecaster.RECORDED, 2),
    ("autoencoder", forecaster.PRESETS["paper"], 1),
]:
    phases = [replace(phase, steps=150 if delays > 1 else 1500, length=8) for phase in preset.phases]
    config = replace(preset.config, latent=8, hidden=16, layers=1, memory=3)
    preset = replace(preset, config=config, phases=phases)
    make(name, Forecaster, lambda run, p=preset, d=delays: forecaster.train(run, material, p, d))

sine = np.sin(np.arange(200) / 8).round(4)
requests = [
    ("/classify", {"model": "recordings", "waveforms": [tone(5), tone(11), tone(2.2), tone(5, 20)]}),
    ("/classify", {"model": "recordings", "waveform": tone(10, 64), "sample_rate": 200}),
    ("/classify", {"model": "shapes", "waveforms": [sine, np.sign(sine), tone(7, 600)]}),
    (
        "/perplexity",
        {"model": "language", "texts": [text[:400], "“Café”\u00a0  rose\r\n"], "per_token": True},
    ),
    *(
        ("/forecast", {"model": name, "observations": rows[100 : 100 + count], "horizon": 12})
        for name, counts in [("delays", (2, 40)), ("autoencoder", (1,))]
        for count in counts
    ),
]
with Server("--models", OUT) as server:
    pinned = {
        "versions": {
            model["name"]: model["version"] for model in server.http.get("/models").json()["models"]
        },
        "exchanges": [
            {"path": path, "request": request, "answer": server.post(path, **request)}
            for path, request in requests
        ],
    }
    with connect(f"{server.ws_url}/forecast?model=delays&horizon=5") as socket:

        def ask(**message):
            socket.send(json.dumps(message))
            return json.loads(socket.recv())

        socket.recv()
        for row in rows[:20].tolist():
            ask(type="observe", values=row)
        token, following = ask(type="checkpoint")["token"], rows[20].tolist()
        pinned["session"] = {
            "token": token,
            "values": following,
            "answer": ask(type="observe", values=following),
        }
(OUT / "answers.json").write_text(json.dumps(pinned, default=np.ndarray.tolist) + "\n")
