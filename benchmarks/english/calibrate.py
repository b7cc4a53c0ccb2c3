"""Ships a bundle's graph as `english`, with normalising, percentiles and flags, and no checkpoint.

python -m benchmarks.english.calibrate BUNDLE data/english/test.txt        english.corpus makes that file
"""

import sys
from pathlib import Path

from tokenizers import Tokenizer

from undula.core.bundle import SHIPPED, Bundle
from undula.core.loading import load
from undula.readers.prose import read_texts
from undula.tasks.perplexity.model import TOKENIZER, Scorer
from undula_training.language.calibrate import for_prose
from undula_training.language.evaluate import evaluate
from undula_training.language.tokenizer import normalizer

if __name__ == "__main__":
    stored, texts = Bundle.read(Path(sys.argv[1])), read_texts([Path(sys.argv[2])])
    tokenizer = Tokenizer.from_buffer(stored.file(TOKENIZER))
    tokenizer.normalizer = normalizer(lines=False)
    files = stored.files | {TOKENIZER: tokenizer.to_str().encode()}

    def english(**details):
        details = stored.manifest.details | {"normalises": True} | details
        return Bundle.assemble(
            "english", Scorer.task, files, details=details, training=stored.manifest.training
        )

    bundle = english(reference=for_prose(load(Scorer, english()), texts, characters=500_000).plain())
    bundle.changed(scores=evaluate(load(Scorer, bundle), texts)).write(SHIPPED / "english")
