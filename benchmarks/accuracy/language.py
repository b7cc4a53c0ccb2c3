"""Language models beside a KenLM 5-gram: on Wikipedia, on news, on BLiMP and against nonsense.

python -m benchmarks.accuracy.language data/english data/text [MODEL ...] [--kenlm FOLDER]

english.corpus makes the first folder. The second holds news.jsonl.gz and blimp/*.jsonl.gz.
KenLM's holds lmplz and query.
"""

import argparse
import math
import random
import re
import string
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts
from undula_training.language.evaluate import evaluate

PAIRS = 100  # of each of BLiMP's 67 sets


def likelihoods(model, texts, raw=False):
    return np.array([score.log_likelihood for score in model.perplexity_many(texts, raw=raw)])


def kenlm(model, train, test, binaries):
    """Total nats, and tokens a second. Its end of sentence stands for the line end that our model scores."""

    def tokens(text):
        lines = model.windows.exact.tokenizer.encode_batch_fast(text.removesuffix("\n").split("\n"))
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


def on_wikipedia(nats, test):
    words = len(test.split()) + test.count("\n")
    return f"{nats / math.log(2) / len(test.encode()):.3f}", f"{math.exp(nats / words):,.0f}"


def quality(model, test, news, good, bad):
    """Wikipedia is scored raw, so that every model is charged for the same characters."""
    grammar = np.mean(likelihoods(model, good) > likelihoods(model, bad))
    wikipedia = on_wikipedia(-model.perplexity(test, raw=True).log_likelihood, test)
    return model.name, *wikipedia, f"{evaluate(model, news)['bits_per_byte']:.3f}", f"{grammar:.1%}"


def beside_kenlm(model, corpus, test, binaries):
    train = "".join(read_texts([corpus / "wikitext.txt", corpus / "addresses.txt"]))
    by_line = -likelihoods(model, test.splitlines(keepends=True), raw=True).sum()
    yield f"{model.name}, each line alone", *on_wikipedia(by_line, test), "", ""
    nats, speed = kenlm(model, train, test, binaries)
    yield f"KenLM, at {speed:,.0f} ready-made tokens a second", *on_wikipedia(nats, test), "", ""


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
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=["english"])
    parser.add_argument("--kenlm", type=Path)
    arguments = parser.parse_args()
    models = [undula.load(name) for name in arguments.models]
    (test,), news = (
        read_texts([arguments.corpus / "test.txt"]),
        read_texts([arguments.data / "news.jsonl.gz"]),
    )
    sets = sorted(arguments.data.glob("blimp/*.jsonl.gz"))
    good, bad = (
        [text for path in sets for text in read_texts([path], key)[:PAIRS]]
        for key in ("sentence_good", "sentence_bad")
    )
    rows = [quality(model, test, news, good, bad) for model in models]
    rows += beside_kenlm(models[0], arguments.corpus, test, arguments.kenlm) if arguments.kenlm else []
    table(["Model", "Wikipedia, bits a byte", "Perplexity a word", "News, bits a byte", "BLiMP"], rows)
    sentences = {"WikiText-2 test": re.findall(r"(?<=\. )[A-Z][^.\n]+\.", test), "BLiMP, grammatical": good}
    header = ["1,000 sentences from", "Beat their words shuffled", "Beat random characters"]
    table(header, (against_nonsense(models[0], *each) for each in sentences.items()))
