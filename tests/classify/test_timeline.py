import json
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import machines
from helpers import undula
from machines import RATE, WINDOW
from undula import Client
from undula.core.errors import UndulaError
from undula.tasks.classify.blocks import Framing, Verdicts
from undula.tasks.classify.timeline import Timeline

STORY = [("healthy", 10.4), ("inner", 8), ("cage", 8), ("outer", 9.3)]


def told(segments):
    return [segment.label for segment in segments]


def timeline(labels, hop=10, novelty=None):
    """Of windows of 10 samples, with a letter for each label and `-` for none."""
    line = Timeline(Framing(10, hop), 1.0)
    line.cut(np.zeros((1, 10 + hop * (len(labels) - 1))))
    novelty = novelty or [2.0 if label == "-" else 0.5 for label in labels]
    line.take(
        Verdicts(np.ones((len(labels), 1)), [None if label == "-" else label for label in labels], novelty)
    )
    return line.verdict()


@pytest.mark.parametrize(
    ("labels", "segments"),
    [
        ("a", [(0, 10, "a")]),
        ("ab", [(0, 20, None)]),
        ("-aaaa", [(0, 50, "a")]),
        ("aaabbaaa-a", [(0, 100, "a")]),
        ("aaa-bbb", [(0, 30, "a"), (30, 70, "b")]),
        ("aaab--b---", [(0, 30, "a"), (30, 100, None)]),
        ("aaabbabbabb", [(0, 30, "a"), (30, 110, "b")]),
    ],
)
def test_a_label_changes_only_when_the_change_has_lasted(labels, segments):
    assert [(s.start, s.end, s.label) for s in timeline(labels).segments] == segments


def test_one_knock_is_no_change_however_the_windows_overlap():
    assert timeline("a" * 20 + "-" * 10 + "a" * 20, hop=2).labels == ["a"]
    assert told(timeline("a" * 20 + "-" * 20, hop=2).segments) == ["a", None]


def test_a_state_at_the_novelty_limit_does_not_flicker():
    novelty = np.random.default_rng(0).uniform(0.96, 1.04, 2000)
    labels = "".join("a" if each < 1 else "-" for each in novelty)
    assert len(timeline(labels, novelty=novelty.tolist()).segments) == 1


@given(st.text("ab-", min_size=1, max_size=60), st.integers(1, 10))
def test_segments_tile_the_input_and_neighbours_differ(labels, hop):
    verdict = timeline(labels, hop)
    segments = verdict.segments
    assert [s.start for s in segments] == [0, *(s.end for s in segments[:-1])]
    assert segments[-1].end == 10 + hop * (len(labels) - 1) and all(s.start < s.end for s in segments)
    assert all(one.label != other.label for one, other in pairwise(segments))
    assert all(s.novelty < 1 for s in segments if s.label)
    assert verdict.labels == [segments[0].label if len(segments) == 1 else None]


@pytest.mark.parametrize("rate", [RATE, 20_000])
def test_a_long_recording_gets_a_timeline_in_the_callers_samples(machine, watching, rate):
    x, window = machines.run(np.random.default_rng(1), *STORY, rate=rate), WINDOW * rate / RATE
    answer = machine.classify(x, sample_rate=rate)
    assert (answer.label, told(answer.segments)) == (None, ["healthy", "inner", None, "outer"])
    ends = np.cumsum([windows for _, windows in STORY]) * window
    assert [segment.end for segment in answer.segments] == pytest.approx(ends, abs=window)
    assert answer.segments[-1].end == x.shape[1] and answer.novelty == answer.segments[2].novelty > 1
    served = watching.post("/classify", waveform=x, sample_rate=rate)
    assert served == answer.model_dump()


def test_what_it_never_saw_gets_no_label_unless_the_limit_is_moved(machine, watching):
    rng = np.random.default_rng(2)
    healthy, cage = (machines.run(rng, (state, 4)) for state in ("healthy", "cage"))
    strange = [cage, 100 * healthy, healthy / 100, 1e30 * healthy, 0 * healthy, 0 * healthy + 3, healthy + 50]
    with Client(watching.url) as client:
        usual, *answers = client.classify_many([healthy, *strange])
        assert usual.label == "healthy" and usual.novelty < 1
        assert all(answer.label is None and 1 <= answer.novelty < np.inf for answer in answers)
        assert all(sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-4) for answer in answers)
        assert client.classify(cage, novelty_limit=100).label in machine.labels
        assert client.classify(healthy, novelty_limit=0.05).label is None
    assert "novelty_limit" in watching.send("/classify", waveform=healthy, novelty_limit=0).json()["error"]


def test_a_bad_recording_fails_alone(machine):
    x = machines.run(np.random.default_rng(3), ("inner", 3))
    first, short, last = machine.classify_many([x, x[:, :500], np.tile(x, 40)])
    assert first.label == last.label == "inner"
    assert isinstance(short, UndulaError) and "at least a window, which is 512" in str(short)


def test_the_inference_protocol_gives_a_recordings_label_and_novelty(machine, watching):
    x = np.stack([machines.run(np.random.default_rng(4), (state, 4)) for state in ("outer", "cage")])
    tensor = {"name": "waveforms", "datatype": "FP64", "shape": x.shape, "data": x.ravel()}
    outputs = watching.post("/v2/models/machine/infer", inputs=[tensor])["outputs"]
    data = {output["name"]: output["data"] for output in outputs}
    assert data["label"] == ["outer", ""]
    assert data["novelty"] == pytest.approx([answer.novelty for answer in machine.classify_many(x)], rel=1e-4)


def test_channels_match_by_name_and_units_convert(machine, watching, tmp_path):
    import pandas as pd

    x = machines.run(np.random.default_rng(5), ("inner", 4))
    expected, frame = machine.classify(x), pd.DataFrame({"Fan": x[1], "note": "x", "Drive": x[0]})
    path = machines.save(tmp_path / "swapped.csv", 1000 * x[::-1], ["fan", "drive"], "mV")
    with Client(watching.url) as client:
        for model in (machine, client):
            (answer,) = model.classify_file(path)
            assert answer.label == "inner" and answer.novelty == pytest.approx(expected.novelty, abs=1e-3)
            assert "8000 Hz" in answer.read.replace(",", "") or "8 kHz" in answer.read
            assert model.classify(frame) == model.classify_many([frame])[0] == expected
            with pytest.raises(UndulaError, match="expected drive"):
                model.classify(frame.rename(columns={"Fan": "pump"}))
            with pytest.raises(UndulaError, match="cannot be converted"):
                model.classify_file(machines.save(tmp_path / "amps.csv", x, unit="A"))


def test_a_file_of_any_length_is_read_in_the_same_memory(machine, tmp_path):
    rng, peaks = np.random.default_rng(6), []
    healthy, inner = (machines.run(rng, (state, 500)).T.astype("f") for state in ("healthy", "inner"))
    for repeats in (8, 24):
        soundfile.write(tmp_path / "day.wav", np.vstack([*[healthy] * repeats, inner]), RATE, "FLOAT")
        tracemalloc.start()
        (answer,) = machine.classify_file(tmp_path / "day.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        found = [(segment.end // WINDOW, segment.label) for segment in answer.segments]
        assert found == [(500 * repeats, "healthy"), (500 * repeats + 500, "inner")]
    assert answer.samples > machine.limits.max_samples and peaks[1] < 1.2 * peaks[0]


def test_the_command_takes_folders_and_a_rate_and_draws(plant, tmp_path):
    rng, model = np.random.default_rng(7), ["--model", plant / "models/machine"]
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", machines.run(rng, ("healthy", 8), ("cage", 8), rate=16_000).T)
    np.save(tmp_path / "in/c.npy", machines.run(rng, ("outer", 8), rate=16_000).T)
    options = [*model, "--sample-rate", 16_000, "--plot", tmp_path / "timeline.svg"]
    results = json.loads(undula("classify", tmp_path / "in", *options, "--json").stdout)["results"]
    assert [(result["file"][-5:], result["label"]) for result in results] == [
        ("a.npy", None),
        ("c.npy", "outer"),
    ]
    assert all(text in (tmp_path / "timeline.svg").read_text() for text in ("outer", "(no label)", "Seconds"))

    (tmp_path / "in/b.csv").write_text("no numbers\n")
    done = undula("classify", tmp_path / "in", *model, "--sample-rate", 16_000, succeeds=False)
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert [row[1] for row in rows] == ["healthy", "(no label)", "error", "outer"]
    assert rows[1][2] == "samples 8192 to 16384 (0.512 to 1.024 s)" and "1 of the 3 files" in done.stderr


def test_evaluate_counts_right_wrong_and_null_as_served(plant, tmp_path):
    rng = np.random.default_rng(8)
    machines.save(tmp_path / "in/inner/0.csv", machines.run(rng, ("inner", 6), ("cage", 3), ("outer", 1)))
    machines.save(tmp_path / "in/ball/0.csv", machines.run(rng, ("ball", 8), ("healthy", 2)))
    command = ["evaluate", plant / "models/machine", tmp_path / "in"]
    scores = json.loads(undula(*command, "--json", "--plot", tmp_path / "matrix.png").stdout)
    assert [scores[key] for key in ("samples", "right", "wrong", "null")] == [20, 0.7, 0.15, 0.15]
    assert scores["served"][1::2] == [[0, 6, 1, 3], [2, 0, 0, 8]]
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")
    assert undula(*command).stdout.split()[-5:] == ["20", "70.0%", "15.0%", "15.0%", "all"]
