"""A real server and the real command, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

UNDULA = [sys.executable, "-m", "undula"]


def undula(*arguments, succeeds=True, **options):
    done = subprocess.run([*UNDULA, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    assert (done.returncode == 0) == succeeds, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def modules_after(code):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.decode().split())


def request(path, body=b"", headers=b"", length=None):
    """The bytes of a POST."""
    length = len(body) if length is None else length
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s" % (
        path,
        headers,
        length,
        body,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return result


class Server:
    """`undula serve` with these options, or any `command` that takes --port and answers `probe`."""

    def __init__(self, *options, port=None, env=None, command=(*UNDULA, "serve"), probe="/healthz"):
        self.port = port or free_port()
        self.url, self.ws_url = f"http://127.0.0.1:{self.port}", f"ws://127.0.0.1:{self.port}"
        self._command = [*command, "--port", str(self.port), *map(str, options)]
        self._env, self._probe = os.environ | (env or {}), probe

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log"
            with self._log.open("wb") as log:
                self.process = subprocess.Popen(
                    self._command, stdout=log, stderr=log, env=self._env, start_new_session=True
                )
            stack.callback(self.kill)
            self.http = stack.enter_context(httpx.Client(base_url=self.url, timeout=120, trust_env=False))
            wait_until(self._answers, 120)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self._stack.close()

    def _answers(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(self._probe, timeout=5).status_code == 200

    def kill(self):
        """SIGKILL, to the workers too."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def connect(self, data=b""):
        """A bare socket, on which `data` has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    def log(self):
        return self._log.read_text()

    def send(self, path, **fields):
        """Posts as Python's json writes it, NaN and lone surrogates included."""
        return self.http.post(path, content=json.dumps(fields, default=lambda array: array.tolist()))

    def post(self, path, **fields):
        response = self.send(path, **fields)
        assert response.status_code == 200, response.text
        return response.json()
