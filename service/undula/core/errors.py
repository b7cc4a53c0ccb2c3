"""Every failure that a caller can cause, each with its HTTP status and a stable code."""

from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def option(name: str) -> str:
    """An option as the caller would type it: `time_unit` in Python and over HTTP, and --time-unit in a shell."""
    return "--" + name.replace("_", "-") if ON_COMMAND_LINE.get() else f"`{name}`"


class UndulaError(Exception):
    """The message says what was wrong, where, and what is expected."""

    status = 500
    code = "internal"

    def __init__(self, message: str, code: str | None = None) -> None:
        # Messages quote users' text, and a lone surrogate in one could not be sent back.
        super().__init__(message.encode(errors="backslashreplace").decode())
        self.code = code or self.code

    def answer(self) -> dict[str, str]:
        return {"error": str(self), "code": self.code}


class Unreadable(UndulaError):
    status = 400
    code = "unreadable"


class Unauthorized(UndulaError):
    status = 401
    code = "unauthorized"


class NotFound(UndulaError):
    status = 404
    code = "not_found"


class TooSlow(UndulaError):
    status = 408
    code = "too_slow"


class TooLarge(UndulaError):
    status = 413
    code = "too_large"


class Invalid(UndulaError):
    status = 422
    code = "invalid"


class Overloaded(UndulaError):
    status = 503
    code = "overloaded"


class BadBundle(UndulaError):
    code = "bad_bundle"


class DeviceUnavailable(UndulaError):
    code = "device_unavailable"
