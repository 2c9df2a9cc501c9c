"""skbert evaluate: a saved model's scores on a labelled file."""

import warnings
from argparse import Namespace
from contextlib import closing
from typing import Any

from sklearn.base import is_regressor

import skbert
from skbert.cli import _results
from skbert.cli._messages import Messages
from skbert.cli._options import layout_options
from skbert.cli._saved import SavedModel
from skbert.datasets import read_table, read_table_in_chunks


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.saved, args.file])
    saved = SavedModel(args)
    X, y = read_labelled(args, saved, messages)
    report = skbert.evaluate(saved.model, X, y, warnings=messages.warnings)
    messages.release()
    _results.print_text(args, report)
    _results.write_report(args, messages, report)


def read_labelled(args: Namespace, saved: SavedModel, messages: Messages) -> tuple[Any, Any]:
    options = layout_options(args)
    options.update(label=args.label, line_numbers=True, verbose=False)
    options["task"] = "regression" if is_regressor(saved.model) else "classification"
    table = read_table(args.file, text=args.text or _usual_column(args, saved), **options)
    messages.note(*table.attrs["notes"])
    messages.lines = table.line.tolist()
    return saved.as_input(table.set_index("line").text), table.label


def _usual_column(args: Namespace, saved: SavedModel) -> Any:
    """Return the column that the model was fitted on, if predict would take it."""
    options = {k: v for k, v in layout_options(args).items() if k != "decimal"}
    chunks = read_table_in_chunks(
        args.file, usual_text=saved.usual_column, verbose=False, chunk_size=1, **options
    )
    with warnings.catch_warnings(), closing(chunks):
        warnings.simplefilter("ignore")  # read_table raises them again
        name = next(chunks).texts.name
    return name if name == saved.usual_column else None
