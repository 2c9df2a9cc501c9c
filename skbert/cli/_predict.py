"""skbert predict: the input's rows, in order, with a model's predictions beside them."""

import json
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import skbert
from skbert.cli._chunks import has_text, open_chunks
from skbert.cli._messages import Messages
from skbert.cli._options import check_outputs, options_for
from skbert.cli._saved import SavedModel
from skbert.cli._words import OFFSETS, is_conll
from skbert.datasets import TableChunk
from skbert.tables import check_format, holds_lists, open_writer


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.output], [args.saved, args.file])
    check_format(args.output)
    saved, n_unsure = SavedModel(args, messages), 0
    columns = saved.columns | {"usual_text": saved.usual_text}
    with open_chunks(args, messages, "Predicting", **columns) as (first, chunks):
        # The first predictions name the output's columns, so they are made before it is opened.
        table, is_predicted = _predict(first, saved, args, messages)
        names = _distinct_names([*first.rows.columns, *table.columns])
        types = first.rows.attrs.get("arrow_types")
        with open_writer(args.output, names, first.n_rows_in_file, types) as write:
            for chunk in chunks:
                if chunk is not first:
                    table, is_predicted = _predict(chunk, saved, args, messages)
                n_unsure += int(table.iloc[:, 0].isna().sum())
                cells = np.full((len(chunk.rows), table.shape[1]), None, dtype=object)
                cells[is_predicted] = table.astype(object)
                if not holds_lists(args.output):
                    separator = saved.metadata.labels_separator or ";"
                    cells[:, 0] = [_joined(prediction, separator) for prediction in cells[:, 0]]
                write(np.hstack([chunk.rows.to_numpy(object), cells]).tolist())
    if args.min_confidence is not None:
        messages.note(f"{n_unsure:,} row(s) are under that confidence, and have no prediction.")
    if args.output is not None:
        messages.note(f"Wrote {first.n_rows_in_file:,} rows to {args.output!r}.")


def _predict(
    chunk: TableChunk, saved: SavedModel, args: Namespace, messages: Messages
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the predictions, and which of the chunk's rows they belong to."""
    if not saved.takes_spans:
        X, is_predicted = saved.as_input(chunk.texts), has_text(chunk)
    elif set(OFFSETS) <= set(chunk.rows.columns):
        X = chunk.rows[OFFSETS].set_axis(chunk.texts.index).assign(text=chunk.texts)
        is_predicted = np.ones(len(X), dtype=bool)
    else:
        raise ValueError(
            f"This model tags words, so {args.file!r} needs the columns text, start and end. "
            "Add them, or name a .conllu or .conll file."
        )
    # A chunk without any text still needs the columns, so its first row is predicted and dropped.
    X = X[is_predicted] if is_predicted.any() else X.iloc[:1]
    if is_conll(args.file):
        messages.name_rows(X.index)
    else:
        messages.name_rows(X.index + 1, "data row")
    table = skbert.predict_table(**options_for(skbert.predict_table, args, model=saved.model, X=X))
    return table.iloc[: is_predicted.sum()], is_predicted


def _joined(prediction: Any, separator: str) -> Any:
    """Write a list of labels as one cell, in a form that ``read_table`` can read back."""
    if not isinstance(prediction, list):
        return prediction
    # An empty list is written as [], because an empty cell means that there is no prediction.
    is_plain = prediction and not any(separator in label for label in prediction)
    return separator.join(prediction) if is_plain else json.dumps(prediction, ensure_ascii=False)


def _distinct_names(names: list[str]) -> list[str]:
    """Add a number to each repeated name, so that no column hides another."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in distinct or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct[candidate] = None
    return list(distinct)
