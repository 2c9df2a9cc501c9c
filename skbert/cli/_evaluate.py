"""skbert evaluate: a saved model's scores on a labelled file."""

import re
import warnings
from argparse import Namespace
from contextlib import closing
from typing import Any

import skbert
from skbert.cli import _results
from skbert.cli._labelled import announce, has_several_labels, read_words, texts_of
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, options_for
from skbert.cli._saved import SavedModel
from skbert.cli._words import is_conll, spans_of
from skbert.datasets import TableChunk, labels_of, read_table, read_table_in_chunks
from skbert.tables import folded


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.saved, args.file])
    saved = SavedModel(args, messages)
    X, y = read_test_rows(args, saved, messages)
    report = evaluation_of(saved.model, X, y, args, messages)
    messages.release()
    _results.hand_over(args, messages, lambda: report)


def evaluation_of(model: Any, X: Any, y: Any, args: Namespace, messages: Messages) -> Any:
    label_columns = X.attrs["columns"]["label"]
    has_column_per_label = has_several_labels(X) and isinstance(label_columns, list)
    return skbert.evaluate(
        model,
        X,
        y,
        positive=getattr(args, "positive", None),
        labels=label_columns if has_column_per_label else None,
        cache=cache_of(args),
        warnings=messages.warnings,
        word_option=messages.word_option,
    )


def read_test_rows(args: Namespace, saved: SavedModel, messages: Messages) -> tuple[Any, Any]:
    if not saved.takes_spans:
        return rows_for(read_as_in_fit(args, saved, messages), saved, saved.model)
    if not is_conll(args.file):
        raise ValueError(
            "This model tags words. Name a .conllu or .conll file, or call skbert.evaluate."
        )
    task = saved.metadata.task or "classification"
    table = read_words(args, messages, task, saved.metadata.label_column)
    return spans_of(table), table.label


def rows_for(table: Any, saved: SavedModel, model: Any) -> tuple[Any, Any]:
    """Return X, and y with the spelling that ``model`` has for its classes."""
    return saved.as_input(texts_of(table)), labels_of(table, getattr(model, "classes_", None))


def read_as_in_fit(args: Namespace, saved: SavedModel, messages: Messages) -> Any:
    """Read the columns that the model was fitted on, if the file has them."""
    messages.name_rows(())  # those of a file that was read before do not apply
    metadata = saved.metadata
    task = metadata.task or "classification"
    options = options_for(read_table, args, task=task) | saved.columns
    options["text_pair"] = options["text_pair"] or saved.takes_pairs
    options["labels_separator"] = args.labels_separator or metadata.labels_separator
    options["missing_label"] = args.missing_label or metadata.missing_label
    if saved.usual_text is not None or metadata.label_column is not None:
        first = _first_row(args, saved)
        if not (args.text or args.text_pair or saved.columns):
            options |= _text_options(first.texts, saved)
        if args.label is None:
            header = [*first.rows.columns, *first.rows.attrs["paths"]]
            options["label"] = _label_option(header, metadata.label_column or [])
    table = read_table(args.file, line_numbers=True, verbose=False, **options)
    if args.label is None:
        _check_label(table.attrs["columns"]["label"], metadata)
        if options["label"] is not None:
            messages.note(f"The labels are in {options['label']!r}, as when the model was fitted.")
    announce(table, messages)
    return table


def _first_row(args: Namespace, saved: SavedModel) -> TableChunk:
    options = options_for(read_table_in_chunks, args, usual_text=saved.usual_text, **saved.columns)
    chunks = read_table_in_chunks(args.file, verbose=False, chunk_size=1, **options)
    with warnings.catch_warnings(), closing(chunks):
        warnings.simplefilter("ignore")  # read_table raises the same warnings later
        return next(chunks)


def _text_options(texts: Any, saved: SavedModel) -> dict[str, Any]:
    """Name the text columns that the model was fitted on, if ``skbert predict`` would use them."""
    if saved.takes_pairs:
        return dict(zip(["text", "text_pair"], texts.columns, strict=True))
    return {"text": texts.name if texts.name == saved.usual_text else None}


def _label_option(header: list[str], fitted_on: str | list[str]) -> str | list[str] | None:
    """Return those of the model's label columns that the file has, or None to guess."""
    names = set(map(folded, header))
    if isinstance(fitted_on, str):
        # A name such as "column 2" is only a position in a file without a header.
        is_named = not re.fullmatch(r"column \d+", fitted_on)
        # A path into a list is found only when it is asked for, so its first part must do.
        is_there = folded(fitted_on) in names or (
            re.search(r"\.\d+(\.|$)", fitted_on) and folded(fitted_on.partition(".")[0]) in names
        )
        return fitted_on if is_named and is_there else None
    present = [name for name in fitted_on if folded(name) in names]
    if len(present) == 1:
        raise ValueError(
            f"Of the model's label columns {fitted_on!r:.200}, the file has only {present[0]!r}. "
            "Add at least one more."
        )
    return present or None


def _check_label(guessed: str | list[str], metadata: skbert.ModelMetadata) -> None:
    """Refuse a guessed label column that the training file had for another purpose."""
    unused = {folded(name) for name in metadata.unused_columns or ()}
    if isinstance(guessed, str) and folded(guessed) in unused:
        raise ValueError(
            f"The model was fitted on the labels in {metadata.label_column!r:.200}, which this "
            f"file lacks. Its training file had {guessed!r} too, as another column. If that holds "
            "the labels here, name it with --label."
        )
