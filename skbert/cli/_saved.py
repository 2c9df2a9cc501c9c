"""Load the model that a command names, and check that it reads one column of texts."""

from argparse import Namespace
from typing import Any

import pandas as pd

import skbert
from skbert.cli._messages import ignoring_data_warnings
from skbert.cli._options import cache_of


def load_saved(args: Namespace) -> Any:
    if args.saved.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".txt")):
        raise ValueError(f"{args.saved!r} is not a model. Name the model first.")
    options = {"trusted": args.trusted, "model": args.model, "device": args.device}
    model = skbert.load(args.saved, cache=cache_of(args), **options)
    return getattr(model, "best_estimator_", model)


class SavedModel:
    def __init__(self, args: Namespace, **table_options: Any) -> None:
        self.model = load_saved(args)
        # A model that was fitted on a table of one column asks for it by name.
        (column, *others) = getattr(self.model, "feature_names_in_", [None])
        self._column = None if others else column
        self.usual_column = getattr(self.model, "text_column_", column)
        try:
            with ignoring_data_warnings():
                trial = self.as_input(["A trial."])
                self.columns = list(skbert.predict_table(self.model, trial, **table_options))
        except (AttributeError, TypeError, ValueError) as error:
            if getattr(error, "option", None) in table_options:
                raise
            raise ValueError(
                f"The {type(self.model).__name__} in {args.saved!r} does not predict from one "
                f"column of texts. Use it from Python, with skbert.load. The cause: {error}"
            ) from error

    def as_input(self, texts: Any) -> Any:
        if self._column is None:
            return texts
        table = pd.DataFrame({self._column: texts})
        table.attrs = getattr(texts, "attrs", {})
        return table
