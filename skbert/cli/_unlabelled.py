"""Read the texts that a student learns from: a file's rows without a label, and --unlabelled."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from skbert.cli._labelled import has_pairs
from skbert.cli._messages import Messages
from skbert.datasets import read_table, read_table_in_chunks
from skbert.exceptions import InputError


def rows_without_label(table: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """Read the file again for them. A pipe cannot be read twice, so it gives none."""
    source = table.attrs["source"]
    if table.attrs["n_rows"] == len(table) or Path(source["path"]).is_fifo():
        return table[:0]
    options |= {"label": False, "group": None, "time": None}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown when the file was first read
        rows = read_table(**source | options, line_numbers=True, verbose=False)
    return rows[~rows.index.isin(table.index)]


def read_unlabelled(args: Namespace, table: pd.DataFrame, messages: Messages) -> list[Any]:
    """Return strings or pairs. Several columns of texts are joined, as in the labelled rows."""
    own = rows_without_label(table, features=None)
    texts = _as_list(own[["text", "text_pair"]] if has_pairs(table) else own.text)
    if texts:
        messages.note(f"{len(texts):,} row(s) without a label can serve for distillation.")
    if args.unlabelled is not None:
        more = _read_file(args.unlabelled, table.attrs["columns"])
        messages.note(f"Read {len(more):,} unlabelled text(s) from {args.unlabelled!r}.")
        texts += more
    return texts


def _read_file(path: str, columns: dict[str, Any]) -> list[Any]:
    first, second = columns["text"], columns.get("text_pair")
    options: dict[str, Any] = {"usual_text": first if second is None else (first, second)}
    if isinstance(first, list):
        options = {"text": first, "text_pair": second}
    try:
        chunks = read_table_in_chunks(path, verbose=False, **options)
        texts = [text for chunk in chunks for text in _as_list(chunk.texts)]
    except InputError as error:
        if error.option is None:
            raise
        # The last sentence names an option, but the command's options are about the labelled file.
        fields = {"cause": str(error).rpartition(". ")[0] or str(error), "option": "unlabelled"}
        message = "{cause}. For {option}, save it as UTF-8 CSV with the texts in {names!r}."
        raise InputError(message, names=[first, second] if second else first, **fields) from error
    return [text for text in texts if "".join(text).strip()]


def _as_list(texts: pd.Series | pd.DataFrame) -> list[Any]:
    return texts.tolist() if texts.ndim == 1 else list(texts.itertuples(index=False, name=None))
