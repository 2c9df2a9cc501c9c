"""A table's other columns in the graph: their features, and boosted trees on those."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import numpy_helper

from skbert.export._graph import DOUBLE, FLOAT, INT64, Graph, Value
from skbert.utils.cells import NUMBER_WORDS
from skbert.utils.export_steps import EncodedColumns, Table, Trees


@dataclass
class ColumnFeatures:
    """Sparse rows: the position and the float64 value of each entry. Both are (texts, entries)."""

    positions: Value
    values: Value
    width: int

    def times(self, weight: np.ndarray) -> Value:
        rows = self.values.graph.op("Gather", weight, self.positions)
        return (self.values.cast(FLOAT).new_axis(1) @ rows).op("Squeeze", [1])

    def dense(self) -> Value:
        zeros = _filled(self.values, np.zeros(1), self.width)
        return zeros.op("ScatterElements", self.positions, self.values, axis=1, reduction="add")


def table_config(table: Table, encoded: EncodedColumns | None) -> dict[str, Any]:
    """Return the entry of config.json by which predict.py reads a row."""
    knots, categories = ({}, {}) if encoded is None else (encoded.knots, encoded.categories)
    return {
        "text": table.text,
        "columns": table.columns,
        "numbers": list(knots),
        "categories": [{"column": k, "values": v.tolist()} for k, v in categories.items()],
        "number_words": NUMBER_WORDS,
    }


def column_features(graph: Graph, step: EncodedColumns) -> ColumnFeatures:
    positions, values, width = [], [], 0
    for position, knots in enumerate(step.knots.values()):
        numbers = graph.input("numbers", ["texts", len(step.knots)], DOUBLE)
        x = numbers.cut(position, position + 1, axis=1)
        is_missing = x.op("IsNaN")
        if len(knots) > 1:
            starts, spans, zero, one = (
                graph.constant(each, np.float64) for each in (knots[:-1], np.diff(knots), 0.0, 1.0)
            )
            ramps = ((x - starts) / spans).op("Clip", zero, one)
            values.append(is_missing.op("Where", zero, ramps))
        values.append(is_missing.cast(DOUBLE))
        width += max(len(knots), 1)
    if values:
        positions.append(_filled(values[0], np.zeros(1, np.int64), width) + np.arange(width))
    if sizes := [len(each) for each in step.categories.values()]:
        index = graph.input("categories", ["texts", len(sizes)])
        positions.append(index.op("Max", 0) + (width + np.cumsum(sizes) - sizes))
        values.append(index.op("Greater", -1).cast(DOUBLE))
    return ColumnFeatures(graph.concat(positions), graph.concat(values), width + sum(sizes))


def tree_outputs(x: Value, step: Trees) -> Value:
    """Return (texts, outputs). ``x`` is float64 too, so that each row takes the same branches."""
    graph = x.graph
    children, features = graph.constant(step.children.ravel()), graph.constant(step.features)
    thresholds, values, intercept = (
        graph.constant(each, np.float64) for each in (step.thresholds, step.values, step.intercept)
    )
    nodes = _filled(x, np.zeros(1, np.int64), step.roots.size) + step.roots.ravel()
    for _ in range(step.depth):
        compared = x.op("GatherElements", features.op("Gather", nodes), axis=1)
        goes_right = compared.op("Greater", thresholds.op("Gather", nodes)).cast(INT64)
        nodes = children.op("Gather", nodes * 2 + goes_right)
    by_output = values.op("Gather", nodes).op("Reshape", [0, *step.roots.shape])
    return by_output.sum(2, keep=False) + intercept


def _filled(like: Value, value: np.ndarray, width: int) -> Value:
    """Return a matrix of one value, with as many rows as ``like``."""
    shape = like.size(0).op("Concat", [width], axis=0)
    return shape.op("ConstantOfShape", value=numpy_helper.from_array(value))
