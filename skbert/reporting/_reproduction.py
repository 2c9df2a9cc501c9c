"""Write the Python that gives a search's result again. Every value goes in through ``repr``."""

import re
import textwrap
from typing import Any

from sklearn import config_context
from sklearn.base import clone

from skbert.model_selection import LayerSearchResult, SearchResult

# These change where the work is done, and not its result.
_RUNNING = {"cache": "auto", "device": "auto", "verbose": "auto", "n_jobs": None}


def write_code(search: Any, result: SearchResult, X: Any, y: Any, table: str) -> str:
    """``table`` is the name of the method that gives the search's scores."""
    search, is_of_layers = clone(search), isinstance(result, LayerSearchResult)
    if is_of_layers:
        search.set_params(refit=search.refit or True)
    listed = getattr(search, "models", None)
    parts = [search, *search.get_params().values(), *(listed if type(listed) is list else ())]
    for part in parts:
        if type(part).__module__ == "skbert":
            vars(part).update({k: v for k, v in _RUNNING.items() if hasattr(part, k)})
            if hasattr(part, "revision") and result.model and is_of_layers:
                part.set_params(model=result.model, revision=result.revision, layer=-1)
    kinds = {type(part) for part in parts if hasattr(part, "fit") or hasattr(part, "get_n_splits")}
    lines = sorted(f"from {re.sub(r'[.]_.*', '', k.__module__)} import {k.__name__}" for k in kinds)
    data, file = "X, y", getattr(X, "attrs", {})
    if result.n_texts is not None and "label" in file.get("source", ()):
        options = [f"{k}={v!r}" for k, v in file["source"].items() if v is not None]
        lines += ["from skbert.datasets import read_conll", ""]
        lines += [f"X, y = read_conll({', '.join(options)})"]
        data += {"int64": ".astype(int)", "float64": ".astype(float)"}.get(
            str(getattr(y, "dtype", "")), ""
        )
    elif "source" in file:
        options = [f"{k}={v!r}" for k, v in file["source"].items() if v is not None]
        reader = "read_table" if options else "load_demo"
        arguments = "".join(f"\n    {option}," for option in options) + "\n" if options else ""
        is_table = getattr(search, "text", None) is not None
        is_typed = getattr(y, "dtype", None) in ("int64", "bool")
        imports = "inputs_of, " * is_table + "labels_of, " * is_typed + reader
        lines += [f"from skbert.datasets import {imports}", ""]
        lines += [f"table = {reader}({arguments})"]
        data = 'table[["text", "text_pair"]]' if "text_pair" in file["columns"] else "table.text"
        data = "inputs_of(table)" if is_table else data
        data += ", labels_of(table)" if is_typed else ", table.label"
        data += ".rename(None)" if is_table and "label" in X else ""
        data += ", time=table.time" if "time" in file["columns"] else ""
        data += ", groups=table.group" if "group" in file["columns"] else ""
    with config_context(print_changed_only=True):
        call = textwrap.indent(search.__repr__(N_CHAR_MAX=10**6), " " * 9).lstrip()
    lines += ["", f"search = {call}", f"search.fit({data})"]
    return "\n".join([*lines, f"print(search.{table}(), search.baselines_)"])
