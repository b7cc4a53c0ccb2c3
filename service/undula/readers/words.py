"""What the words of a header say about a column."""

import re
from functools import lru_cache

from undula.readers.options import SECONDS

_TIME = (
    "time|timestamp|datetime|date|zeit|datum|uhrzeit|temps|tiempo|tempo|fecha|tijd|время|时间|時間|時刻|시간"
)
_UNITS_OF_TIME = {
    "ps": "ps|psecs?|picos|picoseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
    "us": r"[uμ]s|[uμ]secs?|micros|microsecs?|microseconds?",
    "ms": "ms|msecs?|millis|millisecs?|milliseconds?|мс",
    "s": "s|secs?|seconds?|sekunden?|sek|с|秒|초",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
}
_ANY_UNIT_OF_TIME = "|".join(_UNITS_OF_TIME.values())

TIME = re.compile(rf"(?:{_TIME}|time stamp|date time)(?: (?:in )?(?:{_ANY_UNIT_OF_TIME}|utc))?")
PERHAPS_TIME = re.compile(
    rf"(?:.* )?(?:{_TIME}|times|elapsed|uptime|epoch)(?: .*)?|(?:t|ts|x axis|x value|year)|"
    rf"(?:(?:t|ts|x) )?(?:{_ANY_UNIT_OF_TIME})"
)
# What may follow the word for time, and leave its numbers in seconds.
PLAIN_TIME = re.compile(
    rf"(?:(?:.* )?(?:{_TIME}|times|elapsed|uptime|epoch|t|ts|x))"
    r"(?: (?:\d\d?|stamps?|axis|values?|utc|gmt|local|unix|posix|gps|abs|absolute|"
    r"rel|relative|offset|plot|ch|channel))*"
    r"(?: (?:since|from|after|of) .*)?"
)
COUNTED_TIME = re.compile(r"(?:.* )?(?:samples?|steps?|index|frames?|weeks?|months?|years?)")
CALENDAR = re.compile("date|datum|fecha|day|date ?time|time ?stamp")
INDEX = re.compile(
    r"(?:(?:sample|row|frame|time) ?)?(?:index|idx|id|no|nr|num|number|step)|"
    r"samples?|record|row|frame|seq|sequence|counter|tick|iteration|unnamed 0|[ikn#]"
)
TRIAL = re.compile(r"(?:trial|run|episode|trajectory|traj|segment|experiment|recording)(?: id| no| number)?")
SENSOR = re.compile(
    r"(?:(?:sensor|channel|device|tag|variable|metric|signal|axis|topic) ?)?(?:id|name|type)?"
)
LABEL = re.compile(r"(?:(?:class|true|fault) )?(?:labels?|class|target|category)(?: id| no| number| index)?")
UNIT = re.compile(r"[(\[].*[)\]]|-|°.*|.+/.+|dB\w*|(?i:units?|rn|a\.u\.|sequence)")
MISSING = re.compile(r"(?i)n/?a|nat|null|none|missing|err(?:or)?|-{1,4}|[–—]|\?+|\*+|#[a-z/0]+[!?]|#n/a|<na>")


@lru_cache(maxsize=4096)
def _words(caption: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-zA-Z])(?=\d)|(?i:(?<=^time)(?=[mun]s))", " ", caption)
    return " ".join(re.findall(r"[^\W_]+|^#$", spaced.casefold()))


def words(caption: str) -> str:
    """'ElapsedTime_[ms]' becomes 'elapsed time ms'."""
    return _words(caption[:80]) if caption else ""


def says(pattern: re.Pattern[str], name: str, subtitle: str = "") -> bool:
    return bool(
        (name and pattern.fullmatch(words(name))) or (subtitle and pattern.fullmatch(words(subtitle)))
    )


def seconds_in(caption: str) -> float | None:
    """The length of the one unit of time in a caption. A multiple, such as '10 ms' or '1/60 s', is not known."""
    if re.search(r"[(\[][^a-zA-Z]*\d|\b[x×]\s?1|\d[a-zµμ]{0,2}s\b", caption[:80]):
        return None
    found = {
        unit
        for word in words(caption).split()
        for unit, forms in _UNITS_OF_TIME.items()
        if re.fullmatch(forms, word) and f"of {word}" not in words(caption)
    }
    return SECONDS[found.pop()] if len(found) == 1 else None
