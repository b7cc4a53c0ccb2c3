"""A byte-level tokenizer, so that no text is unknown, and the normalising that is stored in it."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from undula.tasks.perplexity.encoding import PIECE, Encoder

# A text is scored as if it began a line, so the vocabulary needs no special token.
START = "\n"

_SPELLINGS = {
    "[\u00ad\u200b\u200e\u200f\u2060\ufeff]": "",  # soft hyphens, and marks with no width
    "[‘’‚‛]": "'",
    "[“”„‟]": '"',
}
_STATUS = r'(?<=status[=: ]|status: |status":|status": |HTTP/\d\.\d" )[1-5]\d\d\b'
_CALENDAR = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun|AM|PM"
# Times, counts and ids are new in every line of a log, and say nothing of its kind. An HTTP status does.
_VARIABLES = {
    r"\e\[[\d;]*m": "",  # a terminal's colours, whose digits would take the next word with them
    rf"(?<![\w-])(?!{_STATUS})[\w-]*\d[\w-]*|\b(?:{_CALENDAR}|[a-f]{{8,}})\b": "0",
    r"\b0(?:[:./,+]0)+\b": "0",
}


def normalizer(lines: bool) -> normalizers.Normalizer:
    def replacing(table: dict[str, str]) -> list[normalizers.Normalizer]:
        return [normalizers.Replace(Regex(pattern), text) for pattern, text in table.items()]

    blanks = {r"\s{2,}|[^\S ]": " "}
    steps = [*replacing(_SPELLINGS), normalizers.NFKC(), *replacing((_VARIABLES if lines else {}) | blanks)]
    return normalizers.Sequence([*steps, normalizers.Strip()])


def encoder(tokenizer: Tokenizer, lines: bool, raw: bool) -> Encoder:
    """Gives the tokenizer the normalising that these options call for."""
    tokenizer.normalizer = None if raw else normalizer(lines)
    return Encoder(tokenizer, normalises=not raw)


def learn(texts: Iterable[str], vocabulary: int, lines: bool, raw: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(PIECE), "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, min_frequency=2, initial_alphabet=alphabet, show_progress=False
    )
    cutter = encoder(tokenizer, lines, raw)
    tokenizer.train_from_iterator((chunk for text in texts for chunk in cutter.chunks([text])), trainer)
    return tokenizer


def start_token(tokenizer: Tokenizer) -> int:
    ((symbol, _),) = tokenizer.pre_tokenizer.pre_tokenize_str(START)
    return int(tokenizer.get_vocab()[symbol])
