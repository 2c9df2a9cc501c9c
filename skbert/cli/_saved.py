"""Load the model that a command names, and check that it reads texts or pairs of them."""

from argparse import Namespace
from typing import Any

import pandas as pd

import skbert
from skbert.cli._messages import ignoring_data_warnings
from skbert.cli._options import cache_of
from skbert.cli._words import refuse_conll, tags_spans


def load_saved(args: Namespace) -> Any:
    if args.saved.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".txt")):
        raise ValueError(f"{args.saved!r} is not a model. Name the model first.")
    options = {"trusted": args.trusted, "model": args.model, "device": args.device}
    model = skbert.load(args.saved, cache=cache_of(args), **options)
    return getattr(model, "best_estimator_", model)


class SavedModel:
    def __init__(self, args: Namespace, **table_options: Any) -> None:
        self.model = load_saved(args)
        # A model that was fitted on a table asks for its columns by name.
        self._names = list(getattr(self.model, "feature_names_in_", []))
        self.tags_spans = tags_spans(self.model)
        if not self.tags_spans:
            refuse_conll(args.file)
        self.reads_pairs, answer = self._try_texts_and_pairs(args.saved, table_options)
        self.columns, self.predicts_lists = list(answer), isinstance(answer.iloc[0, 0], list)
        if args.text_pair is not None and not self.reads_pairs:
            raise ValueError("This model reads single texts. Leave --text-pair out.")
        first, second, *_ = *self._names, None, None
        self.usual_text: Any = getattr(self.model, "text_column_", first)
        if self.reads_pairs:
            second = getattr(self.model, "text_pair_column_", second)
            self.usual_text = (self.usual_text or "text", second or "text_pair")

    def as_input(self, texts: pd.Series | pd.DataFrame) -> Any:
        table = texts.to_frame() if texts.ndim == 1 else texts.copy()
        if len(self._names) != table.shape[1]:
            return texts
        table.columns, table.attrs = self._names, texts.attrs
        return table

    def _try_texts_and_pairs(self, path: str, options: dict[str, Any]) -> tuple[bool, Any]:
        """Return whether the model reads pairs, and its table of answers to a trial."""
        errors = []
        for pairs in (False, True):
            try:
                return pairs, self._trial(pairs, options)
            except (AttributeError, TypeError, ValueError, KeyError, IndexError) as error:
                if getattr(error, "option", None) in options:
                    raise
                errors.append(error)
        raise ValueError(
            f"The {type(self.model).__name__} in {path!r} does not predict from one column of "
            f"texts, or from pairs. Use it from Python, with skbert.load. The cause: {errors[0]}"
        ) from errors[0]

    def _trial(self, pairs: bool, options: dict[str, Any]) -> pd.DataFrame:
        texts = pd.DataFrame([["A trial.", "Another."]]) if pairs else pd.Series(["A trial."])
        if self.tags_spans:
            texts = pd.DataFrame({"text": ["A trial."], "start": 2, "end": 7})
        with ignoring_data_warnings():
            return skbert.predict_table(self.model, self.as_input(texts), **options)
