"""`undula serve`."""

import argparse
import contextlib
import os
import sys
import tempfile
from typing import get_args

from undula.cli.common import Commands, add_command
from undula.serving.settings import PREFIX, Settings

SHUTDOWN_SECONDS = 25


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
    import uvicorn
    from uvicorn.config import STARTUP_FAILURE
    from uvicorn.supervisors import Multiprocess

    from undula.api import logs
    from undula.api.protocol import Protocol

    # Workers are processes of their own, and read their settings from the environment.
    for name in Settings.model_fields:
        if (value := getattr(arguments, name)) is not None:
            os.environ[PREFIX + name.upper()] = value
    settings = Settings.from_environment()
    # NumPy's share of the work is small, and its own thread pool would only spin beside onnxruntime's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with contextlib.ExitStack() as stack:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="undula-")
            )
        config = uvicorn.Config(
            "undula.api.app:worker_app",
            factory=True,
            http=Protocol,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=logs.CONFIG,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=4096,
            ws_max_size=settings.max_message_bytes,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        if settings.workers == 1:
            uvicorn.Server(config).run()
            return
        supervisor = Multiprocess(config, [stack.enter_context(config.bind_socket())])
        supervisor.run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            sys.exit(STARTUP_FAILURE)
