"""The same app as a Ray Serve deployment. docker/ray-serve.yaml configures it."""

from ray import serve
from starlette.types import ASGIApp


def _create_app() -> ASGIApp:
    # Ray pickles this function to each replica, which then loads the models for itself.
    from undula.api.app import create_app
    from undula.serving.settings import Settings

    return create_app(Settings.from_environment())


@serve.deployment
@serve.ingress(_create_app)
class Undula:
    pass


app = Undula.bind()  # type: ignore[attr-defined]
