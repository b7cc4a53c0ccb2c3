"""What a task's module offers the app."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from undula.api.call import Handler
from undula.core.model import AnyModel
from undula.core.options import Options
from undula.core.results import Result
from undula.core.work import Work


@dataclass(frozen=True)
class Route:
    """The handler's docstring goes into the OpenAPI page, as does what `docs` makes of the models."""

    method: str
    path: str
    handler: Handler
    _: KW_ONLY
    docs: Callable[[list[AnyModel]], dict[str, Any]] | None = None
    public: bool = False
    aside: bool = False  # it may be slow for a small body too, so it never runs on the event loop


class Conversation(NamedTuple):
    ready: Result
    reply: Callable[[str | bytes], Work[Result]]  # to a text or binary frame


@dataclass(frozen=True)
class SocketRoute:
    """`options` are the URL's, `model` among them."""

    path: str
    kind: type[AnyModel]
    options: type[Options]
    converse: Callable[[Any, Any], Conversation]  # given the model and the options
