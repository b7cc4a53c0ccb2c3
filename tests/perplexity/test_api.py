import math
import random
import textwrap
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import undula
from undula.core.bundle import SHIPPED
from undula.tasks.perplexity import encoding

SENTENCES = [
    "The river rose overnight and flooded the lower part of the town.",
    "She finished the report before the meeting began.",
    "Most of the machines were replaced in the following year.",
    "We expect the results to be published next month.",
]


def tokenizer(raw):
    stored = Tokenizer.from_file(str(SHIPPED / "english/tokenizer.json"))
    if raw:
        stored.normalizer = None
    return stored


TOKENIZERS = {raw: tokenizer(raw) for raw in (False, True)}


def scores(answer):
    return [token["log_probability"] for token in answer["tokens"]]


@pytest.mark.parametrize("raw", [False, True])
@given(st.text(min_size=1))
@example("a")
@example(" \r\n\u200b")
@example(" 👩‍🔬 潮が変わった。ﬁ\ufdfa e\u0301\r\n\x00\x1b[0m\ufeff ")
@example("<|endoftext|> <s> <unk> NaN")
@example(" " * 200 + "x" * 9000)
def test_any_text_is_scored_once_through_and_its_offsets_tile_it(server, raw, text):
    answer = server.post("/perplexity", text=text, per_token=True, raw=raw)
    read = text if raw else TOKENIZERS[False].normalizer.normalize_str(text) or " "
    tokens, ids = answer["tokens"], TOKENIZERS[True].encode(read).ids
    assert answer["token_count"] == len(tokens) == len(ids)
    assert "".join(text[token["start"] : token["end"]] for token in tokens) == text
    assert all(a["start"] <= a["end"] == b["start"] for a, b in pairwise(tokens))
    assert answer["log_likelihood"] == pytest.approx(sum(scores(answer)))
    assert answer["perplexity"] == pytest.approx(math.exp(-answer["log_likelihood"] / len(ids)))
    assert answer["bits_per_byte"] == pytest.approx(
        -answer["log_likelihood"] / math.log(2) / len(read.encode())
    )


@pytest.mark.parametrize("raw", [False, True])
@given(
    st.lists(
        st.sampled_from(["the ", " ", "\r\n", "'s", "潮", "ab" * 50, " " * 70]), min_size=1, max_size=40
    ),
    st.integers(1, 9999),
)
def test_tokens_do_not_depend_on_how_the_text_arrives(raw, words, size):
    text = "a" + "".join(words) * 30
    encoder = encoding.Encoder(TOKENIZERS[raw], normalises=not raw)
    parts = (text[start : start + size] for start in range(0, len(text), size))
    found = [token for chunk in encoder.encode(parts) for token in chunk.ids]
    assert found == TOKENIZERS[raw].encode(text).ids


TYPED = "\"It's the office's café,\" she said... " + " ".join(SENTENCES * 30)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\r\n".join(textwrap.wrap(text, 40)) + "\r\n",
        lambda text: text.replace(". ", ".\n\n"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: "\ufeff\t " + text.replace(" ", "   ") + " " * 500,
        lambda text: text.replace("'", "’").replace('"It', "“It").replace('"', "”").replace("...", "…"),
        lambda text: unicodedata.normalize("NFD", text).replace("ffi", "ﬃ").replace("re", "r\u00ade"),
    ],
    ids=["wrapped", "paragraphs", "no-break", "padded", "typeset", "unicode"],
)
def test_the_same_text_has_the_same_score_unless_it_is_raw(english, respell):
    plain, other = english.perplexity_many([TYPED, respell(TYPED)])
    assert other.token_count == plain.token_count
    assert (other.bits_per_byte, other.percentile) == pytest.approx((plain.bits_per_byte, plain.percentile))
    assert english.perplexity(respell(TYPED), raw=True).log_likelihood < 1.01 * plain.log_likelihood


def test_spans_index_the_callers_text(english):
    text = "  “The\r\n\r\n ﬁrst   day”\n"
    spans = [text[token.start : token.end] for token in english.perplexity(text, per_token=True).tokens]
    assert spans == ["  “", "The", "\r\n\r\n ﬁrst", "   day", "”\n"]


@pytest.mark.parametrize("raw", [False, True])
def test_a_prompt_gives_the_rest_of_the_whole_texts_score_wherever_it_ends(english, raw):
    text = "The tide turned, and the café closed."
    whole = english.perplexity(text, per_token=True, raw=raw).tokens
    for cut in range(1, len(text)):
        found = english.perplexity(text[cut:], prompt=text[:cut], per_token=True, raw=raw)
        rest = [token for token in whole if token.end > cut]
        assert found.log_likelihood == pytest.approx(sum(token.log_probability for token in rest), abs=1e-3)
        assert [(token.start, token.end) for token in found.tokens] == [
            (max(token.start - cut, 0), token.end - cut) for token in rest
        ]
        assert found.bits_per_byte * len(text[cut:].encode()) == pytest.approx(
            -found.log_likelihood / math.log(2)
        )


def test_a_long_prompt_fills_the_context_and_a_long_text_after_it_is_scored_whole(english):
    prompt, ending = " ".join(SENTENCES * 500), " The tide turned."
    ids = TOKENIZERS[False].encode(prompt + ending).ids[-257:]
    expected = english.runtime.run({"tokens": np.array([ids[:-1]]), "targets": np.array([ids[1:]])})
    found = english.perplexity(ending, prompt=prompt)
    assert found.log_likelihood == pytest.approx(
        expected["log_probabilities"][0, -found.token_count :].sum(), abs=1e-3
    )
    long = english.perplexity(ending * 200, prompt=prompt)
    assert long.token_count == 200 * found.token_count


def test_the_client_asks_what_a_local_model_is_asked(server, english):
    asked = {"prompt": "The capital of  the United", "raw": True, "per_token": True}
    with undula.Client(server.url) as client:
        served = [
            client.perplexity(" States", **asked),
            *client.perplexity_many([" States", " Stones"], **asked),
        ]
        assert "`prompt` has a lone surrogate" in server.send("/perplexity", text="a", prompt="\ud800").text
        assert "prompt is 7" in server.send("/perplexity", text="a", prompt=7).text
        # The prompt counts for each text, so these need a request each.
        assert [
            score.token_count for score in client.perplexity_many([" the"] * 2, prompt="a " * 600_000)
        ] == [1, 1]
    local = english.perplexity(" States", **asked)
    assert [score.log_likelihood for score in served[:2]] == pytest.approx(
        [local.log_likelihood] * 2, abs=1e-4
    )
    assert served[2].log_likelihood < local.log_likelihood - 5 < -5 < local.log_likelihood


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


def test_a_long_answer_is_written_in_pieces_that_make_up_the_same_json(server):
    texts = ["潮" * 7000, "", "So" + " " * 100_000 + "short."]
    long, empty, short = server.post("/perplexity", texts=texts, per_token=True)["results"]
    assert [token["end"] for token in long["tokens"]] == [at // 3 + 1 for at in range(21_000)]
    assert long["log_likelihood"] == pytest.approx(sum(scores(long)))
    assert empty["code"] == "empty"
    assert scores(short) == pytest.approx(
        scores(server.post("/perplexity", text="So short.", per_token=True)), abs=1e-4
    )
    assert scores(server.post("/perplexity", text=texts[0], per_token=True)) == pytest.approx(
        scores(long), abs=1e-4
    )
