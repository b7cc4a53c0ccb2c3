"""Who may call: the key, and the checks that keep other sites' pages from using a browser's access."""

import functools
import hmac
import ipaddress
from base64 import urlsafe_b64encode
from urllib.parse import urlsplit

from starlette.types import Scope

from undula.core.errors import Forbidden, Invalid, Unauthorized, excerpt
from undula.serving.settings import PREFIX, Settings

Headers = dict[bytes, bytes]


class Access:
    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key.encode()
        self.origins = [origin.rstrip("/") for origin in _listed(settings.allowed_origins)]
        if bad := [origin for origin in self.origins if origin != "*" and origin.count("/") != 2]:
            raise Invalid(
                f"{PREFIX}ALLOWED_ORIGINS has {bad[0]!r}; expected a scheme and a host, as https://app.example"
            )
        self._hosts = {_name(host) for host in _listed(settings.allowed_hosts)}
        # Any site can point its own name at 127.0.0.1. Its pages then count as the same origin, but lack the key.
        guarded = not self._key and (self._hosts or _is_loopback(settings.host)) and "*" not in self._hosts
        self._known = functools.lru_cache(64)(self._is_known) if guarded else None

    def check(self, scope: Scope, headers: Headers, public: bool = False) -> None:
        if self._known and not self._known(host := headers.get(b"host", b"localhost")[:300]):
            message = (
                f"this server has no key, and does not answer to the host {excerpt(host.decode('latin-1'))!r}"
            )
            raise Forbidden(
                f"{message}; set a key, or name the host in {PREFIX}ALLOWED_HOSTS", "foreign_host"
            )
        if b"origin" in headers:
            self._check_origin(headers)
        if self._key and not public and not self.has_key(scope, headers):
            raise Unauthorized("the API key is missing or wrong; expected `Authorization: Bearer <key>`")

    def has_key(self, scope: Scope, headers: Headers) -> bool:
        """A browser cannot set a WebSocket's headers, so it offers the key as the subprotocol `bearer.<base64url>`."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if not self._key or (scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key)):
            return True
        protocol = b"bearer." + urlsafe_b64encode(self._key).rstrip(b"=")
        return any(hmac.compare_digest(offer.encode(), protocol) for offer in scope.get("subprotocols", ()))

    def _is_known(self, host: bytes) -> bool:
        name = _name(host.decode("latin-1"))
        return (
            name in self._hosts or _is_loopback(name) or _address(name) is not None
        )  # no site owns an address

    def _check_origin(self, headers: Headers) -> None:
        origin = headers[b"origin"].decode("latin-1").lower()
        # A page can set none of these headers. A proxy may have moved the host to the second.
        own = [headers.get(name, b"").decode("latin-1").lower() for name in (b"host", b"x-forwarded-host")]
        site = origin.partition("://")[2]
        if (site and site in own) or headers.get(b"sec-fetch-site") == b"same-origin":
            return
        if origin not in self.origins and "*" not in self.origins:
            advice = f"name the origin in {PREFIX}ALLOWED_ORIGINS"
            raise Forbidden(
                f"pages from {excerpt(origin)!r} may not call this server; {advice}", "foreign_origin"
            )


def _listed(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _name(host: str) -> str:
    """Without its port or brackets."""
    try:
        return (urlsplit(f"//{host}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.rpartition(".")[2] == "localhost"
