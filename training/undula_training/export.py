"""A checkpoint to ONNX or TorchScript, checked against torch before anything is written."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic_core import to_json
from torch import Tensor, nn

from undula.core.bundle import GRAPH, Bundle, ensure_free, name_of, write_atomically
from undula.core.errors import UndulaError
from undula.core.loading import load
from undula.core.model import Kind
from undula.core.runtime import Runtime
from undula_training import checkpoint as checkpoints
from undula_training import model_of
from undula_training.checkpoint import Checkpoint
from undula_training.run import UNFINISHED, Run, claimed


@dataclass(frozen=True)
class Graph:
    """A network as it is served."""

    network: nn.Module
    inputs: dict[str, dict[int, str]]  # each input's free axes, by name
    outputs: list[str]
    examples: Sequence[
        tuple[Tensor, ...]
    ]  # the first is traced; the others, of other shapes, check the result
    tolerance: float = 1e-4
    # More of the network's methods: each is NAME.onnx in a bundle, and stays a method in TorchScript.
    methods: dict[str, "Graph"] = field(default_factory=dict)


def to_onnx(graph: Graph) -> bytes:
    free = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in graph.inputs.values())
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            graph.network.eval(),
            graph.examples[0],
            input_names=list(graph.inputs),
            output_names=graph.outputs,
            dynamic_shapes=free,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.rename_axes(
        {
            str(value.shape[axis]): name  # type: ignore[index]
            for value, axes in zip(program.model.graph.inputs, graph.inputs.values(), strict=True)
            for axis, name in axes.items()
        }
    )
    proto = program.model_proto
    _forget_origin(proto.graph)
    data: bytes = proto.SerializeToString()
    runtime = Runtime(data)

    def exported(*inputs: Tensor) -> list[Any]:
        outputs = runtime.run(dict(zip(graph.inputs, map(Tensor.numpy, inputs), strict=True)))
        return [outputs[name] for name in graph.outputs]

    _check(graph, "ONNX", exported)
    return data


def _forget_origin(graph: Any) -> None:
    """The exporter notes the source path and stack trace of every node."""
    for entry in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        entry.ClearField("metadata_props")
    for attribute in (
        attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")
    ):
        _forget_origin(attribute.g)


def to_torchscript(checkpoint: Checkpoint) -> bytes:
    graph: Graph = model_of(checkpoint.task).graph(checkpoint)
    buffer = io.BytesIO()
    with _quiet(), torch.no_grad():
        methods = {"forward": graph, **graph.methods}
        examples = {name: method.examples[0] for name, method in methods.items()}
        traced = torch.jit.trace_module(graph.network.eval(), examples, check_trace=False)
        extras = {"details.json": to_json(checkpoint.details), **checkpoint.files}
        torch.jit.save(traced, buffer, extras)
        loaded = torch.jit.load(io.BytesIO(buffer.getvalue()))
        for name, method in methods.items():
            _check(method, "TorchScript", getattr(loaded, name))
    return buffer.getvalue()


def _check(graph: Graph, kind: str, exported: Callable[..., Any]) -> None:
    for example in graph.examples:
        with torch.no_grad():
            expected, found = (
                (y,) if isinstance(y, Tensor) else y for y in (graph.network(*example), exported(*example))
            )
        for name, want, got in zip(graph.outputs, expected, found, strict=True):
            if want.shape != got.shape or not np.allclose(got, want, graph.tolerance, graph.tolerance):
                shapes = [list(tensor.shape) for tensor in example]
                raise UndulaError(f"the {kind} export's {name} differs from torch's for inputs of {shapes}")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Both exporters warn at length about themselves. What matters is checked afterwards."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def to_bundle(checkpoint: Checkpoint, name: str) -> Bundle:
    graph: Graph = model_of(checkpoint.task).graph(checkpoint)
    files = {GRAPH: to_onnx(graph)} | {
        f"{key}.onnx": to_onnx(method) for key, method in graph.methods.items()
    }
    files |= {file: text.encode() for file, text in checkpoint.files.items()}
    return Bundle.assemble(name, checkpoint.task, files, details=checkpoint.details)


def write(bundle: Bundle, checkpoint: Checkpoint, out: Path) -> None:
    noted = bundle.changed(training=checkpoint.training, scores=checkpoint.scores)
    noted.changed(bundle.files | {checkpoints.NAME: checkpoints.dump(vars(checkpoint))}).write(out)


def export(path: Path, out: Path, format: str = "onnx", overwrite: bool = False) -> None:
    """A checkpoint, or that of a bundle, to a new bundle or a TorchScript file."""
    ensure_free(out, overwrite)
    checkpoint = Checkpoint.load(path)
    if format == "torchscript":
        write_atomically(out.parent, {out.name: to_torchscript(checkpoint)})
        return
    with claimed(out, overwrite):
        write(to_bundle(checkpoint, name_of(out)), checkpoint, out)


def publish(
    run: Run,
    checkpoint: Checkpoint,
    kind: type[Kind],
    measure: Callable[[Kind], dict[str, Any]],
    calibrate: Callable[[Kind], dict[str, Any]] | None = None,
) -> Kind:
    """Ends a run: exports, measures the model as it will be served, and writes the bundle.

    `calibrate` gives the final details, where they depend on how the exported model answers.
    """
    bundle = to_bundle(checkpoint, name_of(run.out))
    model = load(kind, bundle, run.hardware)
    if calibrate:
        checkpoint.details = calibrate(model)
        bundle = Bundle.assemble(bundle.name, checkpoint.task, bundle.files, details=checkpoint.details)
        model = load(kind, bundle, run.hardware)
    checkpoint.scores = model.scores = measure(model)
    checkpoint.training = {
        "command": run.command,
        "device": run.device.type,
        "steps": sum(stage.step for stage in run.stages),
        "seconds": round(sum(stage.seconds for stage in run.stages)),
    }
    write(bundle, checkpoint, run.out)
    (run.out / UNFINISHED).unlink(missing_ok=True)
    return model
