"""mosec with Undula's own parser, running either Undula's bundle or MiniRocket."""

import os
import sys

import mosec
import msgspec
import numpy as np
from options import options
from predictor import Predictor

from undula.api.numbers import flat_list


def minirocket():
    from minirocket import fitted

    predict = fitted(np.loadtxt(os.environ["MINIROCKET"]))
    predict(np.loadtxt(os.environ["MINIROCKET"], np.float32)[:2, None, 1:])  # numba compiles
    return lambda rows: [{"label": f"{label:g}"} for label in predict(np.array(rows, np.float32)[:, None])]


class Classify(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.predictor = minirocket() if "MINIROCKET" in os.environ else Predictor()

    def deserialize(self, data):
        if data.startswith(b"{"):
            return flat_list(data[data.find(b"[") : data.rfind(b"]") + 1])
        return np.frombuffer(data, np.float32, offset=128)  # a .npy header, taken on trust

    def serialize(self, data):
        return msgspec.json.encode(data)

    def forward(self, data):
        return self.predictor(data) if isinstance(data, list) else self.predictor([data])[0]


if __name__ == "__main__":
    sys.argv[1:] = [
        "--address",
        "127.0.0.1",
        "--port",
        str(options.port),
        "--log-level",
        "warning",
        "--timeout",
        "60000",
    ]
    server = mosec.Server()
    runtime = mosec.Runtime(
        Classify, options.workers, max_batch_size=options.batch, max_wait_time=options.wait_ms
    )
    server.register_runtime({"/classify": [runtime]})
    server.run()
