"""Load the model that a command names, and find which columns of a file it reads."""

from argparse import Namespace
from typing import Any

import pandas as pd

import skbert
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, options_for
from skbert.cli._words import refuse_conll


def load_saved(args: Namespace) -> Any:
    if args.saved.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".txt")):
        raise ValueError(f"{args.saved!r} is not a model. Name the model first.")
    model = skbert.load(args.saved, **options_for(skbert.load, args, cache=cache_of(args)))
    return getattr(model, "best_estimator_", model)


class SavedModel:
    """A loaded model, with what its metadata and the options say about its input."""

    def __init__(self, args: Namespace, messages: Messages) -> None:
        self.model = load_saved(args)
        self.metadata = skbert.metadata_of(self.model)
        name = f"{type(self.model).__name__} in {args.saved!r}"
        if not hasattr(self.model, "predict"):
            raise ValueError(
                f"The {name} does not predict from one column of texts, or from pairs. Use it "
                "from Python, with skbert.load."
            )
        if self.metadata.takes is None:
            messages.hints.append(
                f"The {name} does not say what input it takes. If it reads pairs, pass "
                "--text-pair. If it reads no texts, use it from Python, with skbert.load."
            )
        takes = self.metadata.takes or ("texts" if args.text_pair is None else "pairs")
        self.takes_spans, self._takes_table = takes == "spans", takes == "table"
        second_column = self.metadata.text_pair_column
        self.takes_pairs = takes == "pairs" or (self._takes_table and second_column is not None)
        if not self.takes_spans:
            refuse_conll(args.file)
        if args.text_pair is not None and not self.takes_pairs:
            raise ValueError("This model reads single texts. Leave --text-pair out.")
        # A model that was fitted on a DataFrame expects the same column names again.
        self._names = list(getattr(self.model, "feature_names_in_", []))
        first, second, *_ = *self._names, None, None
        # The reader's options for columns that must be there, since no guess could find them.
        self.columns: dict[str, Any] = {}
        self.usual_text: Any = "text" if self.takes_spans else self.metadata.text_column or first
        if self._takes_table or isinstance(self.usual_text, list):
            self.columns = {"text": args.text or self.usual_text}
            self.columns["text_pair"] = args.text_pair or second_column
            self.columns["features"], self.usual_text = self.metadata.feature_columns, None
        elif self.takes_pairs:
            self.usual_text = (self.usual_text or "text", second_column or second or "text_pair")

    def as_input(self, texts: pd.Series | pd.DataFrame) -> Any:
        table = texts.to_frame() if texts.ndim == 1 else texts.copy()
        if len(self._names) != table.shape[1]:
            if self._takes_table:
                raise ValueError(
                    f"This model reads its texts from {self.metadata.text_column!r:.200}. Give "
                    "--text once for each of those, or leave it out."
                )
            return texts
        table.columns, table.attrs = self._names, texts.attrs
        return table
