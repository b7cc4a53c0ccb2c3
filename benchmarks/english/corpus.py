"""Prepares the shipped language model's text: WikiText-2 as people type it, and the State of the Union.

python -m benchmarks.english.corpus data/text data/english

The first folder holds wikitext-2/wiki.{train.tokens,valid.tokens,test.raw}.gz and prose/state_of_the_union.txt.gz.
"""

import gzip
import re
import sys
from pathlib import Path

WIKITEXT = [
    (r" <unk>(?: 's| @-@)?(?= )", ""),  # a stand-in for a rare word, never to be learned as one
    (r" @(.)@ ", r"\1"),
    (r"^ (?:= )+(.*?) ?(?:= )+$", r"\1"),
    (r'" (.*?) "', r'"\1"'),
    (r" ([.,;:!?%)\]]|'(?:s|t|re|ve|ll|d|m)\b)", r"\1"),
    (r"(?<=s) '(?= )", "'"),
    (r"([(\[$£#]) ", r"\1"),
    (r"(?<=\d) – (?=\d)", "–"),
    (r"(?<=\d): (?=\d\d\b)", ":"),
    (r"(?<=\w) / (?=\w)", "/"),
    (r' ?(?:\([,; ]*\)|"")', ""),  # what the dropped words leave behind
    (r",+(?=[,.])", ""),
    (r"^[ ,]+| +$", ""),
]
GARBLED = {"¡¦": "'", "¡X": "—", "¡§": '"', "¡¨": '"', "¡V": "–", "¡K": "…", "¡@": " "}


def lines(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return file.read().split("\n")


def detokenise(line):
    for pattern, replacement in WIKITEXT:
        line = re.sub(pattern, replacement, line)
    return line


def mend(line):
    for garbled, mark in GARBLED.items():
        line = line.replace(garbled, mark)
    return line.strip()


def main(source, out):
    out.mkdir(parents=True, exist_ok=True)
    for name, path, clean in [
        ("wikitext", "wikitext-2/wiki.train.tokens.gz", detokenise),
        ("validation", "wikitext-2/wiki.valid.tokens.gz", detokenise),
        ("test", "wikitext-2/wiki.test.raw.gz", detokenise),
        ("addresses", "prose/state_of_the_union.txt.gz", mend),
    ]:
        text = "".join(f"{line}\n" for line in map(clean, lines(source / path)) if line)
        (out / f"{name}.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
