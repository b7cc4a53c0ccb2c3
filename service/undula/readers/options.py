"""The options that settle what a file leaves open, as flags and as query parameters."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from undula.core.errors import Invalid, option

SEPARATORS = {"semicolon": ";", "tab": "\t", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}

CHOICES = {
    "separator": tuple(SEPARATORS),
    "decimal": tuple(DECIMALS),
    "layout": ("columns", "rows", "ucr"),
    "time_unit": tuple(SECONDS),
    "date_order": ("dmy", "mdy", "ymd"),
}
COUNTS = {"first_line": 1, "last_line": 1, "longest_gap": 0}  # Each with its least value.
HELP = {
    "separator": "what stands between the cells of a text file",
    "decimal": "the decimal mark",
    "encoding": "the encoding of a text file, such as cp1252 or utf-16 (default: utf-8)",
    "sheet": "the name or number of a spreadsheet's sheet",
    "layout": "a signal in each column, in each row, or in each row after its label",
    "columns": "the columns to read, in order: names or numbers from 1, with commas between",
    "label_column": "the name or number of the column that gives each row's class",
    "time_column": "the name or number of the time column, or 'none' to take the rows as evenly spaced",
    "time_unit": "the unit of a time column of plain numbers",
    "date_order": "how to read a date such as 01/02/2024",
    "longest_gap": "the most dropped rows in a row to bridge (default: 16, and fewer in a short file)",
    "first_line": "the line on which the numbers start",
    "last_line": "the line on which the numbers end",
}


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    layout: str | None = None
    columns: tuple[str, ...] | None = None
    label_column: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    longest_gap: int | None = None
    first_line: int | None = None
    last_line: int | None = None

    def __post_init__(self) -> None:
        for name in HELP:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked(name, value))


def from_query(query: Mapping[str, Any]) -> ReadOptions:
    """Options from their text or their values; `time-column` and `time_column` are one name."""
    for key in query:
        if key.replace("-", "_") not in HELP:
            raise Invalid(
                f"unknown option {key[:40]!r}; the options for reading a file are {', '.join(HELP)}"
            )
    return ReadOptions(**{key.replace("-", "_"): value for key, value in query.items()})


def _checked(name: str, value: Any) -> Any:
    """Python callers may give what a query gives, or numbers and lists."""
    text, expected = str(value), None
    if name == "columns":
        parts = value if hasattr(value, "__iter__") and not isinstance(value, str) else text.split(",")
        return tuple(str(part).strip() for part in parts)
    if name in COUNTS:
        if text.isdecimal() and len(text) < 12 and int(text) >= COUNTS[name]:
            return int(text)
        expected = f"a whole number, from {COUNTS[name]}"
    elif name in CHOICES and text not in CHOICES[name]:
        expected = f"one of {', '.join(CHOICES[name])}"
    elif name == "encoding" and not _is_encoding(text):
        expected = "the name of an encoding, such as utf-8, cp1252 or utf-16"
    if expected:
        raise Invalid(f"{option(name)} is {text[:40]!r}; expected {expected}")
    return text


def _is_encoding(name: str) -> bool:
    """Python's codecs also hold transforms and escapes, in which no file is saved."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return not codecs.lookup(name).name.endswith(("idna", "punycode", "-escape", "utf-7"))
