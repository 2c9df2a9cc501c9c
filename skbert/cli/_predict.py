"""skbert predict: the input's rows, in order, with a model's predictions beside them."""

from argparse import Namespace

import numpy as np

import skbert
from skbert.cli._chunks import open_chunks
from skbert.cli._messages import Messages
from skbert.cli._options import check_outputs
from skbert.cli._saved import SavedModel
from skbert.tables import check_format, open_writer


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.output], [args.saved, args.file])
    check_format(args.output)
    options = {"top": args.top, "min_confidence": args.min_confidence}
    saved = SavedModel(args, **options)
    added, n_unsure = saved.columns, 0
    with open_chunks(args, messages, "Predicting", saved.usual_column) as (first, chunks):
        names = _distinct([*first.rows.columns, *added])
        with open_writer(args.output, names) as write:
            for chunk in chunks:
                has_text = (chunk.texts.str.strip() != "").to_numpy()
                found = np.full((len(has_text), len(added)), None, dtype=object)
                if has_text.any():
                    X = saved.as_input(chunk.texts[has_text].tolist())
                    table = skbert.predict_table(saved.model, X, **options)
                    found[has_text] = table.astype(object)
                    n_unsure += int(table.iloc[:, 0].isna().sum())
                write(np.hstack([chunk.rows.to_numpy(object), found]).tolist())
    if args.min_confidence is not None:
        messages.note(f"{n_unsure:,} row(s) are under that confidence, and have no prediction.")
    if args.output is not None:
        messages.note(f"Wrote {first.n_rows_in_file:,} rows to {args.output!r}.")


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
