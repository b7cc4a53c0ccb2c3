"""`undula.import_model`: a Hugging Face causal language model as a bundle."""

import os
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from tokenizers import Tokenizer
from torch import Tensor, nn

from undula.core.bundle import GRAPH, Bundle, name_of
from undula.core.errors import Invalid, NotFound, TooLarge, UndulaError, option
from undula.core.loading import load
from undula.core.options import Options
from undula.tasks.perplexity.model import TOKENIZER, Scorer
from undula.tasks.perplexity.windows import Details
from undula_training import checkpoint
from undula_training.export import to_onnx
from undula_training.language import calibrate
from undula_training.language.corpus import SHORTEST, corpus
from undula_training.language.model import pick, scoring_graph
from undula_training.run import claimed

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
try:
    import transformers
except ModuleNotFoundError:
    advice = "install Undula with its `hub` extra: pip install '.[hub]'"
    raise UndulaError(f"importing a model needs transformers; {advice}", "not_installed") from None

LARGEST = 2 * 10**9  # bytes of float32 weights. An ONNX file holds at most 2 GiB
TOLERANCE = 1e-3  # nats a token, beside torch
CALIBRATION = 20_000  # characters of each length: about half a minute for a model of 80 million parameters


class ImportOptions(Options):
    out: Path
    validation: Any = None
    field: str | None = None
    encoding: str | None = None
    # A window's logits are held at once, so memory grows with this times the vocabulary.
    context: int = Field(default=1024, ge=16)
    overwrite: bool = False
    command: str = ""  # as typed, for the manifest


class Scoring(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        return pick(self.model(input_ids=tokens, use_cache=False).logits, targets)


def import_model(name: str | os.PathLike[str], *, out: str | os.PathLike[str], **given: Any) -> Scorer:
    """Writes the bundle `out` from a model's name on the hub, or its folder, and returns its model.

    The options are those of `undula import`.
    """
    options, name = ImportOptions.of(given | {"out": out}), os.path.expanduser(name)
    texts, folder = None, options.out.expanduser()
    if options.validation is not None:
        texts = corpus(options.validation, options.field, False, options.encoding)
        if (size := sum(map(len, texts))) < SHORTEST:
            raise Invalid(f"{option('validation')} has {size:,} characters; expected at least {SHORTEST:,}")
    with claimed(folder, options.overwrite):
        config = _config(name)
        tokenizer, start = _tokenizer(name, config)
        context = min(options.context, getattr(config, "max_position_embeddings", None) or options.context)
        files = {GRAPH: _graph(name, config, tokenizer, context), TOKENIZER: tokenizer.to_str().encode()}
        details = Details(context=context, overlap=context // 8, start=start)
        origin = {"command": options.command, "imported": name}

        def assembled(details: Details) -> Bundle:
            return Bundle.assemble(
                name_of(folder), Scorer.task, files, details=details.plain(), training=origin
            )

        if texts:
            reference = calibrate.for_prose(load(Scorer, assembled(details)), texts, CALIBRATION)
            details = details.model_copy(update={"reference": reference})
        bundle = assembled(details)
        model = load(Scorer, bundle)
        bundle.write(folder)
        (folder / checkpoint.NAME).unlink(missing_ok=True)  # that of a bundle which this one replaces
    return model


def _config(name: str) -> Any:
    """Refuses what cannot be imported, before any weights are fetched."""
    try:
        settings, _ = transformers.PretrainedConfig.get_config_dict(name)
    except (OSError, ValueError) as error:
        raise NotFound(
            f"{name} is no folder with a config.json, nor a model on the hub: {_cause(error)}"
        ) from None
    kind = settings.get("model_type")
    known = transformers.CONFIG_MAPPING[kind] if kind in transformers.CONFIG_MAPPING else None  # noqa: SIM401  its `get` finds nothing
    if "auto_map" in settings and known not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise Invalid(f"{name} needs remote code, which Undula never runs", "remote_code")
    if known not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        found = f"its type is {kind!r}" if kind else "it has no config.json that gives its type"
        raise Invalid(f"{name} is not a causal language model that transformers knows: {found}")
    if "quantization_config" in settings:
        raise Invalid(f"{name} is quantised; import the model that it was made from")
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    with torch.device("meta"):
        outline = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    if (saved_as := settings.get("architectures")) and not any(
        "LMHead" in a or "CausalLM" in a for a in saved_as
    ):
        raise Invalid(f"{name} is not a causal language model: it was saved as {saved_as[0]}")
    if 4 * (count := sum(weight.numel() for weight in outline.parameters())) > LARGEST:
        size = f"{count / 1e6:,.0f} million parameters, {4 * count / 1e9:.1f} GB in float32"
        raise TooLarge(f"{name} is too large: it has {size}; the limit is {LARGEST / 1e9:.0f} GB")
    return config


def _tokenizer(name: str, config: Any) -> tuple[Tokenizer, int]:
    """With the token that its texts follow: its own start, or else the end of the text before."""
    try:
        theirs = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        tokenizer = Tokenizer.from_str(theirs.backend_tokenizer.to_str())
    except Exception as error:
        raise Invalid(f"{name} has no tokenizer that loads without Python code: {_cause(error)}") from None
    if not tokenizer.encode("a", add_special_tokens=False).ids:
        raise Invalid(f"{name} has no tokenizer's files")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.post_processor = None  # it would only trim the spaces from the spans
    for start in (theirs.bos_token_id, theirs.eos_token_id, getattr(config, "bos_token_id", None)):
        if start is not None:
            return tokenizer, start
    raise Invalid(f"{name} has no start or end token for a text to follow")


def _graph(name: str, config: Any, tokenizer: Tokenizer, context: int) -> bytes:
    try:
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            attn_implementation="eager",  # it exports to fewer passes over the attention scores
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:
        raise Invalid(f"the weights of {name} do not load: {_cause(error)}") from None
    if missing := sorted(loading["missing_keys"]):
        raise Invalid(f"{name} lacks weights, such as {missing[0]}, which would be random")
    vocabulary = min(tokenizer.get_vocab_size(), model.get_input_embeddings().num_embeddings)
    graph = scoring_graph(Scoring(model).eval(), vocabulary, context, TOLERANCE)
    tokens, targets = graph.examples[0]
    with torch.no_grad():
        whole, start = graph.network(tokens, targets), graph.network(tokens[:, :4], targets[:, :4])
    if not torch.allclose(whole[:, :4], start, atol=TOLERANCE):
        raise Invalid(f"{name} is not a causal language model: a token's score depends on later ones")
    try:
        return to_onnx(graph)
    except Exception as error:
        raise Invalid(f"{name} does not export to ONNX: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return (
        str(error.__cause__ if isinstance(error, torch.onnx.OnnxExporterError) else error)
        .strip()
        .split("\n")[0][:300]
    )
