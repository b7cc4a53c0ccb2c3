"""The model that fine-tuning starts from."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from undula.core.bundle import GRAPH, Bundle, find
from undula.core.errors import Invalid, option
from undula.core.runtime import Runtime
from undula.tasks.perplexity.model import TOKENIZER
from undula_training import checkpoint as checkpoints
from undula_training.checkpoint import Checkpoint
from undula_training.language.model import Config, SinTransformer

PROJECTIONS = [
    "attention.key",
    "attention.query",
    "attention.value",
    "attention.out",
    "ffn.down",
]  # in graph order


def from_option() -> str:
    """--from, which is `from_` in Python."""
    return option("from_").rstrip("-")


def base_model(name: str | Path) -> Checkpoint:
    folder = find(name, "perplexity")
    bundle = Bundle.read(folder)
    if bundle.manifest.task != "perplexity":
        raise Invalid(
            f"{bundle.name!r} is for {bundle.manifest.task}; {from_option()} takes a language model"
        )
    if (folder / checkpoints.NAME).exists():
        return Checkpoint.load(folder)
    try:
        return from_graph(bundle)
    except (LookupError, ValueError, RuntimeError):
        raise Invalid(
            f"{bundle.name!r} has no {checkpoints.NAME}, and its graph is not a plain Sin-FFN's; "
            f"{from_option()} takes a model that Undula trained, not an imported one"
        ) from None


def from_graph(bundle: Bundle) -> Checkpoint:
    """Reads the weights out of an exported graph, so that a shipped model need not hold them twice.

    The exporter keeps the names of the weights that it leaves alone. The others it transposes, or folds ω into.
    """
    graph = onnx.load_from_string(bundle.file(GRAPH)).graph
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    (vocabulary, width), (context, pairs) = stored["embedding.weight"].shape, stored["cos"].shape
    makers = {output: node for node in graph.node for output in node.output}
    sums = [makers[node.input[0]] for node in graph.node if node.op_type == "Sin"]
    matrices = [
        stored[node.input[1]].T for node in graph.node if node.op_type == "MatMul" and node.input[1] in stored
    ]
    hidden = len(stored["blocks.0.ffn.up.weight"])
    config = Config(width, width // pairs // 2, len(sums), hidden, context, vocabulary)
    network = SinTransformer(config).eval()
    weights = {name: stored.get(name, value) for name, value in network.state_dict().items()}
    for layer, total in enumerate(sums):
        block = f"blocks.{layer}"
        for at, name in enumerate(PROJECTIONS, layer * len(PROJECTIONS)):
            weights[f"{block}.{name}.weight"] = matrices[at].contiguous()
        (scaling,) = (node for node in graph.node if f"{block}.ffn.up.weight" in node.input)
        omega = weights[f"{block}.ffn.omega"] = stored[scaling.input[0]].flatten()
        weights[f"{block}.ffn.up.bias"] = stored[total.input[1]] / omega
    network.load_state_dict(weights)
    tokens = torch.randint(vocabulary, (1, min(context, 64) + 1), generator=torch.Generator().manual_seed(0))
    inputs = {"tokens": tokens[:, :-1], "targets": tokens[:, 1:]}
    served = Runtime(bundle.file(GRAPH)).run({name: tensor.numpy() for name, tensor in inputs.items()})
    if not torch.allclose(network(**inputs), torch.tensor(served["log_probabilities"]), atol=1e-3):
        raise ValueError("the weights that were read score otherwise than the graph")
    files = {TOKENIZER: bundle.file(TOKENIZER).decode()}
    return Checkpoint("perplexity", vars(config), weights, bundle.manifest.details, files)
