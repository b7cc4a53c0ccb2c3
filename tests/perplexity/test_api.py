import math
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from undula.core.bundle import SHIPPED
from undula.tasks.perplexity.chunks import chunks

SENTENCES = [
    "The river rose overnight and flooded the lower part of the town.",
    "She finished the report before the meeting began.",
    "Most of the machines were replaced in the following year.",
    "We expect the results to be published next month.",
]


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(SHIPPED / "english/tokenizer.json"))


def scores(answer):
    return [token["log_probability"] for token in answer["tokens"]]


@given(st.text(min_size=1))
@example("a")
@example("👩‍🔬 潮が変わった。\r\n\x00\x1b[0m\ufeff")
@example("<|endoftext|> <s> <unk> NaN")
@example(" " * 200 + "x" * 9000)
def test_any_text_is_scored_once_through_and_its_offsets_tile_it(server, tokenizer, text):
    answer = server.post("/perplexity", text=text, per_token=True)
    tokens, ids = answer["tokens"], tokenizer.encode(text).ids
    assert tokenizer.decode(ids) == text
    assert answer["token_count"] == len(tokens) == len(ids)
    assert "".join(text[token["start"] : token["end"]] for token in tokens) == text
    assert all(a["end"] == b["start"] for a, b in pairwise(tokens))
    assert answer["log_likelihood"] == pytest.approx(sum(scores(answer)))
    assert answer["perplexity"] == pytest.approx(math.exp(-answer["log_likelihood"] / len(ids)))
    assert answer["bits_per_byte"] == pytest.approx(
        -answer["log_likelihood"] / math.log(2) / len(text.encode())
    )


@given(
    st.lists(st.sampled_from(["the ", " ", "\n", "'s", "潮", "ab" * 50, " " * 70]), max_size=400),
    st.integers(1, 999),
)
def test_tokens_do_not_depend_on_how_the_text_arrives(tokenizer, words, size):
    text = "".join(words)
    parts = (text[start : start + size] for start in range(0, len(text), size))
    assert [token for chunk in chunks(parts) for token in tokenizer.encode(chunk).ids] == tokenizer.encode(
        text
    ).ids


def test_a_text_scores_the_same_alone_in_a_list_and_under_load(server):
    rng, words = random.Random(0), " ".join(SENTENCES).split()
    texts = [" ".join(rng.choices(words, k=rng.choice([1, 5, 6, 7, 8, 30, 400]))) for _ in range(40)]

    def ask(text):
        return server.post("/perplexity", text=text, per_token=True)

    alone = list(map(ask, texts))
    with ThreadPoolExecutor(16) as pool:
        crowded = list(pool.map(ask, texts))
    for others in (crowded, server.post("/perplexity", texts=texts, per_token=True)["results"]):
        for one, other in zip(alone, others, strict=True):
            assert scores(other) == pytest.approx(scores(one), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("", 422, "is empty"),
        ("word " * 900 + "\ud800", 422, "lone surrogate, U+D800 at character 4500"),
        (7, 422, "is 7; expected a string"),
        (math.nan, 422, "is NaN; expected a string"),
        ("é" * 2**20 + "!", 413, "has 2,097,153 bytes; the limit is 2,097,152"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_bad_text_is_named_and_fails_alone(server, text, status, cause):
    response = server.send("/perplexity", text=text)
    assert response.status_code == status
    assert cause in response.json()["error"]
    good = 'It said "NaN", twice: NaN, \\ud800.'
    before, bad, after = server.post("/perplexity", texts=[good, text, good])["results"]
    assert bad["error"].startswith("texts[1] ") and cause in bad["error"]
    expected = server.post("/perplexity", text=good)["log_likelihood"]
    assert [before["log_likelihood"], after["log_likelihood"]] == pytest.approx([expected] * 2, abs=1e-3)


@pytest.mark.parametrize("sentence", SENTENCES)
def test_english_beats_its_words_shuffled_which_beat_random_characters(server, sentence):
    rng, words = random.Random(1), sentence.split()
    texts = [sentence, " ".join(rng.sample(words, len(words))), "".join(rng.sample(sentence, len(sentence)))]
    bits = [result["bits_per_byte"] for result in server.post("/perplexity", texts=texts)["results"]]
    assert bits == sorted(bits)
