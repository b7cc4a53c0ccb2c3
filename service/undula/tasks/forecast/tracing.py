"""ONNX graphs, written as arithmetic and put together from a bundle's own."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OPERATORS = {np.maximum: "Max", np.absolute: "Abs", np.sqrt: "Sqrt"}
_numbers = itertools.count()


class Tensor:
    """A value in a graph, with a row for each session. Slices and sums are along the row."""

    def __init__(self, trace: "Trace", dtype: Any, axes: int = 2) -> None:
        self.trace, self.dtype, self.axes, self.name = trace, np.dtype(dtype), axes, f"t{next(_numbers)}"

    def __add__(self, other: Any) -> "Tensor":
        return self.trace.apply("Add", self, other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.trace.apply("Sub", self, other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.trace.apply("Mul", self, other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.trace.apply("Div", self, other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.trace.apply("GreaterOrEqual", self, other, dtype=bool)

    def __or__(self, other: "Tensor") -> "Tensor":
        return self.trace.apply("Or", self, other)

    __rmul__ = __mul__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> "Tensor":
        return self * self if ufunc is np.square else self.trace.apply(_OPERATORS[ufunc], *inputs)

    def __getitem__(self, part: int | slice) -> "Tensor":
        start, stop = (part, part + 1) if isinstance(part, int) else (part.start or 0, part.stop or 2**31)
        return self.trace.apply("Slice", self, *map(self.trace.indices, (start, stop, -1)))

    def sum(self) -> "Tensor":
        return self.trace.apply("ReduceSum", self, self.trace.indices(-1))

    def astype(self, dtype: Any) -> "Tensor":
        return self.trace.apply(
            "Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def described(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.dtype), [None] * self.axes
        )


class Trace:
    """A graph as it is being written."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[Tensor] = []

    def input(self, dtype: Any, name: str | None = None, axes: int = 2) -> Tensor:
        self._inputs.append(tensor := Tensor(self, dtype, axes))
        tensor.name = name or tensor.name
        return tensor

    def constant(self, value: Any, dtype: Any) -> Tensor:
        tensor = Tensor(self, dtype, np.ndim(value))
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), tensor.name))
        return tensor

    def indices(self, *values: int) -> Tensor:
        return self.constant(values, np.int64)

    def apply(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Tensor:
        """Plain numbers take the type of the first tensor that is not boolean, and so does the result."""
        own = next((x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype != bool), bool)
        names = [(x if isinstance(x, Tensor) else self.constant(x, own)).name for x in inputs]
        result = Tensor(
            self,
            dtype or own,
            max(x.axes for x in inputs if isinstance(x, Tensor)) + (operator == "Unsqueeze"),
        )
        self._nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def where(self, condition: Tensor, chosen: Any, otherwise: Tensor) -> Tensor:
        return self.apply("Where", condition, chosen, otherwise)

    def join(self, *parts: Tensor) -> Tensor:
        return self.apply("Concat", *parts, axis=-1)

    def call(self, model: onnx.ModelProto, **inputs: Tensor) -> dict[str, Tensor]:
        """Copies in the nodes of `model`, and returns its outputs."""
        prefix, outputs = f"g{next(_numbers)}.", {}
        graph = onnx.compose.add_prefix_graph(model.graph, prefix)
        self._constants += graph.initializer
        self._nodes += (
            helper.make_node("Identity", [given.name], [prefix + name]) for name, given in inputs.items()
        )
        self._nodes += graph.node
        for output in graph.output:
            kind = output.type.tensor_type
            tensor = Tensor(self, helper.tensor_dtype_to_np_dtype(kind.elem_type), len(kind.shape.dim))
            tensor.name, outputs[output.name.removeprefix(prefix)] = output.name, tensor
        return outputs

    def scan(
        self,
        body: "Trace",
        first: Sequence[Tensor],
        following: Sequence[Tensor],
        over: Tensor,
        each: Sequence[Tensor],
    ) -> list[Tensor]:
        """Runs `body` on each entry of `over`. Its inputs are what is carried, `first` at first, and then that entry.

        Returns the last of what is carried, which `body` makes as `following`; then a stack of `each` of its others.
        """
        outputs = [*following, *each]
        results = [
            Tensor(self, output.dtype, output.axes + (at >= len(first))) for at, output in enumerate(outputs)
        ]
        inputs, graph = [x.name for x in (*first, over)], body.graph({x.name: x for x in outputs})
        self._nodes.append(
            helper.make_node("Scan", inputs, [x.name for x in results], body=graph, num_scan_inputs=1)
        )
        return results

    def graph(self, outputs: Mapping[str, Tensor]) -> onnx.GraphProto:
        """Of only the nodes that `outputs` need."""
        nodes: list[onnx.NodeProto] = []
        described, needed = [], {tensor.name for tensor in outputs.values()}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(node.input)
        for name, tensor in outputs.items():
            if name != tensor.name:
                nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            described.append(tensor.described())
            described[-1].name = name
        constants = [constant for constant in self._constants if constant.name in needed]
        return helper.make_graph(nodes, "traced", [x.described() for x in self._inputs], described, constants)
