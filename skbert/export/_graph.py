"""Write an ONNX graph as ordinary expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from skbert.export._int8 import rotation_for, round_columns, round_rows

OPSET = 18
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64
_DOMAINS = {"": OPSET, "com.microsoft": 1, "ai.onnx.ml": 4}
_IR_VERSION = 9


@dataclass(frozen=True, eq=False)
class Value:
    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> Any:
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def cast(self, to: int) -> "Value":
        return self.op("Cast", to=to)

    def new_axis(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", axes)

    def sum(self, axis: int, *, keep: bool = True) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=keep)

    def cut(self, start: Any, stop: Any, axis: int, step: int = 1) -> "Value":
        """Slice one axis. A bound is an int, a Value of shape (1,), or None for the end."""
        bounds = (2**62 if bound is None else bound for bound in (start, stop))
        return self.op("Slice", *([b] if isinstance(b, int) else b for b in bounds), [axis], [step])

    def size(self, axis: int) -> "Value":
        """Return the length of an axis, in shape (1,)."""
        return self.op("Shape", start=axis, end=axis + 1)

    def positions(self, axis: int) -> "Value":
        """Return 0, 1, 2 and so on, as far as an axis is long."""
        return self.graph.op("Range", 0, self.op("Shape").op("Gather", axis), 1)


class Graph:
    """With ``is_int8``, tables and the encoder's matrices are stored in 8 bits."""

    def __init__(self, *, is_int8: bool) -> None:
        self.is_int8 = is_int8
        self._model = ModelProto(ir_version=_IR_VERSION, producer_name="skbert")
        self._nodes: list[Any] = []
        self._inputs: dict[str, Value] = {}
        self._rotations: dict[int, Value] = {}
        self._numbers = count()
        self.n_bytes = 0

    def input(self, name: str, shape: Sequence[str | int], dtype: int = INT64) -> Value:
        if name not in self._inputs:
            self._model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return self._inputs.setdefault(name, Value(self, name))

    def constant(self, values: Any, float_type: type = np.float32) -> Value:
        array, value = np.asarray(values), self._new()
        array = array.astype(float_type, copy=False) if array.dtype.kind == "f" else array
        self.n_bytes += array.nbytes
        self._model.graph.initializer.append(numpy_helper.from_array(array, value.name))
        return value

    def op(self, kind: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
        """Add a node. ``kind`` may begin with a domain. An input is a Value, numbers or None."""
        domain, _, kind = kind.rpartition(".")
        names = [
            "" if x is None else (x if isinstance(x, Value) else self.constant(x)).name
            for x in inputs
        ]
        while names and not names[-1]:  # ONNX Runtime's fusions crash on a last input left blank
            names.pop()
        outputs = [self._new() for _ in range(n_outputs)]
        made = [value.name for value in outputs]
        self._nodes.append(helper.make_node(kind, names, made, domain=domain, **attributes))
        return outputs[0] if n_outputs == 1 else outputs

    def concat(self, values: Sequence[Value], axis: int = -1) -> Value:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def rows(self, table: np.ndarray, index: Value) -> Value:
        if not self.is_int8:
            return self.op("Gather", table, index)
        whole, scales = round_rows(table)
        return self.op("Gather", whole, index).cast(FLOAT) * self.op("Gather", scales, index)

    def linear(self, x: Value, weight: np.ndarray, bias: Any = None) -> Value:
        """Return ``x @ weight + bias``. In int8, all of ``x`` shares one scale."""
        if not self.is_int8:
            return x @ weight if bias is None else x @ weight + bias
        size = len(turn := rotation_for(len(weight)))
        if size not in self._rotations:
            self._rotations[size] = self.constant(turn)
        x = (x.op("Reshape", [-1, size]) @ self._rotations[size]).op("Reshape", x.op("Shape"))
        turned = (turn @ weight.reshape(-1, size, weight.shape[1])).reshape(weight.shape)
        return x.op("com.microsoft.DynamicQuantizeMatMul", *round_columns(turned), None, bias)

    def in_slices(
        self, length: Value, step: Any, body: Callable[[Value, Value], Value], axis: int
    ) -> Value:
        """Run ``body(start, stop)`` on one slice after another, and join the results on ``axis``.

        Only one slice's intermediate values are in memory at a time. The last ``stop`` may lie
        beyond ``length``. All these numbers have shape (1,).
        """
        outer, self._nodes = self._nodes, []
        number, going, results = self._new(), self._new(), self._new()
        start = number.op("Reshape", [1]) * step
        more_results = results.op("SequenceInsert", body(start, start + step))
        still_going = going.op("Identity")
        tensor, sequence = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
        inner = helper.make_graph(
            self._nodes,
            "one_slice",
            [
                tensor(number.name, INT64, []),
                tensor(going.name, BOOL, []),
                sequence(results.name, FLOAT, None),
            ],
            [tensor(still_going.name, BOOL, []), sequence(more_results.name, FLOAT, None)],
        )
        self._nodes = outer
        n_slices = ((length + step - 1) / step).op("Squeeze")
        found = n_slices.op("Loop", True, self.op("SequenceEmpty"), body=inner)
        return found.op("ConcatFromSequence", axis=axis)

    def output(self, name: str, value: Value, width: int, dtype: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._model.graph.output.append(
            helper.make_tensor_value_info(name, dtype, ["texts", width])
        )

    def finish(self) -> ModelProto:
        graph = self._model.graph
        graph.name = "skbert"
        graph.node.extend(self._nodes)
        self._model.opset_import.extend(helper.make_opsetid(*item) for item in _DOMAINS.items())
        return self._model

    def _new(self) -> Value:
        return Value(self, f"v{next(self._numbers)}")
