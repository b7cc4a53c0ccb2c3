"""Undula: small signal models, served fast."""

from typing import TYPE_CHECKING

from undula.core.errors import UndulaError

__all__ = ["Client", "UndulaError"]

if TYPE_CHECKING:
    from undula.client import Client
else:

    def __getattr__(name):
        """The client loads on first use, so that the command starts without it."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from undula.client import Client

        return Client
