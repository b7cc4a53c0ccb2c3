"""The units of readings: finding one in a header, and converting between them."""

import math
import re
import unicodedata
from functools import lru_cache

from undula.readers.table import Floats

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "M": 1e6}
_DEGREE = math.pi / 180
# Spellings: the quantity, the size in its SI unit, and the prefixes in use. A `g` is gravity's.
_BASES = {
    "V volt volts": ("voltage", 1.0, "numk"),
    "A amp amps ampere amperes": ("current", 1.0, "pnumk"),
    "W": ("power", 1.0, "umkM"),
    "Wh": ("energy", 3600.0, "kM"),
    "J": ("energy", 1.0, "kM"),
    "Ω ohm ohms": ("resistance", 1.0, "mkM"),
    "Hz": ("frequency", 1.0, "kM"),
    "T": ("magnetic field", 1.0, "num"),
    "N": ("force", 1.0, "mk"),
    "Nm": ("torque", 1.0, "k"),
    "Pa": ("pressure", 1.0, "hkM"),
    "bar": ("pressure", 1e5, "m"),
    "psi": ("pressure", 6894.757293168, ""),
    "m": ("length", 1.0, "numck"),
    "m/s": ("speed", 1.0, "umc"),
    "km/h": ("speed", 1 / 3.6, ""),
    "in/s": ("speed", 0.0254, ""),
    "m/s2": ("acceleration", 1.0, "mc"),
    "g": ("acceleration", 9.80665, "um"),
    "rad": ("angle", 1.0, "um"),
    "deg degree degrees °": ("angle", _DEGREE, ""),
    "rad/s": ("rotation", 1.0, "m"),
    "deg/s °/s dps": ("rotation", _DEGREE, "m"),
    "rpm": ("rotation", math.pi / 30, ""),
    "s": ("time", 1.0, "num"),
    "l": ("volume", 1e-3, "m"),
    "kg": ("mass", 1.0, ""),
    "%": ("share", 1.0, ""),
    "dB": ("level", 1.0, ""),
    "counts count LSB": ("counts", 1.0, ""),
}
# Each spelling: the quantity, and the factor and offset that give its SI unit.
_UNITS = {
    prefix + spelling: (quantity, size * _PREFIXES.get(prefix, 1.0), 0.0)
    for spellings, (quantity, size, prefixes) in _BASES.items()
    for spelling in spellings.split()
    for prefix in ("", *prefixes)
}
_UNITS |= dict.fromkeys(("°C", "degC", "C"), ("temperature", 1.0, 273.15))
_UNITS |= dict.fromkeys(("°F", "degF"), ("temperature", 5 / 9, 459.67 * 5 / 9))
_UNITS["K"] = ("temperature", 1.0, 0.0)

_BRACKETED = re.compile(r"(.*?)\s*([(\[])([^()\[\]]+)[)\]](?: \[\d+\])?")
_SUFFIXED = re.compile(r"(.+)[_ /]([^_ /]{2,}|V|g)")  # `ch_A` and `sensor_m` say no unit.


def is_unit(text: str) -> bool:
    return _meaning(text) is not None


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """'Current (mA)' and 'current_mA' end in a unit. 'V(out)' has none, and square brackets hold any."""
    if match := _BRACKETED.fullmatch(name[:200].replace("（", "(").replace("）", ")")):
        if is_unit(match[3]) or (match[2] == "[" and not match[3].isdecimal()):
            return match[1], match[3].strip()
    elif (match := _SUFFIXED.fullmatch(name[:200])) and match[2] in _UNITS and "count" not in match[2]:
        return match[1], match[2]
    return name, ""


def unit_of(name: str, subtitle: str) -> str:
    """A row of units under the header may hold any unit."""
    stated = split_unit(subtitle)[1] or subtitle.strip("()[] -")
    return (split_unit(name)[1] or stated)[:40]


def converted(values: Floats, unit: str, wanted: str) -> Floats | None:
    """None if they can't be converted. A unit that is not given is taken to be the other."""
    if not unit or not wanted:
        return values
    have, want = _meaning(unit), _meaning(wanted)
    if have is None or want is None:
        return values if unit.casefold() == wanted.casefold() else None
    if have[0] != want[0]:
        return None
    return values if have == want else values * (have[1] / want[1]) + (have[2] - want[2]) / want[1]


@lru_cache(maxsize=1024)
def _meaning(unit: str) -> tuple[str, float, float] | None:
    """In any case, unless the case tells two apart, as in mW and MW."""
    text = re.sub(r"[\s^*·]", "", unicodedata.normalize("NFKC", unit.replace("º", "°"))).replace("μ", "u")
    alike = {meaning for spelling, meaning in _UNITS.items() if spelling.casefold() == text.casefold()}
    return _UNITS.get(text) or (alike.pop() if len(alike) == 1 else None)
