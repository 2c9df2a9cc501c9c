"""Read a file's rows in chunks, with a progress bar."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from skbert.cli._messages import Messages
from skbert.cli._options import options_for
from skbert.cli._words import is_conll, read_words_in_chunks
from skbert.datasets import TableChunk, read_table_in_chunks

# Enough to fill the encoder's batches, and few enough to show progress.
_ROWS = 256


def has_text(chunk: TableChunk) -> np.ndarray:
    """Return which rows have any text."""
    columns = pd.DataFrame(chunk.texts).iloc[:, : chunk.texts.attrs.get("text_columns")]
    return columns.apply(lambda texts: texts.str.strip() != "").any(axis=1).to_numpy()


@contextmanager
def open_chunks(
    args: Namespace, messages: Messages, description: str, **columns: Any
) -> Iterator[tuple[TableChunk, Iterator[TableChunk]]]:
    """Check the file, and yield its first chunk and an iterator over all of them."""
    if is_conll(args.file):
        chunks = read_words_in_chunks(args)
    else:
        options = options_for(read_table_in_chunks, args, keep_types=True, **columns)
        chunks = read_table_in_chunks(args.file, chunk_size=_ROWS, verbose=False, **options)

    def with_progress() -> Generator[TableChunk, None, None]:
        messages.release()
        total, n_empty = first.n_rows_in_file, 0
        with messages.progress(description, total, "row") as bar:
            for chunk in chain([first], chunks):
                yield chunk
                n_empty += int((~has_text(chunk)).sum())
                bar.update(len(chunk.rows))
        if n_empty:
            messages.warn(f"{n_empty} of {total} rows have no text. They keep their places.")

    with closing(chunks), closing(with_progress()) as all_chunks, messages.summing_long_texts():
        first = next(chunks)
        messages.note(*first.rows.attrs["notes"])
        yield first, all_chunks
