import gzip
import json
import subprocess
import threading
import time
from itertools import count, islice
from pathlib import Path

import pytest

from helpers import UNDULA, undula
from undula.tasks.perplexity.stream import in_order

LINES = ["The tide turned.", "", "Then it \u2028 turned again."]
GOOD, JUNK, SPAM = (
    "The ferry left an hour late, and nobody seemed to mind.",
    "xkq zvw jjq pfft",
    "Click here. " * 9,
)
STORED = Path(__file__).parents[1] / "released/format1/language"


def outputs(*arguments, **options):
    return [json.loads(line) for line in undula("perplexity", *arguments, **options).stdout.split("\n")[:-1]]


def as_bytes(*arguments):
    done = subprocess.run([*UNDULA, "perplexity", *map(str, arguments)], capture_output=True, check=True)
    return done.stdout, done.stderr.decode()


def test_a_whole_file_scores_as_it_does_over_http_and_in_evaluate_whatever_its_line_ends(server, tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress("\r\n".join(LINES * 200).encode("utf-8-sig")))
    expected = server.post("/perplexity", text="\n".join(LINES * 200))
    assert outputs(tmp_path / "text.gz", "--json") == [pytest.approx(expected)]
    scores = json.loads(undula("evaluate", "english", tmp_path / "text.gz", "--json").stdout)
    assert scores["bits_per_byte"] == pytest.approx(expected["bits_per_byte"])


def test_each_line_of_standard_input_gets_one_output(server):
    options = ["--lines", "--json", "--raw", "--prompt", "So. "]
    first, empty, last = outputs(*options, input="\r\n".join(LINES))
    assert (empty["error"], empty["code"]) == ("line 2 is empty; expected at least one character", "empty")
    assert [first, last] == [
        pytest.approx(server.post("/perplexity", text=text, raw=True, prompt="So. "), abs=1e-2)
        for text in LINES[::2]
    ]


def test_records_come_back_as_written_and_a_bad_one_fails_alone(server, tmp_path):
    records = [
        b'{"id": 1.10, "body": "The tide turned."}',
        b'{"id": 2}',
        b"not JSON",
        b"{}",
        b'{"body": "\\ud800"}',
        b'{"body": "caf\xe9"}',
        b'{"body": "The tide turned."}',
    ]
    (tmp_path / "dirty").write_bytes(b"\n".join(records))
    done = undula("perplexity", tmp_path / "dirty", "--field", "body")
    assert done.stdout.startswith('{"id": 1.10, "body": "The tide turned.", "undula": {')
    first, *bad, last = map(json.loads, done.stdout.splitlines())
    assert [first["undula"], last["undula"]] == [
        pytest.approx(server.post("/perplexity", text=LINES[0]), abs=1e-2)
    ] * 2
    assert [record["undula"]["error"][:6] for record in bad] == [f"line {number}" for number in range(2, 7)]
    assert bad[1]["input"] == "not JSON" and "--encoding" in bad[4]["undula"]["error"]
    assert (
        "no field 'title'"
        in undula("perplexity", tmp_path / "dirty", "--field", "title", succeeds=False).stderr
    )


def test_a_second_score_joins_the_first_and_replaces_only_a_score():
    once = undula("perplexity", input=json.dumps({"text": GOOD})).stdout
    twice = undula("perplexity", "--model", STORED, input=once).stdout
    assert [(key, value[0][1]) for key, value in json.loads(twice, object_pairs_hook=list)[1:]] == [
        ("undula", "english"),
        ("undula_language", "language"),
    ]
    again = undula("perplexity", "--into", "undula_language", input=twice).stdout
    assert again.count("bits_per_byte") == again.count('"english"') == 2
    assert (
        "has data of its own in 'text'"
        in undula("perplexity", "--into", "text", input=once, succeeds=False).stderr
    )


def test_keep_writes_good_lines_as_they_came_and_the_rest_to_rejects(tmp_path):
    good = [f"The ferry  left {n} hours late, and nobody seemed to mind.\r\n".encode() for n in range(2, 402)]
    bad = [f"{JUNK}\n".encode(), f"{SPAM}\n".encode(), b"caf\xe9\n", b"\n"]
    (tmp_path / "in").write_bytes(b"".join(good[:200] + bad + good[200:]))
    kept, summary = as_bytes(tmp_path / "in", "--keep", "--rejects", tmp_path / "out.gz")
    assert kept == b"".join(good)
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"".join(bad)
    assert "404 texts: 400 kept, 1 surprising, 1 repetitive, 1 empty, 1 could not be scored" in summary


def test_a_folder_of_tables_is_filtered_under_one_header(tmp_path):
    (tmp_path / "in/later").mkdir(parents=True)
    (tmp_path / "in/README.md").write_text("About this data.")
    (tmp_path / "in/a.csv").write_text(f'id,text\n1,"{GOOD}"\n2,{JUNK}')
    (tmp_path / "in/later/b.csv.gz").write_bytes(gzip.compress(f'id,text\n3,{SPAM}\n4,"{GOOD}"'.encode()))
    kept, _ = as_bytes(tmp_path / "in", "--keep", "--rejects", tmp_path / "rest.csv")
    assert kept.decode() == f'id,text\n1,"{GOOD}"\n4,"{GOOD}"\n'
    assert (tmp_path / "rest.csv").read_text() == f"id,text\n2,{JUNK}\n3,{SPAM}\n"


def test_a_damaged_file_fails_the_run_but_not_the_other_files(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(GOOD.encode())[:15])
    (tmp_path / "b.txt").write_text(GOOD)
    done = undula("perplexity", tmp_path, succeeds=False)
    assert done.stdout.endswith(f"\t-\t{tmp_path / 'b.txt'}\n")
    assert "a.gz: the gzip data is damaged" in done.stderr


def test_keep_refuses_to_write_over_its_input_or_to_judge_with_no_scores(tmp_path):
    (path := tmp_path / "in").write_text(GOOD)
    assert (
        "both read and written"
        in undula("perplexity", path, "--keep", "--rejects", path, succeeds=False).stderr
    )
    assert path.read_text() == GOOD
    assert (
        "stores no held-out scores"
        in undula("perplexity", path, "--keep", "--model", STORED, succeeds=False).stderr
    )


def test_a_live_pipe_gets_each_score_at_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*UNDULA, "perplexity", "--lines"], text=True, **pipes) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        flags = []
        for line in (GOOD, JUNK):
            print(line, file=process.stdin, flush=True)
            flags.append(process.stdout.readline().split("\t")[-1])
        watchdog.cancel()
    assert flags == ["-\n", "surprising\n"]


def test_an_endless_stream_is_worked_on_in_order_on_every_thread_and_only_a_little_ahead():
    source, everyone = count(), threading.Barrier(3, timeout=60)

    def work(batch):
        if batch[0] < 24:
            everyone.wait()
        time.sleep(0.002 * (-batch[0] % 7))
        return [-number for number in batch]

    batches = in_order(source, lambda _: 1 / 8, work, 3)
    assert list(islice((pair for batch in batches for pair in batch), 200)) == [(n, -n) for n in range(200)]
    assert next(source) < 300


def test_evaluate_refuses_another_tasks_option_that_it_would_ignore():
    done = undula("evaluate", "english", "-", "--plot", "scores.png", input="Words.", succeeds=False)
    assert "--plot is for classify, and 'english' is for perplexity" in done.stderr
