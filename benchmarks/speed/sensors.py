"""One worker under sensors that send in real time, at 12 kHz; and a long file through the command.

python -m benchmarks.speed.sensors data/waveforms bundles/bearings [SENSORS,PIECE ...]

It trains the bundle on the bearings' loads 0 to 2 if it is not there. The sensors replay load 3, as float32 frames.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import uvloop
from websockets.asyncio.client import connect

import undula
from benchmarks.harness import processes, table
from tests.helpers import Server

RATE, SECONDS = 12_000, 8
WITH_PEAK = "from undula.cli import main; main(); print(open('/proc/self/status').read())"
FAULTS = ("ball", "inner", "outer")


def recording(data, fault, load):
    return soundfile.read(data / f"bearings/007/{fault}/load{load}.wav", dtype="float32")[0]


async def sensor(socket, samples, piece, start, delays):
    """Sends on the clock, whether or not replies have come. Returns the windows' labels."""
    count, labels = SECONDS * RATE // piece, []

    async def send():
        for at in range(count):
            await asyncio.sleep(start + at * piece / RATE - time.perf_counter())
            await socket.send(samples[at * piece :][:piece].tobytes())

    sending = asyncio.create_task(send())
    for at in range(count):
        labels += [window["label"] for window in json.loads(await socket.recv())["windows"]]
        delays.append(time.perf_counter() - start - at * piece / RATE)
    await sending
    return labels


async def fleet(server, model, signals, sensors, piece):
    url, delays = f"{server.ws_url}/classify?model={model}", []
    sockets = [await connect(url, compression=None, proxy=None) for _ in range(sensors)]
    for socket in sockets:
        await socket.recv()

    def busy():
        return sum(sum(process.cpu_times()[:2]) for process in processes(server))

    before, start = busy(), time.perf_counter() + 0.1
    found = await asyncio.gather(
        *(
            sensor(s, signals[at % 3], piece, start + at / sensors * piece / RATE, delays)
            for at, s in enumerate(sockets)
        )
    )
    share = (busy() - before) / SECONDS
    await asyncio.gather(*(socket.close() for socket in sockets))
    right = np.mean([label == FAULTS[at % 3] for at, labels in enumerate(found) for label in labels])
    waits = (f"{1000 * delay:.1f}" for delay in np.percentile(delays, [50, 99]))
    return sensors, piece, *waits, f"{share:.0%}", f"{right:.1%}"


def long_file(bundle, samples, minutes):
    with tempfile.TemporaryDirectory() as folder:
        with soundfile.SoundFile(path := Path(folder, "long.wav"), "w", RATE, 1, "FLOAT") as file:
            for _ in range(minutes * 60 * RATE // len(samples)):
                file.write(samples)
        started = time.perf_counter()
        command = [sys.executable, "-c", WITH_PEAK, "classify", path, "--model", bundle]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        kilobytes = int(status.partition("VmHWM:")[2].split()[0])
        return minutes, f"{time.perf_counter() - started:.1f}", round(kilobytes * 1024 / 1e6)


if __name__ == "__main__":
    data, bundle = map(Path, sys.argv[1:3])
    if not bundle.exists():
        waves = [recording(data, fault, load) for fault in FAULTS for load in range(3)]
        undula.train_classifier(waves, np.repeat(FAULTS, 3), out=bundle, sample_rate=RATE, window=2048)
    signals = [np.tile(recording(data, fault, 3), 2) for fault in FAULTS]
    loads = [tuple(map(int, pair.split(","))) for pair in sys.argv[3:] or ["200,2048", "200,480", "500,2048"]]
    with Server("--models", bundle.parent) as server:
        rows = (uvloop.run(fleet(server, bundle.name, signals, *pair)) for pair in loads)
        table(
            ["Sensors", "Samples a frame", "Reply, median ms", "p99", "Worker's CPU", "Windows right"], rows
        )
    table(
        ["Minutes in the file", "Seconds", "Peak MB"],
        (long_file(bundle, signals[0], minutes) for minutes in (10, 60)),
    )
