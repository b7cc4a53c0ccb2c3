"""`undula classify` and `undula train classifier`."""

from undula.cli.common import Commands


def add_commands(commands: Commands, trainers: Commands) -> None:
    pass
