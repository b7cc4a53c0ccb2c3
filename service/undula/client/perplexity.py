"""The client's calls to a language model."""

from collections.abc import Iterable

from undula.client.http import Requests, in_parts
from undula.core.errors import TooLarge, UndulaError
from undula.core.results import Results, received
from undula.tasks.perplexity.results import Score
from undula.tasks.perplexity.texts import as_text, as_texts

ESCAPE = 6  # the most bytes of JSON that one byte of text takes
ENVELOPE = 1024  # bytes left for a request's other fields


class Scoring(Requests):
    def perplexity(self, text: str, model: str | None = None, *, per_token: bool = False) -> Score:
        return self._post(Score, "/perplexity", text=as_text(text), model=model, per_token=per_token)

    def perplexity_many(
        self, texts: Iterable[str], model: str | None = None, *, per_token: bool = False
    ) -> list[Score | UndulaError]:
        """Any number, in as many requests as it takes. A bad text's error stands in its place, and is not raised."""
        limits = self.limits
        room = limits["max_items"], limits["max_text_bytes"], limits["max_body_bytes"] - ENVELOPE

        def size(text: str) -> tuple[int, int, int]:
            length = len(text.encode(errors="surrogatepass"))
            return 1, length, ESCAPE * (length + 1)

        def send(part: list[str], first: int) -> list[Score | UndulaError]:
            if (length := size(part[0])[1]) > room[1]:
                return [
                    TooLarge(
                        f"texts[{first}] has {length:,} bytes; the limit is {room[1]:,} a request", "too_long"
                    )
                ]
            fields = {"texts": part, "model": model, "per_token": per_token, "first": first}
            return received(self._post(Results[Score], "/perplexity", **fields).results)

        return in_parts(as_texts(texts), size, room, send)
