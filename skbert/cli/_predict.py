"""skbert predict: the input's rows, in order, with a model's predictions beside them."""

import json
from argparse import Namespace
from typing import Any

import numpy as np

import skbert
from skbert.cli import _tag
from skbert.cli._chunks import distinct_names, has_text, open_chunks
from skbert.cli._messages import Messages
from skbert.cli._options import check_outputs
from skbert.cli._saved import SavedModel
from skbert.tables import check_format, holds_lists, open_writer


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.output], [args.saved, args.file])
    check_format(args.output)
    options = {"top": args.top, "min_confidence": args.min_confidence}
    saved = SavedModel(args, **options)
    if saved.tags_spans:
        _tag.predict(args, messages, saved)
        return
    added, n_unsure = saved.columns, 0
    separator = getattr(saved.model, "labels_separator_", ";")
    with open_chunks(args, messages, "Predicting", saved.usual_text) as (first, chunks):
        names = distinct_names([*first.rows.columns, *added])
        types = first.rows.attrs["arrow_types"]
        with open_writer(args.output, names, first.n_rows_in_file, types) as write:
            for chunk in chunks:
                is_asked = has_text(chunk)
                found = np.full((len(is_asked), len(added)), None, dtype=object)
                if is_asked.any():
                    X = saved.as_input(chunk.texts[is_asked])
                    table = skbert.predict_table(saved.model, X, **options)
                    found[is_asked] = table.astype(object)
                    n_unsure += int(table.iloc[:, 0].isna().sum())
                if not holds_lists(args.output):
                    found[:, 0] = [_joined(answer, separator) for answer in found[:, 0]]
                write(np.hstack([chunk.rows.to_numpy(object), found]).tolist())
    if args.min_confidence is not None:
        messages.note(f"{n_unsure:,} row(s) are under that confidence, and have no prediction.")
    if args.output is not None:
        messages.note(f"Wrote {first.n_rows_in_file:,} rows to {args.output!r}.")


def _joined(answer: Any, separator: str) -> Any:
    """Spell several labels for one cell, so that they can be read back."""
    if not isinstance(answer, list):
        return answer
    # An empty cell is a row that got no answer.
    is_plain = answer and not any(separator in label for label in answer)
    return separator.join(answer) if is_plain else json.dumps(answer, ensure_ascii=False)
