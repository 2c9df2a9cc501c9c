"""Open a file of any format as one table: its columns' names, and its rows of strings."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pandas as pd

from skbert.exceptions import DataWarning
from skbert.formats import (
    HEAD_ROWS,
    KNOWN_NAMES,
    MAX_COLUMNS,
    MAX_ROWS,
    Layout,
    Record,
    Source,
    check_limit,
    folded,
    n_filled,
    naming_file_in_errors,
    open_source,
)
from skbert.tables._broken_rows import RaggedRows, find_rows_inside_quotes
from skbert.tables._header import find_header, find_survey_header
from skbert.tables._nested import NestedColumns
from skbert.utils.files import PathLike


class Table:
    """The whole file is checked as it is opened, so that an error comes before any long work.

    ``wanted`` holds the column names that the user gave, which help to find the header. With
    ``keeps_empty_rows``, empty rows and repeats of the header stay, so row i is the file's row i.

    ``names`` lists the file's own ``n_columns`` columns, and then the paths inside their cells.
    """

    def __init__(
        self,
        source: Source,
        wanted: list[str],
        layout: Layout,
        *,
        loads_all_rows: bool,
        keeps_empty_rows: bool,
    ) -> None:
        self._source, self._keeps_empty_rows = source, keeps_empty_rows
        self.unit, self.separator, self.notes = source.unit, source.separator, list(source.notes)
        self.encoding, self.arrow_types = source.encoding, source.arrow_types
        self.class_names = source.class_names
        self._header: Record | None = None
        head = list(islice((r for r in source.records() if n_filled(r.cells)), HEAD_ROWS))
        if not head:
            raise ValueError("It has no rows.")
        check_limit(max(len(record.cells) for record in head), MAX_COLUMNS, "columns")
        names = source.names
        names = self._find_names(head, wanted, layout.header) if names is None else names
        self._is_one_column = len(names) == 1
        self._ragged_rows = RaggedRows(source, head, self._header, len(names), layout.skip_ragged)
        names = [name.replace("\ufeff", "").strip() for name in names]
        self.nested = NestedColumns(names, wanted)
        self._sample: list[list[str]]
        self._kept = self._scan_rows(names, MAX_ROWS if loads_all_rows else None)
        self.warnings = self._ragged_rows.warnings()
        self.notes += self._ragged_rows.notes()
        if not self.n_rows:
            raise ValueError("It has a header, but no rows.")
        self.n_rows += 0 if keeps_empty_rows else len(self._ragged_rows.skipped)
        if self.separator and self._has_line_breaks and not self._is_one_column:
            self.warnings += find_rows_inside_quotes(self._body(), head, self.separator)
        names = names + [""] * self._kept[-1]
        self.n_columns, paths = len(self._kept), list(self.nested.paths)
        self.names = [names[k] or f"column {n}" for n, k in enumerate(self._kept, 1)] + paths
        self.header_names = [names[k] for k in self._kept] + paths
        every = self._picker(range(len(self.names)))
        self._sample = [list(column) for column in zip(*map(every, self._sample), strict=True)]

    def add_warning(self, message: str, **fields: Any) -> None:
        """Keep a warning, which is raised only if the whole file is read without an error."""
        self.warnings.append(DataWarning(message, **fields))

    def rows(self, positions: Sequence[int]) -> Iterator[Record]:
        """Yield each row's cells at ``positions``, which must be in ascending order."""
        pick = self._picker(positions)
        return (Record(place, pick(cells)) for place, cells in self._body())

    def columns(self, positions: list[int]) -> pd.DataFrame:
        """Return the columns at ``positions``, named by position, and each row's ``place``."""
        rows = [(place, *cells) for place, cells in self.rows(positions)]
        return pd.DataFrame(rows, columns=["place", *positions])

    def sample(self) -> list[list[str]]:
        """Return each column's values in rows from all over the file, which may be sorted."""
        return self._sample

    def _picker(self, positions: Sequence[int]) -> Callable[[list[str]], list[str]]:
        own = [self._kept[k] for k in positions if k < self.n_columns]
        paths = [self.names[k] for k in positions if k >= self.n_columns]

        def pick(cells: list[str]) -> list[str]:
            found = [cells[k] if k < len(cells) else "" for k in own]
            return found + self.nested.read(cells, paths) if paths else found

        return pick

    def _find_names(self, head: list[Record], wanted: list[str], header: bool | None) -> list[str]:
        first, *others = head[0].cells
        pieces = {folded(piece) for piece in re.split("[,;\t]", first)}
        if not any(others) and len(pieces & KNOWN_NAMES) > 1:
            raise ValueError(
                f"Whole rows, such as {first[:40]!r}, stand in single cells. Split them into "
                "columns (in Excel: Data, Text to Columns), and save the file again."
            )
        if header is not False and (survey := find_survey_header(head)):
            self._header = Record(survey[-1].place, survey[0].cells)
            self.notes.append(f"It is a survey, whose header has {len(survey)} rows.")
            return self._header.cells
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
        names, blanks = self._header and self._header.cells, 0
        for record in self._ragged_rows.records():
            is_only_spaces = len(record.cells) == 1 and record.cells[0].isspace()
            if not record.cells or (is_only_spaces and self.separator and not self._is_one_column):
                blanks += 1
            elif self._keeps_empty_rows:
                # In a sheet or a file of one column, an empty line is an empty row. Those at the
                # end of the file are left out, since many editors add some.
                if self._is_one_column or self.unit == "row":
                    yield from (Record(k, []) for k in range(record.place - blanks, record.place))
                blanks = 0
                yield record
            elif self._is_one_column or ("".join(record.cells).strip() and record.cells != names):
                yield record

    def _scan_rows(self, names: list[str], max_rows: int | None) -> list[int]:
        """Count the rows, and return the positions of the columns that have a name or a value."""
        used = {k for k, name in enumerate(names) if name.strip()}
        self.n_rows, self._has_line_breaks, step = 0, False, 1
        self._sample = []
        may_nest = self._source.names is not None or self.nested.is_wanted
        for _, cells in self._body():
            if may_nest:
                self.nested.discover(cells)
            if len(used) < len(names) or len(cells) > len(names):
                used.update(k for k, cell in enumerate(cells) if cell.strip())
                check_limit(len(cells), MAX_COLUMNS, "columns")
            self._has_line_breaks = self._has_line_breaks or _has_line_break(cells)
            if self.n_rows % step == 0:
                self._sample.append(cells)
                if len(self._sample) == 2 * HEAD_ROWS:
                    self._sample, step = self._sample[::2], 2 * step
            self.n_rows += 1
            if max_rows is not None:
                check_limit(self.n_rows, max_rows, "rows")
        return sorted(used)


def _has_line_break(cells: list[str]) -> bool:
    return any("\n" in cell or "\r" in cell for cell in cells)


@contextmanager
def open_table(
    path: PathLike,
    layout: Layout,
    wanted: list[str],
    *,
    loads_all_rows: bool,
    keeps_empty_rows: bool,
    needs_labels: bool = False,
) -> Iterator[Table]:
    """Every ``ValueError`` inside the block is given the file's name."""
    layout.check()
    with (
        naming_file_in_errors(path) as location,
        open_source(
            location, layout, loads_all_rows=loads_all_rows, needs_labels=needs_labels
        ) as source,
    ):
        yield Table(
            source, wanted, layout, loads_all_rows=loads_all_rows, keeps_empty_rows=keeps_empty_rows
        )
