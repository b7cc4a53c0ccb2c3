import contextlib
import contextvars
import io

import numpy as np
import pytest

import machines
import undula
from helpers import Server
from undula.cli import main


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """`machine`, trained by the command from one recording of each of three states, with no options."""
    plant, rng = tmp_path_factory.mktemp("plant"), np.random.default_rng(0)
    for state in ("healthy", "inner", "outer"):
        machines.save(plant / "train" / state / "0.csv", machines.run(rng, (state, 24)))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        train = ["train", "classifier", plant / "train", "--out", plant / "models/machine"]
        contextvars.copy_context().run(main, list(map(str, train)))
    (plant / "printed.txt").write_text(printed.getvalue())
    return plant


@pytest.fixture(scope="session")
def machine(plant):
    return undula.load(plant / "models/machine")


@pytest.fixture(scope="session")
def watching(plant):
    with Server("--models", plant / "models", "--max-message-bytes", 100_000) as server:
        yield server
