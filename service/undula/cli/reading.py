"""The options for reading files, as flags."""

from argparse import ArgumentParser, Namespace

from undula.readers.options import CHOICES, COUNTS, HELP, ReadOptions, from_query


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (each is worked out from the file unless given)")
    for name, text in HELP.items():
        metavar = None if name in CHOICES else "N" if name in COUNTS else name.split("_")[-1].upper()
        group.add_argument(
            "--" + name.replace("_", "-"), choices=CHOICES.get(name), metavar=metavar, help=text
        )


def from_arguments(namespace: Namespace) -> ReadOptions:
    return from_query({name: text for name in HELP if (text := getattr(namespace, name)) is not None})
