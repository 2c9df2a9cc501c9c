"""skbert score: measure how well the labels separate at each layer, from texts or vectors."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import skbert
from skbert.cli._labelled import (
    check_labels,
    has_numbers,
    has_several_labels,
    read_labelled,
    texts_of,
)
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, make_featurizer, options_for
from skbert.datasets import read_table

# The layers' numbers, and an iterator over their vectors, which holds one layer at a time.
Layers = tuple[list[int], Iterator[np.ndarray]]


def run(args: Namespace, messages: Messages) -> None:
    if _is_array(args.file):
        table, (layers, arrays) = _read_vectors(args, messages)
    elif args.labels is not None:
        raise ValueError("--labels goes with a .npy file. For a table, name a column with --label.")
    else:
        table = read_labelled(args, messages, args.task)
        layers, arrays = _encode(args, texts_of(table))
    task, is_numeric = table.attrs["task"], has_numbers(table)
    if has_several_labels(table):
        raise ValueError(
            "These rows have several labels, and separability needs one per row. Use skbert "
            "search, or pass --task classification to count each set of labels as a class."
        )
    criterion = args.criterion or ("logme" if is_numeric else "h_score")
    if is_numeric and criterion != "logme":
        raise ValueError("Numeric labels need --criterion logme, or --task classification.")
    messages.release()
    scorer, rows = skbert.DiscriminabilityScorer(criterion, task=task), []
    first = [next(arrays)]  # encode first, because that shows its own progress bar
    with messages.progress("Scoring", len(layers), "layer") as bar:
        for layer in layers:
            scorer.fit(first.pop() if first else next(arrays), table.label)
            rows.append({"layer": layer} | scorer.summary().iloc[0].to_dict())
            bar.update()
    rows.sort(key=lambda row: row["layer"])
    best = max(rows, key=lambda row: row["score"])
    if args.json:
        classes = None if is_numeric else [str(label) for label in scorer.classes_]
        result = {"n_rows": len(table), "classes": classes, "criterion": criterion}
        result |= {"best_layer": best["layer"], "best_score": best["score"], "layers": rows}
        # JSON has no NaN or infinity.
        plain = json.loads(json.dumps(result), parse_constant=lambda name: None)
        print(json.dumps(plain | {"warnings": messages.warnings}, indent=1))
        return
    width = max(len(criterion), *(len(f"{row['score']:.3f}") for row in rows))
    print(f"layer  {criterion:>{width}}")
    for row in rows:
        remark = "  highest" if row is best and len(rows) > 1 else ""
        print(f"{row['layer']:5}  {row['score']:{width}.3f}{remark}")


def _encode(args: Namespace, texts: pd.Series | pd.DataFrame) -> Layers:
    cache = cache_of(args, without_disk="auto")
    featurizer = make_featurizer(
        args, args.layers, cache=cache, verbose=not args.quiet, pairs=texts.ndim == 2
    )
    # Encoding the deepest layer first leaves all the others in the cache.
    layers = sorted(set(featurizer.fit(texts).layers_), reverse=True)
    return layers, (featurizer.set_params(layer=layer).transform(texts) for layer in layers)


def _read_vectors(args: Namespace, messages: Messages) -> tuple[pd.DataFrame, Layers]:
    vectors = _load(args.file)
    if vectors.ndim not in (2, 3) or vectors.dtype.kind not in "biuf" or not vectors.size:
        raise ValueError(
            f"{args.file!r} must hold numbers of shape (n, d) or (n, layers, d); it holds "
            f"{vectors.dtype} of shape {vectors.shape}."
        )
    stack = vectors if vectors.ndim == 3 else vectors[:, None]
    layers = list(range(stack.shape[1])) if args.layers == "all" else args.layers
    if len(layers) != stack.shape[1]:
        raise ValueError(
            f"{args.file!r} holds {stack.shape[1]} layer(s), so give --layers as many numbers."
        )
    if args.layers == "all":
        messages.note("The array's layers are numbered from 0. To name them, pass --layers.")
    table = _read_labels(args, messages)
    if not table.index[-1] < len(stack) <= table.attrs["n_rows"]:  # a table may end in empty rows
        raise ValueError(
            f"{args.file!r} has {len(stack)} rows, but {args.labels!r} has "
            f"{table.attrs['n_rows']}. Pass a label for each vector, in the same order."
        )
    return table, (layers, (stack[table.index, k] for k in range(len(layers))))


def _read_labels(args: Namespace, messages: Messages) -> pd.DataFrame:
    if args.labels is None:
        raise ValueError("A .npy file has no labels. Pass a table or a .npy of them with --labels.")
    if not _is_array(args.labels):
        table = read_table(args.labels, verbose=False, **options_for(read_table, args, text=False))
        messages.note(*table.attrs["notes"])
        check_labels(table, messages)
        return table
    labels = _load(args.labels)
    if labels.ndim == 0 or labels.size != len(labels):
        raise ValueError(f"{args.labels!r} must hold one label a row; its shape is {labels.shape}.")
    has_fractions = labels.dtype.kind == "f" and bool((labels % 1 > 0).any())
    table = pd.DataFrame({"label": np.array(labels).ravel()})
    table.attrs = {
        "n_rows": len(table),
        "task": args.task or ("regression" if has_fractions else "classification"),
    }
    return table


def _is_array(path: str | None) -> bool:
    return Path(path or "").suffix.lower() == ".npy"


def _load(path: str) -> Any:
    if not Path(path).expanduser().is_file():
        raise FileNotFoundError(f"There is no file {path!r}. Check its name and its folder.")
    try:
        return np.lib.format.open_memmap(Path(path).expanduser(), mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{path!r} is damaged, or holds Python objects, which are not safe to load. Save it "
            "again with numpy.save, as numbers or with astype(str)."
        ) from error
