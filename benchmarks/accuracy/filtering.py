"""What `--keep` keeps of prose and of junk, beside a plain cut on bits a byte.

python -m benchmarks.accuracy.filtering data/text/news.jsonl.gz HANDBOOK [--model BUNDLE]

HANDBOOK is the html folder of Debian's package debian-handbook, which gives real markup, menus and other languages.
The rest of the junk is made from the news.
"""

import argparse
import html
import random
import re
import uuid
from pathlib import Path

import numpy as np

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts

EACH = 100
LANGUAGES = ["de-DE", "es-ES", "fr-FR", "id-ID", "it-IT", "ja-JP", "nb-NO", "pt-BR", "ru-RU", "zh-CN"]
CONFUSIONS = "a:o b:6 c:e d:cl e:c g:9 h:li i:1 l:I m:nn n:u o:0 r:n s:$ t:l u:ii v:y y:v"
MISREAD = dict(pair.split(":") for pair in CONFUSIONS.split())


def pages(folder):
    return [path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.html"))]


def inner(pattern, page):
    found = re.findall(pattern, page, re.DOTALL)
    return [" ".join(html.unescape(re.sub("<.*?>", "", part, flags=re.DOTALL)).split()) for part in found]


def paragraphs(folder):
    return [
        text
        for page in pages(folder)
        for text in inner(r'<div class="para">(.*?)</div>', page)
        if len(text) > 100
    ]


def junk(news, handbook):
    """For each kind, a function that draws one text."""
    rng, english = random.Random(0), pages(handbook / "en-US")
    sentences = [s for text in news for s in re.split(r"(?<=\.) ", text) if 30 < len(s) < 120]
    words = re.findall(r"\b[a-z]{6,}\b", " ".join(news))
    untranslated = {text[:25] for text in paragraphs(handbook / "en-US")}
    foreign = [
        [text for text in paragraphs(handbook / name) if text[:25] not in untranslated] for name in LANGUAGES
    ]

    def templated():
        template = rng.choice(sentences).split()
        slot, lines = rng.randrange(len(template)), []
        for _ in range(rng.randint(3, 12)):
            template[slot] = rng.choice(words)
            lines.append(f"{rng.randrange(10_000)}. {' '.join(template)}")
        return "\n".join(lines)

    def menu():
        links = list(filter(None, inner(r"<a [^>]*>(.*?)</a>", rng.choice(english))))
        return rng.choice(["\n", " | ", " ", " · "]).join(links[: rng.randint(6, 20)])

    def markup():
        page = rng.choice(english)
        at = rng.choice([tag.start() for tag in re.finditer("<(?:div|ul|link|table)", page)])
        return page[at : at + rng.randint(100, 600)]

    def misread():
        rate = rng.uniform(0.03, 0.1)
        return "".join(MISREAD.get(c, c) if rng.random() < rate else c for c in rng.choice(news))

    def hexadecimal():
        ids = " ".join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(rng.randint(1, 8)))
        return rng.choice([ids, rng.randbytes(rng.randint(16, 200)).hex(" ", 2)])

    return {
        "A sentence, 2 to 10 times": lambda: " ".join([rng.choice(sentences)] * rng.randint(2, 10)),
        "3 to 12 lines from a template": templated,
        "8 to 60 keywords": lambda: rng.choice([" ", ", ", "; ", "\n"]).join(
            rng.sample(words, rng.randint(8, 60))
        ),
        "A page's first 6 to 20 links": menu,
        "HTML": markup,
        "News with OCR errors in 2 to 7% of its characters": misread,
        "Hex dumps and UUIDs": hexadecimal,
        "Ten other languages": lambda: rng.choice(rng.choice(foreign)),
    }


def rows(model, news, handbook):
    def scored(texts):
        scores = model.perplexity_many(texts)
        return np.array([score.flag is None for score in scores]), np.array(
            [score.bits_per_byte for score in scores]
        )

    def row(name, kept, bits):
        return name, f"{len(kept):,}", f"{kept.mean():.1%}", f"{np.mean(bits <= cut):.1%}"

    kept, bits = scored(news)
    cut = np.quantile(bits, kept.mean())
    yield row("News paragraphs", kept, bits)
    yield row(
        "A technical manual's paragraphs",
        *scored(random.Random(0).sample(paragraphs(handbook / "en-US"), 200)),
    )
    kinds = {name: scored([draw() for _ in range(EACH)]) for name, draw in junk(news, handbook).items()}
    yield row("All junk", *map(np.concatenate, zip(*kinds.values(), strict=True)))
    yield from (row(name, *scores) for name, scores in kinds.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("news", type=Path)
    parser.add_argument("handbook", type=Path)
    parser.add_argument("--model", default="english")
    arguments = parser.parse_args()
    found = rows(undula.load(arguments.model), read_texts([arguments.news]), arguments.handbook)
    table(["Texts", "Count", "Kept", "Kept by a cut on bits a byte that keeps as much news"], found)
