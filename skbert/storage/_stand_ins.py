"""Stand-ins: plain data that replaces values which skops stores wrongly, slowly or not at all."""

import json
import re
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import Bunch

# A dict with this key is a stand-in: the key's value names its kind.
MARK = "skbert stand-in"
_MAX_PLAIN_ITEMS = 32
_STRING_METHODS = {
    name: getattr(str, name) for name in ("lower", "upper", "casefold", "strip", "split")
}


def to_stand_in(value: Any) -> tuple[str, list[Any]] | None:
    """Return a value's kind and parts, or None if it needs no stand-in."""
    if type(value) in (dict, Bunch, Counter, OrderedDict):
        return _dict_stand_in(value)
    if type(value) is defaultdict:
        return "defaultdict", [value.default_factory, dict(value)]
    if type(value) is re.Pattern:
        return "pattern", [value.pattern, value.flags]
    if any(value is method for method in _STRING_METHODS.values()):
        return "string method", [value.__name__]
    if isinstance(value, stats.distributions.rv_frozen):  # as RandomizedSearchCV takes
        is_stock = type(getattr(stats, value.dist.name, None)) is type(value.dist)
        return ("distribution", [value.dist.name, value.args, value.kwds]) if is_stock else None
    if type(value) is np.ma.MaskedArray:
        return "masked", [value.data, np.ma.getmaskarray(value)]
    if type(value) is np.ndarray and value.dtype == object:
        return "objects", [value.shape, value.ravel().tolist()]
    if (
        type(value) is list
        and len(value) > _MAX_PLAIN_ITEMS
        and {*map(type, value)} <= {str, int, float}
    ):
        return "json", [json.dumps(value)]  # skops spends 200 bytes on each item
    if type(value) in (frozenset, set):
        return type(value).__name__, [list(value)]
    if type(value) is range:
        return "range", [value.start, value.stop, value.step]
    if isinstance(value, PurePath):
        return "path", [value.as_posix()]
    if value is pd.NA:
        return "missing", []
    return _pandas_stand_in(value)


def from_stand_in(kind: str, parts: list[Any]) -> Any:
    return _BUILDERS[kind](*parts)


def _dict_stand_in(value: dict[Any, Any]) -> tuple[str, list[Any]] | None:
    # skops stores keys as JSON strings, so the key False would come back as True.
    has_plain_keys = all(type(key) is str for key in value) and MARK not in value
    if type(value) is dict and has_plain_keys and len(value) <= _MAX_PLAIN_ITEMS:
        return None
    values = list(value.values())
    if len(values) > _MAX_PLAIN_ITEMS and all(isinstance(item, np.integer) for item in values):
        values = [int(item) for item in values]  # a vocabulary
    return type(value).__name__.lower(), [list(value), values]


def _pandas_stand_in(value: Any) -> tuple[str, list[Any]] | None:
    if type(value) is pd.RangeIndex:
        return "index", [range(value.start, value.stop, value.step), "int64", value.name]
    if type(value) is pd.Index:
        return "index", [value.to_numpy(), str(value.dtype), value.name]
    if type(value) is pd.Categorical:
        return "categorical", [value.codes, value.categories, value.ordered]
    if type(value) is pd.Series:
        values = value.array if value.dtype == "category" else value.to_numpy()
        return "series", [values, value.index, str(value.dtype), value.name]
    if type(value) is pd.DataFrame:
        columns = [column.reset_index(drop=True) for _, column in value.items()]
        return "table", [columns, value.index, value.columns]
    return None


def _objects(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _distribution(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    family = getattr(stats, name)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(f"{name!r} is no distribution")
    return family(*args, **options)


def _table(columns: list[pd.Series], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(columns)), index=range(len(index)))
    return table.set_axis(index).set_axis(names, axis=1)


_BUILDERS: dict[str, Any] = {
    "bunch": lambda keys, values: Bunch(**dict(zip(keys, values, strict=True))),
    "categorical": pd.Categorical.from_codes,
    "counter": lambda keys, values: Counter(dict(zip(keys, values, strict=True))),
    "defaultdict": defaultdict,
    "distribution": _distribution,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "frozenset": frozenset,
    "index": lambda values, dtype, name: pd.Index(values, dtype=dtype, name=name),
    "json": json.loads,
    "masked": np.ma.MaskedArray,
    "missing": lambda: pd.NA,
    "objects": _objects,
    "ordereddict": lambda keys, values: OrderedDict(zip(keys, values, strict=True)),
    "path": Path,
    "pattern": re.compile,
    "range": range,
    "series": lambda values, index, dtype, name: pd.Series(values, index, dtype, name),
    "set": set,
    "string method": _STRING_METHODS.__getitem__,
    "table": _table,
}
