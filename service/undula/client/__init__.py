"""A typed client for the service. It loads neither onnxruntime nor torch."""

from undula.client.classify import Classifying
from undula.client.forecast import Forecasting, Stream
from undula.client.perplexity import Scoring
from undula.tasks.classify.results import Classification
from undula.tasks.forecast.results import Forecast, Observation, Trajectory
from undula.tasks.perplexity.results import Score, Token

__all__ = ["Classification", "Client", "Forecast", "Observation", "Score", "Stream", "Token", "Trajectory"]


class Client(Classifying, Scoring, Forecasting):
    """Safe to share between threads. Every failure is an `UndulaError`, with the server's message and `code`.

    A full server is asked again as its `Retry-After` says, and a lost connection is made again, `retries` times.
    """

    def stream(self, model: str | None = None, *, patience: float = 60, **options: object) -> Stream:
        """A live session. If the server goes away, it is tried again for `patience` seconds."""
        return Stream(
            self._socket_url("/forecast", model=model, **options), self._headers, self.timeout, patience
        )
