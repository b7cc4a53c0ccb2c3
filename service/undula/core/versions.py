"""A bundle's version: a hash of all that affects its answers."""

import hashlib
import json
import math
from decimal import Decimal
from typing import Any


def version_of(*described: Any) -> str:
    return hashlib.sha256(_canonical(described).encode()).hexdigest()[:12]


def _canonical(value: Any) -> str:
    """JSON with sorted keys and no spaces. Stored bundles' versions rest on this spelling, so no library chooses it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_canonical(key)}:{_canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    if not math.isfinite(value):
        return "null"
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return format(Decimal(repr(value)), "f")
    return f"{digits}e{int(exponent)}" if exponent else digits
