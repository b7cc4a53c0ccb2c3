"""Every setting. Each is an option of `undula serve` and a variable `UNDULA_<NAME>`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from undula.core.errors import Invalid

MIB = 2**20
PREFIX = "UNDULA_"
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _setting(default: Any, meaning: str, **rules: Any) -> Any:
    return field(default=default, metadata={"meaning": meaning, **rules}, repr="secret" not in rules)


@dataclass(frozen=True)
class Settings:
    models: str = _setting("", "a folder of bundles, served in place of the shipped ones")
    host: str = _setting("127.0.0.1", "the address to listen on")
    port: int = _setting(8000, "the port to listen on", least=0, most=65535)
    workers: int = _setting(1, "worker processes")
    device: str = _setting("auto", "where models run", choices=("auto", "cpu", "cuda"))
    threads: int = _setting(0, "compute threads a worker; 0 shares the cores among the workers", least=0)
    api_key: str = _setting("", "the bearer key that callers must send", secret=True)
    access_log: bool = _setting(False, "log every request, not only the failed ones")
    max_body_bytes: int = _setting(64 * MIB, "a request body or file, also once unzipped")
    max_bytes_in_flight: int = _setting(256 * MIB, "all the large bodies that a worker holds at once")
    max_upload_seconds: float = _setting(60.0, "the time in which a body must arrive")
    max_queue: int = _setting(1024, "requests that may wait for one model in a worker")
    max_queue_seconds: float = _setting(1.0, "the work that may wait for one model in a worker")
    max_items: int = _setting(10_000, "waveforms or texts in a request")
    min_samples: int = _setting(8, "the shortest waveform", least=2)
    max_samples: int = _setting(2_000_000, "the longest waveform")
    max_text_bytes: int = _setting(2 * MIB, "all the text in a request")
    max_horizon: int = _setting(10_000, "a forecast's horizon, or the steps in one advance")
    max_observations: int = _setting(10_000, "observations in one POST /forecast")
    max_stall_seconds: float = _setting(20.0, "how long a WebSocket client may leave its replies unread")
    max_message_bytes: int = _setting(MIB, "a WebSocket message")
    max_sessions: int = _setting(4096, "open forecast sessions a worker")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        values = {}
        for setting in fields(cls):
            name = PREFIX + setting.name.upper()
            if text := environment.get(name):
                values[setting.name] = _parse(name, text, type(setting.default), setting.metadata)
        return cls(**values)


def _parse(name: str, text: str, kind: type, rules: Mapping[str, Any]) -> Any:
    try:
        value = _SWITCH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise Invalid(
            f"{name} is {text!r}; expected {'true or false' if kind is bool else 'a number'}"
        ) from None
    if value not in rules.get("choices", [value]):
        raise Invalid(f"{name} is {text!r}; expected one of {', '.join(rules['choices'])}")
    if kind in (int, float):
        least, most = rules.get("least", 1 if kind is int else 0.001), rules.get("most", 2**62)
        if not least <= value <= most:
            raise Invalid(
                f"{name} is {text}; expected {f'at most {most}' if value > most else f'at least {least}'}"
            )
    return value
