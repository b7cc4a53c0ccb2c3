"""The client's calls to a language model."""

from collections.abc import Iterable
from typing import Any

from undula.client.http import Requests, in_parts
from undula.core.errors import TooLarge, UndulaError
from undula.core.limits import ESCAPE
from undula.core.results import Results, received
from undula.tasks.perplexity.results import Score
from undula.tasks.perplexity.texts import as_prompt, as_text, as_texts, size_of

ENVELOPE = 1024  # bytes left for a request's other fields


class Scoring(Requests):
    def perplexity(
        self,
        text: str,
        model: str | None = None,
        *,
        per_token: bool = False,
        prompt: str | None = None,
        raw: bool = False,
    ) -> Score:
        """`prompt` is context that is not scored. `raw` scores the exact characters, with no normalising."""
        return self._post(
            Score, "/perplexity", text=as_text(text), model=model, **_asked(per_token, prompt, raw)
        )

    def perplexity_many(
        self,
        texts: Iterable[str],
        model: str | None = None,
        *,
        per_token: bool = False,
        prompt: str | None = None,
        raw: bool = False,
    ) -> list[Score | UndulaError]:
        """Any number, in as many requests as it takes. A bad text's error stands in its place, and is not raised."""
        limits, asked, prompt_size = self.limits, _asked(per_token, prompt, raw), size_of(as_prompt(prompt))
        room = limits["max_items"], limits["max_text_bytes"], limits["max_body_bytes"] - ENVELOPE

        def size(text: str) -> tuple[int, int, int]:
            length = size_of(text) + prompt_size
            return 1, length, ESCAPE * (length + 1)

        def send(part: list[str], first: int) -> list[Score | UndulaError]:
            if (length := size(part[0])[1]) > room[1]:
                problem = f"texts[{first}] has {length:,} bytes{' with the prompt' if prompt else ''}"
                return [TooLarge(f"{problem}; the limit is {room[1]:,} a request", "too_long")]
            answer = self._post(Results[Score], "/perplexity", texts=part, model=model, first=first, **asked)
            return received(answer.results)

        return in_parts(as_texts(texts), size, room, send)


def _asked(per_token: bool, prompt: str | None, raw: bool) -> dict[str, Any]:
    fields = {"per_token": per_token, "prompt": as_prompt(prompt), "raw": raw}
    return {name: value for name, value in fields.items() if value}
