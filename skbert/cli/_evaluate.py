"""skbert evaluate: a saved model's scores on a labelled file."""

import warnings
from argparse import Namespace
from contextlib import closing
from typing import Any

from sklearn.base import is_regressor

import skbert
from skbert.cli import _results
from skbert.cli._labelled import describe_encoding, texts_of
from skbert.cli._messages import Messages
from skbert.cli._options import label_options, layout_options
from skbert.cli._saved import SavedModel
from skbert.cli._words import read_test_words
from skbert.datasets import read_table, read_table_in_chunks


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.saved, args.file])
    saved = SavedModel(args)
    X, y = read_labelled(args, saved, messages)
    positive = args.positive or getattr(saved.model, "positive_class_", None)
    report = skbert.evaluate(saved.model, X, y, positive=positive, warnings=messages.warnings)
    messages.release()
    _results.print_text(args, report)
    _results.write_report(args, messages, report)


def read_labelled(args: Namespace, saved: SavedModel, messages: Messages) -> tuple[Any, Any]:
    if saved.tags_spans:
        return read_test_words(args, messages, saved.model)
    options = layout_options(args) | label_options(args) | _text_options(args, saved)
    options["task"] = "regression" if is_regressor(saved.model) else "classification"
    if saved.predicts_lists:
        options["task"] = "multilabel"
        usual = getattr(saved.model, "labels_separator_", None)
        options["labels_separator"] = args.labels_separator or usual
    table = read_table(args.file, line_numbers=True, verbose=False, **options)
    messages.note(*table.attrs["notes"], *describe_encoding(table))
    messages.lines = table.line.tolist()
    return saved.as_input(texts_of(table)), table.label


def _text_options(args: Namespace, saved: SavedModel) -> dict[str, Any]:
    """Name the columns that the model was fitted on, if predict would take them."""
    found = {"text": args.text, "text_pair": args.text_pair or saved.reads_pairs}
    if args.text or args.text_pair or saved.usual_text is None:
        return found
    options = {k: v for k, v in layout_options(args).items() if k != "decimal"}
    chunks = read_table_in_chunks(
        args.file, usual_text=saved.usual_text, verbose=False, chunk_size=1, **options
    )
    with warnings.catch_warnings(), closing(chunks):
        warnings.simplefilter("ignore")  # read_table raises them again
        texts = next(chunks).texts
    if saved.reads_pairs:
        return dict(zip(found, texts.columns, strict=True))
    return found | {"text": texts.name if texts.name == saved.usual_text else None}
