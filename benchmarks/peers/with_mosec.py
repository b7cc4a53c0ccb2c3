import sys

import mosec
import msgspec
from options import options
from predictor import Predictor


class Classify(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.predictor = Predictor()

    def deserialize(self, data):
        return msgspec.json.decode(data)["waveform"]

    def serialize(self, data):
        return msgspec.json.encode(data)

    def forward(self, data):
        return self.predictor(data)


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
