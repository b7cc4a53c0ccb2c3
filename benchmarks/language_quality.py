"""The shipped language model beside a KenLM 5-gram, on shuffled sentences, and on BLiMP.

python benchmarks/language_quality.py data/english data/text/blimp KENLM_BIN [--model BUNDLE]

corpus.py makes the first folder. The second holds BLiMP's files, as *.jsonl.gz.
"""

import argparse
import asyncio
import gzip
import json
import math
import random
import re
import string
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import table

from undula.cli.common import load_model
from undula.tasks.perplexity.model import Scorer, Text
from undula_training.language.evaluate import measure


def likelihoods(model, texts):
    async def score():
        return [result["log_likelihood"] async for result in model.score(Text("", [text]) for text in texts)]

    return np.array(asyncio.run(score()))


def kenlm(model, train, test, binaries):
    """Total nats, and tokens a second. Its end of sentence stands for the line end that our model scores."""

    def tokens(text):
        lines = model.tokenizer.encode_batch_fast(text.removesuffix("\n").split("\n"))
        return "".join(" ".join(map(str, line.ids)) + "\n" for line in lines)

    def run(*command, text):
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True)

    with tempfile.TemporaryDirectory() as folder:
        arpa, scored = f"{folder}/5.arpa", tokens(test)
        run(
            binaries / "lmplz",
            "-o",
            "5",
            "-S",
            "1G",
            "-T",
            folder,
            "--discount_fallback",
            "--arpa",
            arpa,
            text=tokens(train),
        )
        once, eleven = (run(binaries / "query", "-v", "summary", arpa, text=scored * n) for n in (1, 11))
    perplexity, count = (
        float(re.search(rf"{name}:\s(\S+)", once.stdout)[1]) for name in ("including OOVs", "Tokens")
    )
    first, second = (float(re.search(r"CPU:(\S+)", done.stderr)[1]) for done in (once, eleven))
    return count * math.log(perplexity), 10 * count / (second - first)


def beside_kenlm(model, corpus, binaries):
    train, test = (
        "".join((corpus / f"{name}.txt").read_text(encoding="utf-8") for name in names)
        for names in (["wikitext", "addresses"], ["test"])
    )
    ours, (theirs, speed) = measure(model, test), kenlm(model, train, test, binaries)
    by_line = -likelihoods(model, test.splitlines(keepends=True)).sum()
    for name, nats in [
        ("Undula", -ours["log_likelihood"]),
        ("Undula, each line alone", by_line),
        ("KenLM", theirs),
    ]:
        ratio = math.exp((nats - theirs) / ours["words"])
        bits = nats / math.log(2) / len(test.encode())
        yield name, f"{math.exp(nats / ours['words']):,.0f}", f"{ratio:.2f}", f"{bits:.3f}"
    yield f"KenLM scores {speed:,.0f} ready-made tokens a second", "", "", ""


def against_nonsense(model, name, sentences):
    rng, shuffled = random.Random(0), []
    sentences = rng.sample([s for s in sentences if 6 <= len(set(s.split())) <= 30], 1000)
    for words in map(str.split, sentences):
        while (other := rng.sample(words, len(words))) == words:
            pass
        shuffled.append(" ".join(other))
    noise = ["".join(rng.choices(string.ascii_lowercase + "     ", k=len(s.encode()))) for s in sentences]
    own = likelihoods(model, sentences)
    return name, *(f"{np.mean(own > likelihoods(model, others)):.1%}" for others in (shuffled, noise))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("corpus", "blimp", "kenlm"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="english")
    arguments = parser.parse_args()
    model = load_model(Scorer, arguments.model)
    header = ["Model", "Perplexity a word", "Share of KenLM's", "Bits a byte"]
    table(header, beside_kenlm(model, arguments.corpus, arguments.kenlm))
    files = sorted(arguments.blimp.glob("*.jsonl.gz"))
    pairs = [json.loads(line) for path in files for line in gzip.decompress(path.read_bytes()).splitlines()]
    good, bad = ([pair[key] for pair in pairs] for key in ("sentence_good", "sentence_bad"))
    prose = re.findall(r"(?<=\. )[A-Z][^.\n]+\.", (arguments.corpus / "test.txt").read_text(encoding="utf-8"))
    rows = [
        against_nonsense(model, "WikiText-2 test", prose),
        against_nonsense(model, "BLiMP, grammatical", good),
    ]
    table(["1,000 sentences from", "Beat their words shuffled", "Beat random characters"], rows)
    print(f"BLiMP: {np.mean(likelihoods(model, good) > likelihoods(model, bad)):.1%} of {len(pairs):,} pairs")
