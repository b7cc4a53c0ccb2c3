"""Every setting. Each is an option of `undula serve` and a variable `UNDULA_<NAME>`."""

import os
from collections.abc import Mapping

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from undula.core.devices import Hardware
from undula.core.errors import Invalid, explain
from undula.core.limits import MIB, Limits

PREFIX = "UNDULA_"


class Settings(Limits, Hardware):
    models: str = Field(default="", description="a folder of bundles, served in place of the shipped ones")
    host: str = Field(default="127.0.0.1", description="the address to listen on")
    port: int = Field(default=8000, ge=0, le=65535, description="the port to listen on")
    api_key: str = Field(default="", repr=False, description="the bearer key that callers must send")
    allowed_origins: str = Field(
        default="",
        description="other origins whose pages may call, such as https://app.example, with commas between",
    )
    allowed_hosts: str = Field(
        default="",
        description="host names, beside localhost, to which a server with no key answers; * for any",
    )
    keep_alive_seconds: PositiveInt = Field(
        default=75, description="how long an idle connection stays open: longer than a balancer's usual 60"
    )
    drain_seconds: NonNegativeInt = Field(
        default=0, description="how long to go on accepting after SIGTERM, while a balancer learns of it"
    )
    access_log: bool = Field(default=False, description="log every request, not only the failed ones")
    max_bytes_in_flight: PositiveInt = Field(
        default=256 * MIB, description="all the bodies and messages that a worker holds at once"
    )
    max_bytes_buffered: PositiveInt = Field(
        default=128 * MIB,
        description="all the headers, pipelined requests and unread answers that a worker holds",
    )
    max_upload_seconds: PositiveFloat = Field(
        default=60.0, description="the time in which a body must arrive"
    )
    max_queue: PositiveInt = Field(
        default=1024, description="requests that may wait for one model in a worker"
    )
    max_queue_seconds: PositiveFloat = Field(
        default=1.0, description="the work that may wait for one model in a worker"
    )
    max_stall_seconds: PositiveFloat = Field(
        default=20.0, description="how long a client may leave an answer unread, or its headers unfinished"
    )
    max_message_bytes: PositiveInt = Field(default=MIB, description="a WebSocket message")
    max_sessions: PositiveInt = Field(default=4096, description="open sessions a worker")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        given = {name: text for name in cls.model_fields if (text := environment.get(PREFIX + name.upper()))}
        # Kubernetes describes a Service named undula in this variable.
        if given.get("port", "").startswith("tcp://"):
            del given["port"]
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise Invalid(explain(error).replace(f"`{name}`", PREFIX + name.upper(), 1)) from None
