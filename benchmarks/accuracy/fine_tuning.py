"""Fine-tuning `english` on 100 kB of a text, beside `english` itself and training from nothing.

python -m benchmarks.accuracy.fine_tuning TEXT        with a paragraph on each line

The models are thrown away. They are measured on the last 50 kB, which none of them saw.
"""

import contextlib
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts
from undula_training.language.evaluate import evaluate


def first(texts, size):
    return [text for text, total in zip(texts, accumulate(map(len, texts)), strict=True) if total <= size]


def rows(texts):
    training, test = first(texts, 100_000), first(texts[::-1], 50_000)
    yield "english", f"{evaluate(undula.load('english'), test)['bits_per_byte']:.3f}"
    for name, base in [("From nothing", None), ("--from english", "english")]:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            model = undula.train_language(training, out=folder, from_=base)
        yield name, f"{evaluate(model, test)['bits_per_byte']:.3f}"


if __name__ == "__main__":
    table(["Model", "Bits a byte"], rows(read_texts([Path(sys.argv[1])], lines=True)))
