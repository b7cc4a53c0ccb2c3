"""Every failure that a caller can cause, each with its HTTP status and a stable code."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
EXCERPT = 80  # characters of a caller's own text that an error repeats


def option(name: str) -> str:
    """An option as the caller would type it: `time_unit` in Python and over HTTP, and --time-unit in a shell."""
    return "--" + name.replace("_", "-") if ON_COMMAND_LINE.get() else f"`{name}`"


def excerpt(text: str) -> str:
    return text if len(text) <= EXCERPT else text[:EXCERPT] + "…"


def explain(error: "ValidationError", *, options: bool = False) -> str:
    """The first fault that pydantic found, in a field or among `options`."""
    fault = error.errors(include_url=False)[0]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    place = excerpt(place.lstrip("."))
    name = "the input" if not place else option(place) if options else f"`{place}`"
    if fault["type"] == "extra_forbidden":
        return f"{name} is unknown"
    if fault["type"] == "missing":
        return f"{name} is missing"
    expected = fault["msg"].replace("Input should be", "expected").removeprefix("Value error, ")
    return f"{name} is {excerpt(repr(fault['input']))}; {expected[:300]}"


class UndulaError(Exception):
    """The message says what was wrong, where, and what is expected."""

    status = 500
    code = "internal"

    def __init__(self, message: str, code: str | None = None) -> None:
        # Messages quote users' text, and a lone surrogate in one could not be sent back.
        super().__init__(message.encode(errors="backslashreplace").decode())
        self.code = code or self.code


class Unreadable(UndulaError):
    status = 400
    code = "unreadable"


class Unauthorized(UndulaError):
    status = 401
    code = "unauthorized"


class Forbidden(UndulaError):
    status = 403
    code = "forbidden"


class NotFound(UndulaError):
    status = 404
    code = "not_found"


class WrongMethod(UndulaError):
    status = 405
    code = "wrong_method"


class TooSlow(UndulaError):
    status = 408
    code = "too_slow"


class TooLarge(UndulaError):
    status = 413
    code = "too_large"


class Invalid(UndulaError):
    status = 422
    code = "invalid"


class HeadTooLarge(UndulaError):
    status = 431
    code = "head_too_large"


class Overloaded(UndulaError):
    status = 503
    code = "overloaded"


class BadBundle(UndulaError):
    code = "bad_bundle"


class DeviceUnavailable(UndulaError):
    code = "device_unavailable"


def with_status(status: int) -> type[UndulaError]:
    kinds = (kind for kind in UndulaError.__subclasses__() if kind.status == status != UndulaError.status)
    return next(kinds, UndulaError)
