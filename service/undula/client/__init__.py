"""A typed client for the service. It loads neither onnxruntime nor torch."""

from undula.client.classify import Classifying, SampleStream
from undula.client.forecast import Forecasting, Stream
from undula.client.perplexity import Scoring
from undula.tasks.classify.results import Classification, Segment, Windows
from undula.tasks.forecast.results import Forecast, Observation, Trajectory
from undula.tasks.perplexity.results import Score, Token

__all__ = [
    "Classification",
    "Client",
    "Forecast",
    "Observation",
    "SampleStream",
    "Score",
    "Segment",
    "Stream",
    "Token",
    "Trajectory",
    "Windows",
]


class Client(Classifying, Scoring, Forecasting):
    """Safe to share between threads. Every failure is an `UndulaError`, with the server's message and `code`.

    A full server is asked again as its `Retry-After` says, and a lost connection is made again, `retries` times.
    """

    def stream(
        self, model: str | None = None, *, patience: float = 60, **options: object
    ) -> Stream | SampleStream:
        """A live session, of the model's task. If the server goes away, it is tried again for `patience` seconds."""
        tasks = {listed["task"] for listed in self.models() if model in (None, listed["name"])}
        link = self._headers, self.timeout, patience
        if "classify" in tasks and "forecast" not in tasks:
            url = self._socket_url("/classify", model=model, **options)
            return SampleStream(url, *link, frame_bytes=self.limits["max_message_bytes"])
        return Stream(self._socket_url("/forecast", model=model, **options), *link)
