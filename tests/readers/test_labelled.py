import numpy as np
import pandas as pd
import pytest

from tables import STEPS, WAVE, table, upload, values, write
from undula.readers import Channels, ReadOptions, read_labelled

STATES = ["idle"] * 20 + [""] * 10 + ["run"] * 20 + ["idle"] * 10


def test_subfolders_are_groups(tmp_path):
    names = ["sit/anna/1.csv", "sit/ben/day 2/1.csv", "walk/1.csv", "walk/anna/1.csv"]
    read = read_labelled(write(tmp_path, dict.fromkeys(names, table("v", WAVE))), ReadOptions())
    assert [(signal.name, signal.group) for signal in read] == list(
        zip(names, ["anna", "ben", None, "anna"], strict=True)
    )
    assert read.labelled and "4 files" in read.account


@pytest.mark.parametrize("header", ["v,label", "v,Class", "v,fault_code", ""])
def test_a_column_that_gives_the_class_away_is_left_out(tmp_path, header):
    files = {f"{code}/{at}.csv": table(header, WAVE, [code] * 60) for code in (0, 1) for at in range(2)}
    read = read_labelled(write(tmp_path, files), ReadOptions())
    assert np.array_equal(values(read), [WAVE] * 4)
    assert "left out" in read.account


def test_a_dead_channel_is_kept(tmp_path):
    files = {f"{name}/0.csv": table("v,w", WAVE, [0] * 60) for name in ("a", "b")}
    assert read_labelled(write(tmp_path, files), ReadOptions())[0].channel_names == ("v", "w")


@pytest.mark.parametrize(
    ("source", "column", "labels"),
    [
        (upload(table("time,v,state", STEPS / 4, WAVE, STATES)), "State", ["idle", "run", "idle"]),
        (upload(table("t,v,Pump State", STEPS / 4, WAVE, STATES)), "pump_state", ["idle", "run", "idle"]),
        (
            upload(table("", STEPS / 4, WAVE, [{"idle": 1.0, "run": 2.0}.get(s, "") for s in STATES])),
            3,
            list("121"),
        ),
        (
            upload(table("t,v,y", STEPS / 4, WAVE, [s.replace("idle", "0") for s in STATES])),
            "y",
            ["0", "run", "0"],
        ),
        (
            pd.DataFrame({"t": STEPS / 4, "v": WAVE, "y": [s or None for s in STATES]}),
            "y",
            ["idle", "run", "idle"],
        ),
        (
            {"t": STEPS / 4, "v": WAVE, "y": [{"idle": 1, "run": 2}.get(s, np.nan) for s in STATES]},
            "y",
            list("121"),
        ),
    ],
    ids=["words", "respelled", "numbers", "both", "frame", "dict"],
)
def test_each_run_of_a_label_column_is_a_signal(source, column, labels):
    read = read_labelled(source, ReadOptions(label_column=column))
    assert [(signal.label, signal.sample_rate) for signal in read] == [(label, 4) for label in labels]
    expected = [WAVE[:20], WAVE[30:50], WAVE[50:]]
    assert [signal.values.tolist() for signal in read] == [[part.tolist()] for part in expected]


def test_a_gap_ends_a_run_and_each_file_is_a_source(tmp_path):
    text = table("time,v,state", STEPS + 100 * (STEPS >= 40), WAVE, ["run"] * 60)
    read = read_labelled(write(tmp_path, {"a.csv": text, "b.csv": text}), ReadOptions(label_column="state"))
    assert [(signal.source[-5:], signal.values.shape[1]) for signal in read] == [
        (name, length) for name in ("a.csv", "b.csv") for length in (40, 20)
    ]


@pytest.mark.parametrize(("path", "label"), [("healthy", "healthy"), ("healthy/Load0.5.csv.GZ", "Load0.5")])
def test_data_that_names_no_classes_is_one_class(tmp_path, path, label):
    read = read_labelled(write(tmp_path, {"healthy/Load0.5.csv.GZ": table("v", WAVE)}) / path, ReadOptions())
    assert ([signal.label for signal in read], read.labelled) == ([label], False)


def test_a_models_channels_are_picked_from_each_file(tmp_path):
    files = {"a/0.csv": table("y,x (mV)", -WAVE, 1000 * WAVE), "b/0.csv": table("x (V)", WAVE)}
    read = read_labelled(write(tmp_path, files), ReadOptions(), Channels(1, ["x (V)"], ["V"]))
    assert values(read) == pytest.approx(np.array([WAVE, WAVE]))
