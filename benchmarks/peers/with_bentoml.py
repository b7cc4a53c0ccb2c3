import os
import sys
from pathlib import Path

if __name__ == "__main__":
    from options import options

    os.environ |= {"WORKERS": str(options.workers), "BENTOML_DO_NOT_TRACK": "true"}
    os.chdir(Path(__file__).parent)
    serve = ["serve", "with_bentoml:Classify", "--host", "127.0.0.1", "--port", str(options.port)]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *serve])

import bentoml
from predictor import Predictor


@bentoml.service(
    workers=int(os.environ["WORKERS"]), metrics={"enabled": False}, logging={"access": {"enabled": False}}
)
class Classify:
    def __init__(self):
        self.predictor = Predictor()

    @bentoml.api
    async def classify(self, waveform: list[float]) -> dict:
        return self.predictor([waveform])[0]
