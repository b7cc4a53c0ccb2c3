"""The processes of `undula serve`: one worker, or several under a parent."""

import gc
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from undula.api import logs
from undula.core.errors import UndulaError
from undula.serving.settings import Settings

SHUTDOWN_SECONDS = 25
SHARED = "PROMETHEUS_MULTIPROC_DIR"  # the workers' folder, which holds their spare bundles too
log = logging.getLogger("undula")


class _Parent(Multiprocess):
    def terminate_all(self) -> None:
        super().terminate_all()
        for listener in self.sockets:  # or callers would queue at it while the workers finish
            listener.close()


def run() -> None:
    """Workers are processes of their own, and read their settings from the environment."""
    settings = Settings.from_environment()
    # NumPy's share of the work is small, and its own thread pool would only spin beside onnxruntime's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # By name, so that only the workers import them: the metrics must know their folder first.
    connection: Any = "undula.api.connection:Connection"
    websocket: Any = "undula.api.socket_protocol:WebSocket"
    config = uvicorn.Config(
        f"{__name__}:worker_app",
        factory=True,
        http=connection,
        ws=websocket,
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
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=15,  # loading a large model may hold the interpreter for over the usual 5 s
    )
    if settings.workers == 1:
        uvicorn.Server(config).run()
        return
    # One listener for all. With one each, a worker that has died or hangs would lose its share of new connections.
    with (
        tempfile.TemporaryDirectory(prefix="undula-") as os.environ[SHARED],
        config.bind_socket() as listener,
    ):
        parent = _Parent(config, [listener])
        parent.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in parent.processes):
        sys.exit(STARTUP_FAILURE)


def worker_app() -> ASGIApp:
    gc.set_threshold(20_000)  # at the usual 700, each batch's requests would be walked while they wait
    from undula.api.app import create_app

    shared = Path(os.environ[SHARED]) if multiprocessing.parent_process() and SHARED in os.environ else None
    if shared:
        threading.Thread(target=_follow_parent, args=[shared], daemon=True).start()
    try:
        settings = Settings.from_environment()
        app = create_app(settings, shared and shared / "spares")
    except UndulaError as error:
        log.error("cannot start: %s", error)
        sys.exit(STARTUP_FAILURE)
    gc.freeze()  # what is loaded by now need not be walked by every later collection
    log.info("ready on http://%s:%s", settings.host, settings.port)
    return app


def _follow_parent(shared: Path) -> None:
    """A parent that is killed stops nobody, and its workers would keep the port."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(shared / "spares", ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)
