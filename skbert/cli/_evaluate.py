"""skbert evaluate: a saved model's scores on a labelled file."""

import re
import warnings
from argparse import Namespace
from contextlib import closing
from typing import Any

from sklearn.base import is_regressor

import skbert
from skbert.cli import _results
from skbert.cli._labelled import describe_encoding, texts_of
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, label_options, layout_options
from skbert.cli._saved import SavedModel
from skbert.cli._words import read_test_words
from skbert.datasets import TableChunk, read_table, read_table_in_chunks
from skbert.tables import folded


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.saved, args.file])
    saved = SavedModel(args)
    X, y = read_labelled(args, saved, messages)
    flags = X.attrs.get("columns", {}).get("label")
    report = skbert.evaluate(
        saved.model,
        X,
        y,
        positive=args.positive,
        labels=flags if saved.predicts_lists and isinstance(flags, list) else None,
        cache=cache_of(args),
        warnings=messages.warnings,
        word_option=messages.word_option,
    )
    messages.release()
    _results.hand_over(args, messages, lambda: report)


def read_labelled(args: Namespace, saved: SavedModel, messages: Messages) -> tuple[Any, Any]:
    """Read the columns that the model was fitted on, where the file has them."""
    if saved.tags_spans:
        return read_test_words(args, messages, saved.model)
    options = layout_options(args) | label_options(args)
    options |= {"text": args.text, "text_pair": args.text_pair or saved.reads_pairs}
    if saved.usual_text is not None:
        first = _first_row(args, saved)
        if not (args.text or args.text_pair):
            options |= _text_options(first.texts, saved)
        if args.label is None:
            options["label"] = _label_option(list(first.rows.columns), saved.model)
    options["task"] = "regression" if is_regressor(saved.model) else "classification"
    if saved.predicts_lists:
        options["task"] = "multilabel"
        usual = getattr(saved.model, "labels_separator_", None)
        options["labels_separator"] = args.labels_separator or usual
    table = read_table(args.file, line_numbers=True, verbose=False, **options)
    if args.label is None:
        _check_label(table.attrs["columns"]["label"], saved.model)
    if args.label is None and options["label"] is not None:
        messages.note(f"The labels are in {options['label']!r}, as when the model was fitted.")
    messages.note(*table.attrs["notes"], *describe_encoding(table))
    messages.lines = table.line.tolist()
    return saved.as_input(texts_of(table)), table.label


def _first_row(args: Namespace, saved: SavedModel) -> TableChunk:
    options = {k: v for k, v in layout_options(args).items() if k != "decimal"}
    options |= {"text": args.text, "text_pair": args.text_pair, "usual_text": saved.usual_text}
    chunks = read_table_in_chunks(args.file, verbose=False, chunk_size=1, **options)
    with warnings.catch_warnings(), closing(chunks):
        warnings.simplefilter("ignore")  # read_table raises them again
        return next(chunks)


def _text_options(texts: Any, saved: SavedModel) -> dict[str, Any]:
    """Name the columns that the model was fitted on, if predict would take them."""
    if saved.reads_pairs:
        return dict(zip(["text", "text_pair"], texts.columns, strict=True))
    return {"text": texts.name if texts.name == saved.usual_text else None}


def _label_option(header: list[str], model: Any) -> str | list[str] | None:
    """Return those of the model's label columns that the file has, or None to guess."""
    fitted_on, names = getattr(model, "label_column_", []), set(map(folded, header))
    if isinstance(fitted_on, str):
        # The second column of one file without a header need not be that of another.
        is_named = not re.fullmatch(r"column \d+", fitted_on)
        return fitted_on if is_named and folded(fitted_on) in names else None
    present = [name for name in fitted_on if folded(name) in names]
    if len(present) == 1:
        raise ValueError(
            f"Of the model's label columns {fitted_on!r:.200}, the file has only {present[0]!r}. "
            "Add at least one more."
        )
    return present or None


def _check_label(guessed: str | list[str], model: Any) -> None:
    unused = {folded(name) for name in getattr(model, "unused_columns_", ())}
    if isinstance(guessed, str) and folded(guessed) in unused:
        raise ValueError(
            f"The model was fitted on the labels in {model.label_column_!r:.200}, which this file "
            f"lacks. Its training file had {guessed!r} too, as another column. If that holds the "
            "labels here, name it with --label."
        )
