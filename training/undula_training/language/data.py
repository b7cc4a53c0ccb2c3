"""Text to a lossless byte-level tokenizer, and to rows of tokens."""

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from undula.tasks.perplexity.chunks import PIECE, chunks

# A text is scored as if it began a line, so the vocabulary needs no special token.
START = "\n"


def learn_tokenizer(text: str, vocabulary: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(PIECE), "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, min_frequency=2, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(chunks([text]), trainer)
    return tokenizer


def encode(tokenizer: Tokenizer, text: str) -> NDArray[np.int32]:
    return np.fromiter((token for chunk in chunks([text]) for token in tokenizer.encode(chunk).ids), np.int32)


class Rows:
    """Cuts a stream of tokens into rows, afresh for each epoch."""

    def __init__(self, tokens: NDArray[np.int32], context: int, seed: int) -> None:
        self.tokens, self.seed = tokens, seed
        self.length = min(context, len(tokens) - 1)
        self.count = (len(tokens) - 1) // self.length
        self.line_starts = np.flatnonzero(tokens == tokens[0])
        self._epoch, self._starts = -1, np.zeros(0, np.int64)

    def take(self, first: int, count: int) -> NDArray[np.int64]:
        """Rows of `length + 1` tokens, from position `first` of an endless shuffled sequence."""
        starts = np.array([self._start(*divmod(first + row, self.count)) for row in range(count)])
        rows: NDArray[np.int64] = self.tokens.take(
            starts[:, None] + np.arange(self.length + 1), mode="wrap"
        ).astype(np.int64)
        return rows

    def _start(self, epoch: int, row: int) -> int:
        if epoch != self._epoch:
            rng = np.random.default_rng([self.seed, epoch])
            starts = rng.permutation(self.count) * self.length + rng.integers(self.length)
            # Most scored texts begin at the start of a row, so rows snap to a nearby line start.
            lines = self.line_starts[np.searchsorted(self.line_starts, starts, "right") - 1]
            self._epoch, self._starts = epoch, np.where(starts - lines < self.length // 6, lines, starts)
        return int(self._starts[row])
