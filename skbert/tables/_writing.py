"""Write rows as CSV, TSV or JSON Lines."""

import codecs
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from skbert._files import written_whole

Rows = list[list[Any]]
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip", ".npy")
# What a spreadsheet takes for a formula, also in the full-width forms of East Asian editions.
_FORMULA = re.compile(r"[\t\r]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


def check_format(path: str | None) -> None:
    if _suffix(path) in _NOT_WRITTEN:
        raise ValueError(
            f"Cannot write {_suffix(path)} files. End the name in .csv, .tsv or .jsonl."
        )


@contextmanager
def open_writer(path: str | None, names: list[str]) -> Iterator[Callable[[Rows], None]]:
    is_json = _suffix(path) in (".jsonl", ".ndjson")
    separator = "\t" if _suffix(path) == ".tsv" else ","
    with nullcontext(sys.stdout.buffer) if path is None else written_whole(path) as file:

        def write(rows: Rows) -> None:
            text = _as_json(rows, names) if is_json else _as_csv(rows, separator)
            file.write(text.encode(errors="backslashreplace"))
            file.flush()

        if not is_json:
            if path is not None:  # without the mark, Excel reads UTF-8 as Windows-1252
                file.write(codecs.BOM_UTF8)
            write([list(names)])
        yield write


def _as_json(rows: Rows, names: list[str]) -> str:
    objects = (dict(zip(names, row, strict=True)) for row in rows)
    return "".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in objects)


def _as_csv(rows: Rows, separator: str) -> str:
    text = io.StringIO()
    plain = csv.writer(text, delimiter=separator)
    quoting = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [_as_inert(cell) if isinstance(cell, str) else cell for cell in row]
        # A spreadsheet may split at other separators too, and find a formula behind one.
        could_split = any(isinstance(cell, str) and re.search("[,;\t]", cell) for cell in cells)
        (quoting if could_split else plain).writerow(cells)
    return text.getvalue()


def _as_inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _suffix(path: str | None) -> str:
    return Path(path or "").suffix.lower()
