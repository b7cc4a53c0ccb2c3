"""The options that settle what a file leaves open, as flags and as query parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from undula.core.errors import Invalid

SEPARATORS = {"semicolon": ";", "tab": "\t", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}

CHOICES = {
    "separator": tuple(SEPARATORS),
    "decimal": tuple(DECIMALS),
    "layout": ("columns", "rows", "ucr"),
    "time_unit": tuple(SECONDS),
    "date_order": ("dmy", "mdy", "ymd"),
}
HELP = {
    "separator": "what stands between the cells of a text file",
    "decimal": "the decimal mark",
    "layout": "a signal in each column, in each row, or in each row after its label",
    "columns": "the columns to read, in order: names or numbers from 1, with commas between",
    "time_column": "the name or number of the time column, or 'none' to take the rows as evenly spaced",
    "time_unit": "the unit of a time column of plain numbers",
    "date_order": "how to read a date such as 01/02/2024",
    "first_line": "the line on which the numbers start",
    "last_line": "the line on which the numbers end",
}


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    layout: str | None = None
    columns: tuple[str, ...] | None = None
    time_column: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    first_line: int | None = None
    last_line: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise Invalid(f"{_flag(name)} is {value!r}; expected one of {', '.join(choices)}")


def from_query(query: Mapping[str, str]) -> ReadOptions:
    """Options from their text; `time-column` and `time_column` are one name."""
    values: dict[str, Any] = {}
    for key, text in query.items():
        name = key.replace("-", "_")
        if name not in HELP:
            raise Invalid(f"unknown option {key!r}; the options for reading a file are {', '.join(HELP)}")
        if name.endswith("_line"):
            if not (text.isdecimal() and len(text) < 12 and int(text) > 0):
                raise Invalid(f"{_flag(name)} is {text!r}; expected a line number, from 1")
            values[name] = int(text)
        else:
            values[name] = tuple(part.strip() for part in text.split(",")) if name == "columns" else text
    return ReadOptions(**values)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
