"""Go through a file's rows a few at a time, with a progress bar."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from skbert.cli._messages import Messages
from skbert.cli._options import layout_options
from skbert.datasets import TableChunk, read_table_in_chunks

# Enough to fill the encoder's batches, and few enough to show progress.
_ROWS = 256


def has_text(chunk: TableChunk) -> np.ndarray:
    """Of a pair, both texts must be there."""
    columns = pd.DataFrame(chunk.texts)
    return columns.apply(lambda texts: texts.str.strip() != "").all(axis=1).to_numpy()


@contextmanager
def open_chunks(
    args: Namespace, messages: Messages, doing: str, usual_text: Any = None
) -> Iterator[tuple[TableChunk, Iterator[TableChunk]]]:
    """Check the file, and yield its first chunk and an iterator over all of them."""
    options = layout_options(args)
    options.update(text=args.text, text_pair=args.text_pair, usual_text=usual_text, keep_types=True)
    chunks = read_table_in_chunks(args.file, chunk_size=_ROWS, verbose=False, **options)

    def watched() -> Generator[TableChunk, None, None]:
        messages.release()
        total, n_empty = first.n_rows_in_file, 0
        with messages.progress(doing, total, "row") as bar:
            for chunk in chain([first], chunks):
                yield chunk
                n_empty += int((~has_text(chunk)).sum())
                bar.update(len(chunk.rows))
        if n_empty:
            messages.warn(f"{n_empty} of {total} rows have no text. They keep their places.")

    with closing(chunks), closing(watched()) as everything, messages.summing_long_texts():
        first = next(chunks)
        messages.note(*first.rows.attrs["notes"])
        yield first, everything


def distinct_names(names: list[str]) -> list[str]:
    """Number a name that is taken, so that no column hides another."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in distinct or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct[candidate] = None
    return list(distinct)
