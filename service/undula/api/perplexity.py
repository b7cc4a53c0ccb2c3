"""POST /perplexity."""

from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from undula.api import openapi
from undula.api.call import Call, Reply
from undula.api.decoding import First, Later, Raw, Request, decode, items, one_of, shown, value
from undula.api.routes import Route
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.limits import ESCAPE
from undula.core.model import AnyModel
from undula.core.results import Failure, Results, only, sendable
from undula.core.work import Work
from undula.tasks.perplexity.model import Scorer
from undula.tasks.perplexity.results import Score, Token
from undula.tasks.perplexity.texts import as_prompt
from undula.tasks.perplexity.windows import Asked

PIECE = 20_000  # tokens that are written as JSON in about 5 ms
_TOKENS = TypeAdapter(list[Token])


class PerplexityRequest(Request):
    text: Annotated[Raw | None, Later(str)] = None
    texts: Annotated[Raw | None, Later(list[str])] = None
    prompt: Annotated[Raw | None, Later(str)] = None
    per_token: bool = False
    raw: bool = False
    first: First = 0


def perplexity(call: Call) -> Work[Any]:
    """Score one text, or many

    Every token is scored once, whatever the length. `log_likelihood` is in nats, and `start` and `end` count
    characters. `prompt` is context that is not scored, and `raw` scores the exact characters, with no normalising.
    `results` has an answer or an error for each of `texts`, in order.
    """
    request = decode(PerplexityRequest, call.body)
    one_of(request, "text", "texts")
    model = call.model(Scorer, request.model)
    limits = model.limits
    entries: Any = (
        items(request.texts, "texts", limits.max_items, request.first)
        if request.texts
        else [("text", request.text)]
    )
    prompt = read_text("prompt", request.prompt, limits.max_text_bytes) if request.prompt else ""
    if isinstance(prompt, UndulaError):
        raise prompt
    texts = ((name, read_text(name, raw, limits.max_text_bytes)) for name, raw in entries)
    asked = Asked(request.per_token, as_prompt(prompt), request.raw)
    results = yield from model.scoring(model.within_limit(texts, prompt), asked)
    if sum(len(result.tokens or ()) for result in results if isinstance(result, Score)) <= PIECE:
        return model.identity | {"results": sendable(results)} if request.texts else only(results)
    body = yield from _in_pieces(sendable(results))
    return Reply(to_json(model.identity)[:-1] + b',"results":[%b]}' % body if request.texts else body)


def _in_pieces(answers: list[Score | Failure]) -> Work[bytes]:
    """Their JSON, with commas between. A million tokens at once would hold the event loop for too long."""
    written, since = [], 0
    for answer in answers:
        if isinstance(answer, Failure) or not answer.tokens:
            written.append(to_json(answer))
            continue
        pieces = []
        while piece := answer.tokens[:PIECE]:
            del answer.tokens[:PIECE]
            pieces.append(_TOKENS.dump_json(piece)[1:-1])
            if (since := since + len(piece)) >= PIECE:
                since = 0
                yield []
        written.append(to_json(answer).replace(b'"tokens":[]', b'"tokens":[%b]' % b",".join(pieces)))
    return b",".join(written)


def read_text(name: str, raw: Raw, limit: int) -> str | UndulaError:
    if raw[0] != ord('"'):
        return Invalid(f"{name} is {shown(raw)}; expected a string")
    if len(raw) > ESCAPE * limit + 2:
        return TooLarge(
            f"{name} has {len(raw):,} bytes as JSON; the limit is {limit:,} a request", "too_long"
        )
    try:
        return str(value(name, raw))
    except UndulaError as error:
        return error


def _docs(models: list[AnyModel]) -> dict[str, Any]:
    examples = {
        model.name: {"model": model.name, "text": "The tide turned before dawn.", "per_token": True}
        for model in models
        if isinstance(model, Scorer)
    }
    return openapi.operation(PerplexityRequest, Score | Results[Score], examples)


ROUTES = [Route("POST", "/perplexity", perplexity, docs=_docs)]
