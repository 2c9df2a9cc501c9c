"""skbert predict: the input's rows, in order, with a model's predictions beside them."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import skbert
from skbert.cli._chunks import open_chunks
from skbert.cli._messages import Messages, ignoring_data_warnings
from skbert.cli._options import cache_of, check_outputs
from skbert.tables import check_format, open_writer


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.output], [args.saved, args.file])
    check_format(args.output)
    if args.saved.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".txt")):
        raise ValueError(f"{args.saved!r} is not a model. Name the model first, then the file.")
    options = {"trusted": args.trusted, "model": args.model, "device": args.device}
    model = skbert.load(args.saved, cache=cache_of(args), **options)
    model = getattr(model, "best_estimator_", model)
    # A model that was fitted on a table of one column asks for it by name.
    (column, *others) = getattr(model, "feature_names_in_", [None])

    def predict(texts: list[str]) -> pd.DataFrame:
        return _predict(model, texts if column is None or others else pd.DataFrame({column: texts}))

    try:
        with ignoring_data_warnings():
            added = list(predict(["A trial."]))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The {type(model).__name__} in {args.saved!r} does not predict from one column of "
            f"texts. Use it from Python, with skbert.load. The cause: {error}"
        ) from error
    usual_column = getattr(model, "text_column_", column)
    with open_chunks(args, messages, "Predicting", usual_column) as (first, chunks):
        names = _distinct([*first.rows.columns, *added])
        with open_writer(args.output, names) as write:
            for chunk in chunks:
                has_text = (chunk.texts.str.strip() != "").to_numpy()
                found = np.full((len(has_text), len(added)), None, dtype=object)
                if has_text.any():
                    found[has_text] = predict(chunk.texts[has_text].tolist()).astype(object)
                write(np.hstack([chunk.rows.to_numpy(object), found]).tolist())
    if args.output is not None:
        messages.note(f"Wrote {first.n_rows_in_file:,} rows to {args.output!r}.")


def _predict(model: Any, X: Any) -> pd.DataFrame:
    """The encoder runs once, for both the predictions and the probabilities."""
    while hasattr(model, "steps"):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    if hasattr(model, "predict_with_proba"):
        predicted, chances = model.predict_with_proba(X)
    else:
        predicted = np.asarray(model.predict(X))
        chances = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    table = pd.DataFrame(predicted)
    table.columns = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k}" for k in table]
    if isinstance(chances, np.ndarray):
        names = [f"probability_{label}" for label in model.classes_]
        table = table.join(pd.DataFrame(chances.astype(float).round(8), columns=names))
    return table


def _distinct(names: list[str]) -> list[str]:
    """Number a name that is taken, so that no column hides another."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in distinct or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct[candidate] = None
    return list(distinct)
