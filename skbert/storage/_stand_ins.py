"""Plain forms of the values that skops stores wrongly, slowly or not at all."""

import json
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

# A dict with this key is a stand-in: the key's value names its kind.
MARK = "skbert stand-in"
_MANY = 32


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """Return a value's kind and parts, or None if it needs no stand-in."""
    if type(value) in (dict, Bunch):
        return _take_dict_apart(value)
    if type(value) is np.ma.MaskedArray:
        return "masked", [value.data, np.ma.getmaskarray(value)]
    if type(value) is np.ndarray and value.dtype == object:
        return "objects", [value.shape, value.ravel().tolist()]
    if type(value) is list and len(value) > _MANY and {*map(type, value)} <= {str, int, float}:
        return "json", [json.dumps(value)]  # skops spends 200 bytes on each item
    if type(value) in (frozenset, set):
        return type(value).__name__, [list(value)]
    if type(value) is range:
        return "range", [value.start, value.stop, value.step]
    if isinstance(value, PurePath):
        return "path", [value.as_posix()]
    if value is pd.NA:
        return "missing", []
    return _take_pandas_apart(value)


def put_together(kind: str, parts: list[Any]) -> Any:
    return _BUILDERS[kind](*parts)


def _take_dict_apart(value: dict[Any, Any]) -> tuple[str, list[Any]] | None:
    # skops writes keys as JSON's strings, from which False comes back as True.
    has_plain_keys = all(type(key) is str for key in value) and MARK not in value
    if type(value) is dict and has_plain_keys and len(value) <= _MANY:
        return None
    values = list(value.values())
    if len(values) > _MANY and all(isinstance(item, np.integer) for item in values):
        values = [int(item) for item in values]  # a vocabulary
    return type(value).__name__.lower(), [list(value), values]


def _take_pandas_apart(value: Any) -> tuple[str, list[Any]] | None:
    if type(value) is pd.RangeIndex:
        return "index", [range(value.start, value.stop, value.step), "int64", value.name]
    if type(value) is pd.Index:
        return "index", [value.to_numpy(), str(value.dtype), value.name]
    if type(value) is pd.Series:
        return "series", [value.to_numpy(), value.index, str(value.dtype), value.name]
    if type(value) is pd.DataFrame:
        columns = [column.reset_index(drop=True) for _, column in value.items()]
        return "table", [columns, value.index, value.columns]
    return None


def _objects(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _table(columns: list[pd.Series], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(columns)), index=range(len(index)))
    return table.set_axis(index).set_axis(names, axis=1)


_BUILDERS: dict[str, Any] = {
    "bunch": lambda keys, values: Bunch(**dict(zip(keys, values, strict=True))),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "frozenset": frozenset,
    "index": lambda values, dtype, name: pd.Index(values, dtype=dtype, name=name),
    "json": json.loads,
    "masked": np.ma.MaskedArray,
    "missing": lambda: pd.NA,
    "objects": _objects,
    "path": Path,
    "range": range,
    "series": lambda values, index, dtype, name: pd.Series(values, index, dtype, name),
    "set": set,
    "table": _table,
}
