"""Find and repair the rows of a CSV file that a missing or a stray quote has broken."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from skbert.exceptions import DataWarning, InputError
from skbert.formats import Record, Source, count_words, is_number, listed, n_filled


class RaggedRows:
    """Yields the records below the header, and joins, skips or refuses those with too many cells.

    An unquoted separator splits a text into several cells. A spreadsheet that saves such a file
    adds unnamed columns to every row, so a row can be too long without being longer than others.
    """

    def __init__(
        self, source: Source, head: list[Record], header: Record | None, width: int, skips: bool
    ) -> None:
        self._source, self._width, self._skips = source, width, skips
        self._start = header.place if header else 0
        rows = [cells for place, cells in head if place > self._start]
        usual = Counter(map(_length, [header.cells] if header else rows)).most_common(1)[0][0]
        self._n_named = min(usual, width)
        has_unnamed_columns = bool(source.separator) and self._n_named < width
        last = [cells[self._n_named - 1] for cells in rows if len(cells) >= self._n_named]
        self._ends_in_texts = sum(map(count_words, last)) >= 2 * len(last) < 4 * len(set(last))
        self._joins = has_unnamed_columns and self._ends_in_texts and self._has_split_texts()
        self.skipped: set[int] = set()
        self._joined: set[int] = set()

    def records(self) -> Iterator[Record]:
        is_delimited = bool(self._source.separator)
        for record in self._below_header():
            is_long = is_delimited and len(record.cells) > self._n_named
            yield self._repair(record) if is_long else record

    def warnings(self) -> list[DataWarning]:
        if not self.skipped:
            return []
        message = "Left out {n} row(s) with too many cells (line {lines})."
        return [DataWarning(message, n=len(self.skipped), lines=_first_lines(self.skipped))]

    def notes(self) -> list[str]:
        if not self._joined:
            return []
        return [
            f"{len(self._joined)} text(s) ran on into columns that have no name, and are joined "
            f"again (line {_first_lines(self._joined)})."
        ]

    def _has_split_texts(self) -> bool:
        """Return whether at least a third of the rows with extra cells look like split texts."""
        ends = (cells[self._n_named - 1 :] for _, cells in self._below_header())
        counts = Counter(_is_split_text(cells) for cells in ends if n_filled(cells[1:]))
        return 2 * counts[True] >= counts[False] and counts[True] > 0

    def _below_header(self) -> Iterator[Record]:
        return (record for record in self._source.records() if record.place > self._start)

    def _repair(self, record: Record) -> Record:
        (place, cells), last, separator = record, self._n_named - 1, self._source.separator or ""
        length = _length(cells)
        if length <= self._n_named:
            return record
        # If a split text is not the last column, there is no way to know where it ends.
        is_shifted = _is_split_text(cells[: self._n_named]) and not self._ends_in_texts
        if self._joins:
            self._joined.add(place)
            return Record(place, [*cells[:last], separator.join(cells[last:length])])
        if length <= self._width and not is_shifted:
            return record
        if self._skips:
            self.skipped.add(place)
            return Record(place, [""] * self._width)
        raise InputError(
            "The row on line {line} has {n} cells, where the table has {width} columns. Put quotes "
            "around any cell that holds {separator!r}, or leave such rows out with {option:True}.",
            line=place,
            n=length,
            width=self._n_named if is_shifted else self._width,
            separator=separator,
            option="skip_ragged",
        )


def _length(cells: list[str]) -> int:
    return max((k for k, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _is_split_text(cells: list[str]) -> bool:
    """Return whether a cell continues the last: it starts with a space, or splits "1,000"."""
    return any(
        (right[0] == " " and count_words(left) > 0)
        or (re.search(r"\D\d{1,3}$", left) and re.match(r"\d{3}\b", right))
        for left, right in pairwise(cells)
        if n_filled([left, right]) == 2
    )


def _first_lines(places: Iterable[int]) -> str:
    return listed(sorted(places), 5)


def find_rows_inside_quotes(
    rows: Iterable[Record], head: list[Record], separator: str
) -> list[DataWarning]:
    starts, ends = ({record.cells[k] for record in head} - {""} for k in (0, -1))
    places = [
        place
        for place, cells in rows
        if any(_contains_rows(cell, separator, starts, ends) for cell in cells)
    ]
    message = (
        f"A quoted cell (line {_first_lines(places)}) runs over lines that look like rows of "
        "their own, and they are read as one text. If its quote is a stray one, remove it."
    )
    return [DataWarning(message)] if places else []


def _contains_rows(cell: str, separator: str, starts: set[str], ends: set[str]) -> bool:
    """Return whether a cell's lines look like rows, as they do between two stray quotes."""

    def is_like(piece: str, others: set[str]) -> bool:
        return piece in others or (is_number(piece) and piece == piece.strip())

    lines = [line.split(separator) for line in re.split("[\r\n]", cell) if line]
    if len(lines) < 2:
        return False
    return all(len(line) > 1 and is_like(line[-1], ends) for line in lines[:-1]) or all(
        len(line) > 1 and line[0] in starts for line in lines[1:]
    )
