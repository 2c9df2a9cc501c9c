"""Open a file of any format as one table: its columns' names, and its rows of strings."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from skbert._choices import check_choice
from skbert._files import PathLike
from skbert.exceptions import InputError
from skbert.tables._columns import KNOWN_NAMES
from skbert.tables._delimited import open_delimited, swallows_rows
from skbert.tables._encoding import find_encoding, read_lines
from skbert.tables._header import find_header
from skbert.tables._json_lines import open_json_lines
from skbert.tables._parquet import open_parquet
from skbert.tables._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_ROWS,
    Record,
    Source,
    check_limit,
    folded,
    listed,
    n_filled,
)
from skbert.tables._workbooks import open_xls, open_xlsx

_NOT_TABLES = {
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"\x93NUMPY": "is a NumPy array, not a table",
    b"%PDF-": "is a PDF. Pass a CSV, TSV, Excel, JSON Lines or Parquet file",
}


@dataclass(frozen=True)
class Layout:
    """What the user said of a file. None means that it is to be found out."""

    header: bool | None
    separator: str | None
    encoding: str | None
    sheet: str | None

    def check(self) -> None:
        check_choice("header", self.header, (None, True, False))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"The separator must be one character; got {self.separator!r}.")


class Table:
    """The whole file is checked as it is opened, so a fault shows before any long work.

    With ``is_aligned``, row i is the file's row i, so empty rows and repeats of the header count.
    """

    def __init__(
        self,
        source: Source,
        wanted: list[str],
        header: bool | None,
        max_rows: int | None,
        *,
        is_aligned: bool,
    ) -> None:
        self._source, self._is_aligned = source, is_aligned
        self.unit, self.separator, self.notes = source.unit, source.separator, list(source.notes)
        self._header: Record | None = None
        head = list(islice((r for r in source.records() if n_filled(r.cells)), HEAD_ROWS))
        if not head:
            raise ValueError("It has no rows.")
        check_limit(max(len(record.cells) for record in head), MAX_COLUMNS, "columns")
        names = self._find_names(head, wanted, header) if source.names is None else source.names
        self._is_one_column = len(names) == 1
        self._kept = self._survey(names, max_rows)
        self.problems: list[Any] = self._find_swallowed_rows(head) if self._has_line_breaks else []
        names = [name.replace("\ufeff", "").strip() for name in names] + [""] * self._kept[-1]
        self.names = [names[k] or f"column {n}" for n, k in enumerate(self._kept, 1)]
        self.header_names = [names[k] for k in self._kept]

    def rows(self) -> Iterator[Record]:
        for place, cells in self._body():
            yield Record(place, self._kept_cells(cells))

    def sample(self) -> list[list[str]]:
        """Return each column's values in rows from all over the file, which may be sorted."""
        return [list(column) for column in zip(*map(self._kept_cells, self._sample), strict=True)]

    def _kept_cells(self, cells: list[str]) -> list[str]:
        return [cells[k] if k < len(cells) else "" for k in self._kept]

    def _find_names(self, head: list[Record], wanted: list[str], header: bool | None) -> list[str]:
        first, *others = head[0].cells
        pieces = {folded(piece) for piece in re.split("[,;\t]", first)}
        if not any(others) and len(pieces & KNOWN_NAMES) > 1:
            raise ValueError(
                f"Whole rows, such as {first[:40]!r}, stand in single cells. Split them into "
                "columns (in Excel: Data, Text to Columns), and save the file again."
            )
        position = find_header(head, wanted, header)
        if position is None:
            if header is None:
                self.notes.append("No header: the first row is data.")
            return [""] * Counter(len(record.cells) for record in head).most_common(1)[0][0]
        self._header = head[position]
        if position:
            place = f"{self.unit} {self._header.place}"
            self.notes.append(f"The header is on {place}; what stands above it is left out.")
        return self._header.cells

    def _body(self) -> Iterator[Record]:
        start, names = self._header or (0, None)
        blanks = 0
        for record in self._source.records():
            if record.place <= start:
                continue
            is_lone_gap = len(record.cells) == 1 and record.cells[0].isspace()
            if not record.cells or (is_lone_gap and self.separator and not self._is_one_column):
                blanks += 1
            elif self._is_aligned:
                # An empty line is a row only where it is how an empty row is written. At the end
                # of a file it is none: many editors leave some, and no row depends on them.
                if self._is_one_column or self.unit == "row":
                    yield from (Record(k, []) for k in range(record.place - blanks, record.place))
                blanks = 0
                yield record
            elif self._is_one_column or ("".join(record.cells).strip() and record.cells != names):
                yield record

    def _survey(self, names: list[str], max_rows: int | None) -> list[int]:
        """Count the rows, and return the positions of the columns that have a name or a value."""
        used = {k for k, name in enumerate(names) if name.strip()}
        self.n_rows, step = 0, 1
        self._sample: list[list[str]] = []
        self._has_line_breaks = False
        for place, cells in self._body():
            if self.separator and len(cells) > len(names) and n_filled(cells[len(names) :]):
                raise ValueError(
                    f"The row on line {place} has {len(cells)} cells, where the table has "
                    f"{len(names)} columns. Put quotes around any cell that holds "
                    f"{self.separator!r}."
                )
            if len(used) < len(names) or len(cells) > len(names):
                used.update(k for k, cell in enumerate(cells) if cell.strip())
            if self.separator and not self._is_one_column and not self._has_line_breaks:
                self._has_line_breaks = any("\n" in cell or "\r" in cell for cell in cells)
            if self.n_rows % step == 0:
                self._sample.append(cells)
                if len(self._sample) == 2 * HEAD_ROWS:
                    self._sample, step = self._sample[::2], 2 * step
            self.n_rows += 1
            if max_rows is not None:
                check_limit(self.n_rows, max_rows, "rows")
        if not self.n_rows:
            raise ValueError("It has a header, but no rows.")
        return sorted(used)

    def _find_swallowed_rows(self, head: list[Record]) -> list[str]:
        starts, ends = ({record.cells[k] for record in head} - {""} for k in (0, -1))
        places = [
            place
            for place, cells in self._body()
            if any(swallows_rows(cell, self.separator or "", starts, ends) for cell in cells)
        ]
        if not places:
            return []
        return [
            f"A quoted cell (line {listed(places, 5)}) runs over lines that look like rows of "
            "their own, and they are read as one text. If its quote is a stray one, remove it."
        ]


@contextmanager
def open_table(
    path: PathLike, layout: Layout, wanted: list[str], *, is_held_whole: bool, is_aligned: bool
) -> Iterator[Table]:
    """Every ``ValueError`` inside the block is given the file's name."""
    layout.check()
    name, location = os.fspath(path), Path(path).expanduser()
    if not location.exists():
        raise FileNotFoundError(f"There is no file {name!r}. Check its name and its folder.")
    if location.is_dir():
        raise IsADirectoryError(f"{name!r} is a folder. Name a file in it.")
    try:
        with _readable_twice(location) as file:
            if is_held_whole:
                check_limit(file.stat().st_size, MAX_BYTES, "bytes")
            source = _open_source(file, location.suffix.lower(), layout, is_held_whole)
            yield Table(
                source,
                wanted,
                layout.header,
                MAX_ROWS if is_held_whole else None,
                is_aligned=is_aligned,
            )
    except ValueError as error:
        raise InputError(
            "Cannot read {path!r}. {cause}", path=name, cause=error
        ) from error.__cause__


@contextmanager
def _readable_twice(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        with path.open("rb") as pipe, Path(folder, "table").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield Path(copy.name)


def _open_source(path: Path, suffix: str, layout: Layout, is_held_whole: bool) -> Source:
    """Go by the content, since files are often named for another format."""
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PK\x03\x04"):
        return open_xlsx(path, layout.sheet)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return open_xls(path, layout.sheet)
    if start.startswith(b"PAR1"):
        return open_parquet(path, is_held_whole=is_held_whole)
    for mark, problem in _NOT_TABLES.items():
        if start.startswith(mark):
            raise ValueError(f"It {problem}.")
    encoding = layout.encoding or find_encoding(path)
    first = next((line.strip() for line in read_lines(path, encoding) if line.strip()), "")
    if re.match(r"<(\?xml|!doctype|html|table)\b", first, re.IGNORECASE):
        raise ValueError("It is a web page or XML. Open it in a spreadsheet, and save it as .xlsx.")
    if suffix in (".jsonl", ".ndjson", ".json") or (first.startswith('{"') and first.endswith("}")):
        source = open_json_lines(path, encoding)
    else:
        source = open_delimited(path, suffix, encoding, layout.separator)
    if layout.encoding is None and not encoding.startswith("utf"):
        source.notes.append(f"It is not UTF-8, so it is read as {encoding}.")
    return source
