"""Write the Python that gives a search's result again. Every value goes in through ``repr``."""

import inspect
from typing import Any

import pandas as pd

import skbert
from skbert.datasets import read_table


def write_code(
    file: str | None, table: pd.DataFrame, featurizer: Any, options: dict[str, Any]
) -> str:
    if file is None:
        reader, reading = "load_demo", "load_demo()"
    else:
        reader, reading = "read_table", _call(read_table, [repr(file)], table.attrs["options"])
    names = ("pooling", "prefix", "max_length", "long_texts")
    encoder = {name: getattr(featurizer, name) for name in names} | {
        "revision": featurizer.revision_
    }
    labels = "table.label" + ".astype(int)" * (table.label.dtype.kind == "i")
    groups = ", groups=table.group" * ("group" in table)
    return "\n".join(
        [
            "from skbert import BertLayerFeaturizer, LayerSearchCV",
            f"from skbert.datasets import {reader}",
            "",
            f"table = {reading}",
            f"featurizer = {_call(skbert.BertLayerFeaturizer, [repr(featurizer.model)], encoder)}",
            f"search = {_call(skbert.LayerSearchCV, ['featurizer'], options)}",
            f"search.fit(table.text, {labels}{groups})",
            "print(search.summary(), search.baselines_)",
        ]
    )


def _call(function: Any, first: list[str], options: dict[str, Any]) -> str:
    defaults = inspect.signature(function).parameters
    arguments = first + [f"{k}={v!r}" for k, v in options.items() if v != defaults[k].default]
    if len(", ".join(arguments)) <= 60:
        return f"{function.__name__}({', '.join(arguments)})"
    return f"{function.__name__}(\n{''.join(f'    {a},{chr(10)}' for a in arguments)})"
