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
        self.takes_pairs, self.takes_spans = takes == "pairs", takes == "spans"
        if not self.takes_spans:
            refuse_conll(args.file)
        if args.text_pair is not None and not self.takes_pairs:
            raise ValueError("This model reads single texts. Leave --text-pair out.")
        # A model that was fitted on a DataFrame expects the same column names again.
        self._names = list(getattr(self.model, "feature_names_in_", []))
        first, second, *_ = *self._names, None, None
        self.usual_text: Any = "text" if self.takes_spans else self.metadata.text_column or first
        if self.takes_pairs:
            second = self.metadata.text_pair_column or second
            self.usual_text = (self.usual_text or "text", second or "text_pair")

    def as_input(self, texts: pd.Series | pd.DataFrame) -> Any:
        table = texts.to_frame() if texts.ndim == 1 else texts.copy()
        if len(self._names) != table.shape[1]:
            return texts
        table.columns, table.attrs = self._names, texts.attrs
        return table
