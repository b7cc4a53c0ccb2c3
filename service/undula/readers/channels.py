"""Match a file's channels to a model's, by name, and convert their units."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers.table import Floats, Signal, listed
from undula.readers.units import converted, split_unit
from undula.readers.words import words


@dataclass(frozen=True)
class Channels:
    """What a model takes. `names` and `units` are empty where its training data gave none."""

    count: int
    names: Sequence[str] = ()
    units: Sequence[str] = ()


def conform(signal: Signal, channels: Channels, *, ordered: bool = False) -> Signal:
    """The signal with these channels, in their order and units. A lone channel needs no matching name."""
    count = len(signal.values)
    names, units = signal.channel_names or ("",) * count, signal.units or ("",) * count
    places = match(names, channels, ordered=ordered or count == 1)
    wanted = channels.units or ("",) * len(places)
    values = signal.values
    if places != list(range(count)) or any(
        units[at] != unit for at, unit in zip(places, wanted, strict=True)
    ):
        pairs = zip(places, wanted, strict=True)
        values = np.stack(
            [convert(values[at], names[at] or signal.name, units[at], unit) for at, unit in pairs]
        )
    return replace(signal, values=values, channel_names=tuple(channels.names), units=tuple(channels.units))


def match(names: Sequence[str], channels: Channels, *, ordered: bool = False) -> list[int]:
    """Each channel's place among `names`. Position counts where names are lacking, or were `ordered`."""
    found = find(names, channels.names) if any(names) and channels.names else [None] * channels.count
    if None not in found and len(set(found)) == len(found):
        return [place for place in found if place is not None]
    if any(names) and channels.names and not (ordered and len(names) == channels.count):
        missing = [name for name, place in zip(channels.names, found, strict=True) if place is None]
        raise Invalid(
            f"no column is named {listed(missing or channels.names)}; expected {listed(channels.names)}, and the "
            f"file has numbers in {listed(names)}; rename them, or give them in that order with {option('columns')}"
        )
    if len(names) != channels.count:
        expected, held = (f" ({listed(given)})" if any(given) else "" for given in (channels.names, names))
        raise Invalid(
            f"expected {channels.count} channels{expected}, and the file has {len(names)}{held}; "
            f"choose them with {option('columns')}"
        )
    if len(set(found) - {None}) + found.count(None) < len(found):
        return list(range(len(names)))
    spare = iter(sorted(set(range(len(names))) - set(found)))
    return [next(spare) if place is None else place for place in found]


def find(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """By the exact name, else in any case, else by its words without the unit."""
    found: list[int | None] = [None] * len(wanted)
    for key in (str, str.casefold, lambda name: words(split_unit(name)[0]).replace(" ", "")):
        if None not in found:
            break
        places = defaultdict(list)
        for place in set(range(len(names))) - set(found):
            places[key(names[place])].append(place)
        for at, name in enumerate(wanted):
            if found[at] is None and key(name) and len(alike := places[key(name)]) == 1:
                found[at] = alike[0]
    return found


def place_of(names: Sequence[str], wanted: str) -> int | None:
    """Of what an option names, or numbers from 1."""
    if wanted.isdecimal() and wanted not in names:
        return int(wanted) - 1 if len(wanted) < 9 and 0 < int(wanted) <= len(names) else None
    return find(names, [wanted])[0]


def convert(values: Floats, name: str, unit: str, wanted: str) -> Floats:
    if (result := converted(values, unit, wanted)) is None:
        raise Invalid(
            f"{name[:60]} is in {unit}, which cannot be converted to {wanted}, as expected; "
            f"choose other columns with {option('columns')}",
            "units",
        )
    return result
