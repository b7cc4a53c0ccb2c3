"""A request's body, read through ASGI within the limits on its size, its time and all the bodies together."""

import asyncio
import zlib

from starlette.types import Receive

from undula.api.service import SMALL_BODY, Service
from undula.core.errors import TooLarge, TooSlow, UndulaError, Unreadable, excerpt

PACKED = 2**13  # bytes unpacked in a turn of the event loop; they may grow a thousandfold


class Left(UndulaError):
    status = 499
    code = "caller_left"

    def __init__(self) -> None:
        super().__init__("the caller left")


class Upload:
    """Its bytes count as in flight until `release`."""

    def __init__(self, service: Service, receive: Receive) -> None:
        self._service, self._receive, self._limit = service, receive, service.settings.max_body_bytes
        self._held = 0

    async def read(self, headers: dict[bytes, bytes]) -> bytes:
        if len(digits := headers.get(b"content-length", b"0")) > 20:
            raise Unreadable("Content-Length has over 20 digits")
        try:
            async with asyncio.timeout(seconds := self._service.settings.max_upload_seconds):
                body = await self._arrived(int(digits))
        except TimeoutError:
            raise TooSlow(f"the body did not arrive within {seconds:g} s") from None
        coding = headers.get(b"content-encoding", b"").lower().decode("latin-1")
        return body if coding in ("", "identity") else await self._unpacked(body, coding)

    def release(self) -> None:
        self._service.bytes_in_flight -= self._held

    async def _arrived(self, declared: int) -> bytes:
        parts, size, limit = [], 0, self._limit
        while size <= limit and declared <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise Left
            parts.append(part := message.get("body", b""))
            size += len(part)
            if size <= limit and (size > SMALL_BODY or message.get("more_body")):
                self._hold(size)
            if not message.get("more_body") and size <= limit:
                return b"".join(parts)
        raise TooLarge(f"the body is over the limit of {limit:,} bytes")

    async def _unpacked(self, body: bytes, coding: str) -> bytes:
        if coding not in ("gzip", "deflate"):
            raise Unreadable(f"the Content-Encoding is {excerpt(coding)}; expected gzip or deflate")
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # it takes the header of either
        parts, size, packed = [], 0, memoryview(body)
        try:
            for start in range(0, len(packed), PACKED):
                parts.append(unpacker.decompress(packed[start : start + PACKED]))
                if (size := size + len(parts[-1])) > self._limit:
                    raise TooLarge(f"the body unpacks to over the limit of {self._limit:,} bytes")
                if unpacker.unused_data:
                    break
                self._hold(max(size, len(packed)))
                await asyncio.sleep(0)
        except zlib.error as error:
            raise Unreadable(f"the body is not {coding} data: {error}") from None
        if not unpacker.eof or unpacker.unused_data:
            raise Unreadable(f"the {coding} data is cut short, or more follows its end")
        return b"".join(parts)

    def _hold(self, size: int) -> None:
        self._service.bytes_in_flight += size - self._held
        self._held = size
        self._service.check_room(size)
