"""What instruments state above or beside their numbers: the sample rate, and the channels' names and units."""

import re
from dataclasses import dataclass, field

from undula.readers import words
from undula.readers.text import NUMBER, Dialect

ABOVE = 50  # The lines above the numbers, and beside the first of them, that may hold settings.

RATE = re.compile(
    r"(?:sampl(?:e|ing) ?(?:rate|freq(?:uency)?)|fs|sr|srate)(?: in)?(?: (?P<unit>\w?(?:hz|sa? s|sps)))?"
)
_INTERVAL = re.compile(
    r"(?:sampl(?:e|ing) (?:interval|period|time)|(?:x |time )?increment|delta [xt]|dt|tinc)(?: (\w+))?"
)
_NAME = re.compile(r"source|channel name")
_UNIT = re.compile(r"(?:vertical|y|channel) units?(?: label)?")
_TIME_UNIT = re.compile(r"(?:horizontal|x|time) units?(?: label)?")
_HERTZ = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


@dataclass
class Settings:
    sample_rate: float | None = None
    names: dict[int, str] = field(default_factory=dict)  # By the column's place.
    units: dict[int, str] = field(default_factory=dict)
    time_unit: str = ""


def find_settings(
    above: list[list[str]], beside: list[list[str]], kinds: list[str], dialect: Dialect
) -> Settings:
    """A setting's value follows its caption or stands under it. Rates that disagree give none."""
    settings, rates = Settings(), set()
    rows = [[*row[:256], "", ""] for row in (*above, *beside)]
    for at, row in enumerate(rows):
        under = rows[at + 1] if at + 1 < len(above) else []
        for place, cell in enumerate(row[:-2]):
            if place and kinds[place : place + 1] in (["number"], ["date"]):
                continue  # A column's name or its readings.
            caption, _, value = cell.replace("=", ":").partition(":")
            stated = f"{value} {row[place + 1]} {row[place + 2]}"
            rates.add(
                _rate(caption, stated, dialect) or _rate(caption, "".join(under[place : place + 1]), dialect)
            )
            if words.says(_TIME_UNIT, caption):
                settings.time_unit = value.strip() or row[place + 1]
            for pattern, found in ((_NAME, settings.names), (_UNIT, settings.units)):
                if not words.says(pattern, caption):
                    continue
                if at < len(above):  # A value over each column.
                    found |= dict(list(enumerate(row))[place + 1 :])
                elif (column := _readings_after(place, kinds)) is not None:
                    found[column] = row[place + 1]
    if len(rates - {None}) == 1:
        settings.sample_rate = max(filter(None, rates))
    return settings


def _rate(caption: str, stated: str, dialect: Dialect) -> float | None:
    rate, interval = RATE.fullmatch(words.words(caption)), _INTERVAL.fullmatch(words.words(caption))
    if not (number := (rate or interval) and NUMBER.match(stated := stated.strip()[:80])):
        return None
    value, after = dialect.number(number[0]), re.sub(r"^\s*([^\W\d][\w/]*)?.*", r"\1", stated[number.end() :])
    if not 1e-30 < value < 1e30:
        return None
    if interval:
        seconds = words.seconds_in(interval[1] or after or "s")
        return seconds and 1 / (value * seconds)
    said = (rate and rate["unit"]) or words.words(after) or "hz"
    unit = re.fullmatch(r"([kmg]?)(?:hz|sa? s|sps|samples s)", said)
    return unit and value * _HERTZ[unit[1]]


def _readings_after(place: int, kinds: list[str]) -> int | None:
    """Settings beside a signal are followed by its times and its readings."""
    first = next((at for at in range(place, len(kinds)) if kinds[at] == "number"), None)
    count = None if first is None else [*kinds[first : first + 3], ""][:3].count("number")
    return first + 1 if first is not None and count == 2 and kinds[first + 1] == "number" else None
