"""Write rows as CSV, TSV, JSON Lines, Excel or Parquet, by the ending of the file's name."""

import codecs
import csv
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

from skbert.formats import as_text
from skbert.tables._writing_parquet import parquet_writer
from skbert.tables._writing_xlsx import check_fits_a_sheet, xlsx_writer
from skbert.utils.files import written_whole

Rows = list[list[Any]]
_JSON_LINES = (".jsonl", ".ndjson")
_NOT_WRITTEN = (".xls", ".ods", ".json", ".gz", ".zip", ".npy")
# What a spreadsheet takes for a formula, also in the full-width forms of East Asian editions.
_FORMULA = re.compile(r"[\t\r]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# These start like a formula but compute nothing: a plain number, or signs alone.
_HARMLESS = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?|[-+/ ]+|[=@]")


def check_format(path: str | None) -> None:
    if _suffix(path) in _NOT_WRITTEN:
        raise ValueError(
            f"Cannot write {_suffix(path)} files. End the name in .csv, .tsv, .jsonl, .xlsx or "
            ".parquet."
        )


def holds_lists(path: str | None) -> bool:
    return _suffix(path) in (*_JSON_LINES, ".parquet")


@contextmanager
def open_writer(
    path: str | None, names: list[str], n_rows: int = 0, arrow_types: dict[str, Any] | None = None
) -> Iterator[Callable[[Rows], None]]:
    """``arrow_types`` are those of the columns that came from a Parquet file."""
    suffix = _suffix(path)
    with nullcontext(sys.stdout.buffer) if path is None else written_whole(path) as file:
        if suffix == ".xlsx":
            check_fits_a_sheet(n_rows, len(names))
            writer = xlsx_writer(file, names)
        elif suffix == ".parquet":
            writer = parquet_writer(file, names, arrow_types or {})
        else:
            writer = _text_writer(file, names, path)
        with writer as write:
            yield write


@contextmanager
def _text_writer(
    file: BinaryIO, names: list[str], path: str | None
) -> Iterator[Callable[[Rows], None]]:
    is_json = _suffix(path) in _JSON_LINES
    separator = "\t" if _suffix(path) == ".tsv" else ","

    def write(rows: Rows) -> None:
        text = _as_json(rows, names) if is_json else _as_csv(rows, separator)
        file.write(text.encode(errors="backslashreplace"))
        file.flush()

    if not is_json:
        if path is not None:  # without a byte order mark, Excel reads UTF-8 as Windows-1252
            file.write(codecs.BOM_UTF8)
        write([list(names)])
    yield write


def _as_json(rows: Rows, names: list[str]) -> str:
    objects = (dict(zip(names, map(_finite, row), strict=True)) for row in rows)
    return "".join(json.dumps(o, ensure_ascii=False, default=_json_default) + "\n" for o in objects)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _json_default(value: Any) -> Any:
    is_exact = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(value) if is_exact else as_text(value)


def _as_csv(rows: Rows, separator: str) -> str:
    text = io.StringIO()
    plain = csv.writer(text, delimiter=separator)
    quoting = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [_escape_formula(as_text(cell)) for cell in row]
        # A spreadsheet may split at other separators too, and find a formula behind one.
        could_split = any(re.search("[,;\t]", cell) for cell in cells)
        (quoting if could_split else plain).writerow(cells)
    return text.getvalue()


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def _suffix(path: str | None) -> str:
    return Path(path or "").suffix.lower()
