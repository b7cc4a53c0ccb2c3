import litserve
from options import options
from predictor import Predictor


class Classify(litserve.LitAPI):
    def setup(self, device):
        self.predictor = Predictor()

    def decode_request(self, request):
        return request["waveform"]

    def predict(self, x):
        return self.predictor(x) if options.batch > 1 else self.predictor([x])[0]


if __name__ == "__main__":
    wait = options.wait_ms / 1000 if options.batch > 1 else 0
    api = Classify(max_batch_size=options.batch, batch_timeout=wait, api_path="/classify")
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=options.workers)
    server.run(host="127.0.0.1", port=options.port, log_level="warning", generate_client_file=False)
