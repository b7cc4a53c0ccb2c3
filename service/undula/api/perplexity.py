"""POST /perplexity."""

import json
from typing import Any

import msgspec
from msgspec import Raw

from undula.api import openapi
from undula.api.decoding import ABSENT, Decoder, Request, excerpt, is_string, items, one_of
from undula.api.endpoint import Call, Route
from undula.api.service import Service
from undula.core.errors import Invalid, UndulaError, Unreadable
from undula.tasks.perplexity.model import Scorer, Token


class PerplexityRequest(Request):
    text: Raw = ABSENT
    texts: Raw = ABSENT
    per_token: bool = False


class Answer(openapi.Identified):
    perplexity: float
    log_likelihood: float
    token_count: int
    bits_per_byte: float
    tokens: list[Token] | msgspec.UnsetType = msgspec.UNSET


_request = Decoder(PerplexityRequest)


async def perplexity(call: Call) -> Any:
    """Score one text, or many

    Every token is scored once, whatever the length. `log_likelihood` is in nats, and `start` and `end` count
    characters. `results` has an answer or an error for each of `texts`, in order.
    """
    request = _request(call.body)
    one_of(request, "text", "texts")
    model = call.model(Scorer, request.model)
    entries = (
        [("text", request.text)] if request.text else items(request.texts, "texts", model.settings.max_items)
    )
    texts = model.within_limit((name, read_text(name, raw)) for name, raw in entries)
    results = [result async for result in model.score(texts, request.per_token)]
    if request.texts:
        return model.identity | {
            "results": [r.answer() if isinstance(r, UndulaError) else r for r in results]
        }
    if isinstance(results[0], UndulaError):
        raise results[0]
    return model.identity | results[0]


def read_text(name: str, raw: Raw) -> str | UndulaError:
    if not is_string(raw):
        return Invalid(f"{name} is {excerpt(raw)}; expected a string")
    try:
        # Unlike msgspec, this keeps a lone surrogate, for the scorer to name.
        return str(json.loads(bytes(raw)))
    except ValueError as error:
        return Unreadable(f"{name} is not a valid JSON string in UTF-8: {error}")


def _docs(service: Service) -> dict[str, Any]:
    examples = {
        name: {"model": name, "text": "The tide turned before dawn.", "per_token": True}
        for name, model in service.registry.models.items()
        if isinstance(model, Scorer)
    }
    return openapi.operation(
        PerplexityRequest, [Answer, openapi.Results], examples, text=str, texts=list[str]
    )


ROUTES = [Route("POST", "/perplexity", perplexity, docs=_docs)]
