"""What the words of a header say about a column."""

import re

from undula.readers.options import SECONDS

_TIME = (
    "time|timestamp|datetime|date|zeit|datum|uhrzeit|temps|tiempo|tempo|fecha|tijd|время|时间|時間|時刻|시간"
)
_UNITS_OF_TIME = {
    "ns": "ns|nsec|nanos|nanoseconds?",
    "us": r"[uμ]s|[uμ]sec|micros|microseconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "s": "s|secs?|seconds?|sekunden?",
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
CALENDAR = re.compile("date|datum|fecha|date ?time|time ?stamp")
INDEX = re.compile(
    r"(?:(?:sample|row|frame|time) ?)?(?:index|idx|id|no|nr|num|number|step)|"
    r"samples?|row|frame|seq|sequence|counter|tick|iteration|unnamed 0|[ikn#]"
)
TRIAL = re.compile(r"(?:trial|run|episode|trajectory|traj|segment|experiment|recording)(?: id| no| number)?")
UNIT = re.compile(
    r"[(\[].*[)\]]|[-%]|°.*|.+/.+|[pnuµμmckM]?(?:V|A|W|m|g|N|Pa|Hz|T|bar|Ohm)|[KC]|dB\w*|"
    r"(?i:volts?|amps?|amperes?|rad|deg\w*|rpm|psi|counts|units?|a\.u\.|sequence)"
)
MISSING = re.compile(r"(?i)n/?a|null|none|missing|err(?:or)?|overload|-+|\?+|\*+|#[a-z/0]+[!?]|#n/a")


def words(caption: str) -> str:
    """'ElapsedTime_[ms]' becomes 'elapsed time ms'."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-zA-Z])(?=\d)", " ", caption[:80])
    return " ".join(re.findall(r"[^\W_]+|^#$", spaced.casefold()))


def says(pattern: re.Pattern[str], *captions: str) -> bool:
    return any(pattern.fullmatch(words(caption)) for caption in captions if caption)


def seconds_in(caption: str) -> float | None:
    """The length of the unit of time that ends a caption."""
    last = words(caption).rpartition(" ")[2]
    return next((SECONDS[unit] for unit, forms in _UNITS_OF_TIME.items() if re.fullmatch(forms, last)), None)
