"""`undula serve`."""

import argparse
import os
from typing import get_args

from undula.cli.common import Commands, add_command
from undula.serving.settings import PREFIX, Settings


def add_commands(commands: Commands) -> None:
    command = add_command(commands, "serve", "serve bundles over HTTP and WebSocket", serve)
    command.epilog = (
        f"Each option is also a variable, such as {PREFIX}PORT. Set the key that way, to keep it out of `ps`."
    )
    for name, setting in Settings.model_fields.items():
        option, meaning = "--" + name.replace("_", "-"), setting.description
        if setting.annotation is bool:
            command.add_argument(option, action="store_const", const="true", help=meaning)
        else:
            default = f" (default: {setting.default})" if setting.default else ""
            metavar = None if isinstance(setting.default, str) else "N"
            choices = get_args(setting.annotation) or None
            command.add_argument(option, metavar=metavar, choices=choices, help=f"{meaning}{default}")


def serve(arguments: argparse.Namespace) -> None:
    from undula.api import server

    for name in Settings.model_fields:
        if (value := getattr(arguments, name)) is not None:
            os.environ[PREFIX + name.upper()] = value
    server.run()
