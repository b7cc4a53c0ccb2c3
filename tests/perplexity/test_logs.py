import random
from datetime import datetime, timedelta

import numpy as np
import pytest

import undula
from helpers import undula as command
from undula_training.language.tokenizer import normalizer


def log(year, count):
    """Another year has other dates, hosts, ids and counts."""
    rng, time = random.Random(year), datetime(year, year % 12 + 1, 1)
    for _ in range(count):
        time += timedelta(seconds=rng.randrange(600))
        message = rng.choices(
            [
                f"INFO request {rng.randbytes(8).hex()} from 10.{year % 99}.0.{rng.randrange(255)} got status=200",
                f"INFO cache refreshed in {rng.randrange(year)} ms for all of the tenants",
                f"WARN slow query on shard-{rng.randrange(year)}, retrying once",
            ],
            [80, 15, 5],
        )[0]
        yield f"{time:%a %b %d %H:%M:%S %Y} web-{year}x{rng.randrange(9)} app[{rng.randrange(9999)}]: {message}"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    out = tmp_path_factory.mktemp("logs") / "log"
    undula.train_language(list(log(2021, 600)), out=out, lines=True, epochs=5)
    return out


@pytest.fixture(scope="module")
def model(bundle):
    return undula.load(bundle)


def test_new_times_and_ids_surprise_nothing(model):
    scores = model.perplexity_many(log(2034, 300))
    assert [score.flag for score in scores] == [None] * 300
    assert 25 < np.mean([score.percentile for score in scores]) < 75


def test_a_new_message_a_new_status_and_a_line_cut_short_are_flagged(model):
    line = next(line for line in log(2034, 50) if "status" in line)
    cuts = [line[:at] for at in range(20, len(line) - 1) if line[at] == " " or at % 7 == 0]
    odd = [line.replace("=200", "=500"), line.partition("INFO")[0] + "FATAL disk failed", *cuts]
    assert [score.flag for score in model.perplexity_many(odd)] == ["surprising"] * len(odd)


def test_a_lines_end_is_its_last_token_however_it_is_written(model):
    line = next(log(2034, 1))
    bare, ended = model.perplexity_many([line, line + "\r\n"], per_token=True)
    assert ended.log_likelihood == pytest.approx(bare.log_likelihood, abs=1e-4)
    assert [(score.tokens[-1].start, score.tokens[-1].end - len(line)) for score in (bare, ended)] == [
        (len(line), 0),
        (len(line), 2),
    ]


def test_the_command_scores_such_a_models_input_by_line(bundle):
    done = command("perplexity", "--model", bundle, input="\n".join([*log(2034, 2), "kernel panic"]))
    assert [line.split("\t")[-1] for line in done.stdout.splitlines()] == ["-", "-", "surprising"]


@pytest.mark.parametrize(
    ("line", "template"),
    [
        (
            '10.0.0.1 - - [10/Oct/2000:13:55:36 -0700] "GET /v2/a HTTP/1.1" 404 2326',
            '0 - - [0 0] "GET /0/a HTTP/0" 404 0',
        ),
        (
            "2031-01-04T10:00:00.5+01:00 \x1b[31mERROR\x1b[0m  job deadbeef took 200 ms",
            "0 ERROR job 0 took 0 ms",
        ),
        ('{"status": 503, "pod": "web-abcde-x7"}', '{"status": 503, "pod": "0"}'),
    ],
)
def test_what_a_line_is_read_as(line, template):
    assert normalizer(lines=True).normalize_str(line) == template
