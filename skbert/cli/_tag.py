"""skbert predict, for a model that tags words."""

from argparse import Namespace
from collections.abc import Generator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import skbert
from skbert.cli._chunks import distinct_names, open_chunks
from skbert.cli._messages import Messages
from skbert.cli._saved import SavedModel
from skbert.cli._words import OFFSETS, is_conll, read_spans
from skbert.exceptions import InputError
from skbert.tables import open_writer

_ROWS_AT_ONCE = 4096
# Some rows to write out, and their spans, which are indexed by their place in the file.
# The spans' attrs["n_rows"] counts the rows of the whole file.
Chunks = Generator[tuple[pd.DataFrame, pd.DataFrame], None, None]


def predict(args: Namespace, messages: Messages, saved: SavedModel) -> None:
    options = {"top": args.top, "min_confidence": args.min_confidence}
    n_rows = n_unsure = 0
    with closing((_words if is_conll(args.file) else _table)(args, messages)) as chunks:
        first = next(chunks)
        names, facts = distinct_names([*first[0].columns, *saved.columns]), first[1].attrs
        types = first[0].attrs.get("arrow_types")
        with open_writer(args.output, names, facts["n_rows"], types) as write:
            for rows, spans in chain([first], chunks):
                found = _tags(saved.model, spans, options)
                write(np.hstack([rows.to_numpy(object), found.to_numpy(object)]).tolist())
                n_rows += len(rows)
                n_unsure += int(found.iloc[:, 0].isna().sum())
    if args.min_confidence is not None:
        messages.note(f"{n_unsure:,} row(s) are under that confidence, and have no prediction.")
    if args.output is not None:
        messages.note(f"Wrote {n_rows:,} rows to {args.output!r}.")


def _words(args: Namespace, messages: Messages) -> Chunks:
    X = read_spans(args, messages, None)[0]
    messages.release()
    with messages.progress("Tagging", len(X), "word") as bar:
        for first in range(0, len(X), _ROWS_AT_ONCE):
            spans = X.iloc[first : first + _ROWS_AT_ONCE]
            words = [text[start:end] for text, start, end in spans.itertuples(index=False)]
            yield spans.assign(word=words).reset_index(), spans
            bar.update(len(spans))


def _table(args: Namespace, messages: Messages) -> Chunks:
    done = 0
    with open_chunks(args, messages, "Tagging", "text") as (first, chunks):
        if not set(OFFSETS) <= set(first.rows.columns):
            raise ValueError(
                f"This model tags words, so {args.file!r} needs the columns text, start and end. "
                "Add them, or name a .conllu or .conll file."
            )
        for chunk in chunks:
            spans = chunk.rows[OFFSETS].assign(text=chunk.texts.to_numpy())
            spans.index = pd.RangeIndex(done + 1, done + len(spans) + 1, name="data row")
            spans.attrs = {"n_rows": chunk.n_rows_in_file}
            done += len(spans)
            yield chunk.rows, spans


def _tags(model: Any, spans: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    try:
        return skbert.predict_table(model, spans, **options)
    except InputError as error:
        if not error.rows:
            raise
        place = f"{spans.index.name} {spans.index[error.rows[0]]}"
        raise ValueError(error.reword(place=place)) from error
