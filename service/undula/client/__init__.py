"""A typed client for the service. It loads neither onnxruntime nor torch."""

from undula.client.http import Client
from undula.client.results import Classification, Forecast, Observation, Score, Token, Trajectory
from undula.client.stream import Stream

__all__ = ["Classification", "Client", "Forecast", "Observation", "Score", "Stream", "Token", "Trajectory"]
