import json
import random
import shutil

import pytest

import undula
from undula.core.bundle import SHIPPED

PROSE = [
    "The tide turned before dawn.",
    "Thank you very much.",
    "The ferry left an hour late, and nobody on the quay seemed to mind.",
    "Officials said on Tuesday that the bridge would stay closed until engineers had checked every cable.",
    "“I don’t think we ever really expected it to work,” she told me, laughing. “But here we are, ten years on.”",
    "Stir the flour into the butter, add the milk a little at a time, and let the sauce thicken over a low heat.",
    "Researchers in Nairobi and São Paulo found that people who walk to work tend to sleep better than those who "
    "drive. The study followed 4,200 adults for three years. Its authors warn that the effect is small, and that "
    "they cannot yet say which is the cause.",
]
SURPRISING = [
    "xkq zvw jjq pfft",
    "xkq zvw jjq pfft" + " " * 200,
    "mortgage, holiday, insurance, fitness, wedding, camera, lawyer, garden, furniture, jewellery, software, diet",
    "cheap flights hotel deals car rental travel insurance city breaks beach resorts package tours cruise offers",
    "Home\nAbout Us\nServices\nNews\nCareers\nContact\nPrivacy Policy\nSign In",
    '<div class="nav"><a href="/index.html">Home</a><img src="logo.png" width="120"></div>',
    "Tbe cornmittee rnet on Monclay to cliscuss tbe bnclget, ancl agreecl tbat tbe repa1rs coulcl not wa1t.",
    random.Random(0).randbytes(16).hex(),
    "Der Ausschuss traf sich am Montag, um über den Haushalt zu sprechen.",
    "El comité se reunió el lunes para hablar del presupuesto de la ciudad.",
    "Комитет собрался в понедельник, чтобы обсудить бюджет.",
]
REPETITIVE = [
    "Click here to read more. " * 10,
    "-" * 200,
    "the " * 12,
    "\n".join(
        f"Order {1000 + 37 * n} was shipped to {city} today."
        for n, city in enumerate(["Rome", "Oslo", "Lima"])
    ),
    " ".join(PROSE) * 3,
]


@pytest.mark.parametrize(
    ("texts", "flag"), [(PROSE, None), (SURPRISING, "surprising"), (REPETITIVE, "repetitive")]
)
def test_prose_is_kept_and_junk_is_flagged(server, texts, flag):
    results = server.post("/perplexity", texts=texts)["results"]
    assert {text: result["flag"] for text, result in zip(texts, results, strict=True)} == dict.fromkeys(
        texts, flag
    )


def test_the_percentile_is_among_texts_of_like_length(english):
    reference = english.details.reference
    for length, quantiles in zip(reference.lengths, reference.quantiles, strict=True):
        found = [english.judge(length, {"bits_per_byte": quantiles[at]})[0] for at in (4, 24, 44)]
        assert found == pytest.approx([9, 49, 89], abs=2)
    short, long = (english.judge(length, {"bits_per_byte": 2.2})[0] for length in (20, 10**6))
    assert short < 80 < 95 < long


def test_a_model_that_stores_no_scores_flags_only_repetition(tmp_path):
    folder = shutil.copytree(SHIPPED / "english", tmp_path / "bare")
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["details"]["reference"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    scores = undula.load(folder).perplexity_many([SURPRISING[0], REPETITIVE[0]])
    assert [(score.percentile, score.flag) for score in scores] == [(None, None), (None, "repetitive")]


def test_flags_are_counted_in_the_metrics(server):
    def count():
        return server.metric("undula_text_flags_total", model="english", flag="surprising") or 0

    before = count()
    server.post("/perplexity", texts=SURPRISING[:3] + PROSE)
    assert count() == before + 3
