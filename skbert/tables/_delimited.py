"""CSV and TSV. The csv module, unlike pandas' own parser, tells the line of a fault."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from skbert.exceptions import InputError
from skbert.tables._columns import KNOWN_NAMES
from skbert.tables._encoding import read_lines
from skbert.tables._numbers import is_number
from skbert.tables._records import HEAD_ROWS, MAX_CHARACTERS, Record, Source, listed, n_filled

_SEPARATORS = ("\t", ";", ",", "|")
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\s*')


def open_delimited(path: Path, suffix: str, encoding: str, separator: str | None) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    head = list(islice(read_lines(path, encoding), HEAD_ROWS))
    if sum(line.count("\0") for line in head) > 0.01 * sum(map(len, head)) + 2:
        raise ValueError("It is not a table. Pass a CSV, TSV, Excel, JSON Lines or Parquet file.")
    hint = _EXCELS_HINT.fullmatch(head[0]) if head else None

    def lines() -> Iterator[str]:
        return islice(read_lines(path, encoding), bool(hint), None)

    separator = separator or (hint[1] if hint else _find_separator(head, suffix))
    if separator is None:
        return Source(partial(_whole_lines, path, encoding), "line")
    dialect: dict[str, Any] = {"delimiter": separator}
    if _is_spaced(head, separator):
        dialect["skipinitialspace"] = True
    if separator == "\t" and _has_bare_quotes(lines(), lines()):
        dialect["quoting"] = csv.QUOTE_NONE
    return Source(lambda: _parse(lines(), dialect, bool(hint)), "line", separator=separator)


def _parse(lines: Iterable[str], dialect: dict[str, Any], skipped: int = 0) -> Iterator[Record]:
    reader, done = csv.reader(lines, strict=True, **dialect), 0
    try:
        for cells in reader:
            yield Record(skipped + done + 1, cells)
            done = reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell of over {MAX_CHARACTERS:,} characters, or a quote that never closes"
        else:
            problem = "a quote that does not close at the end of its cell"
        raise ValueError(
            f"The row on line {skipped + done + 1} has {problem}. Put such a text in quotes, and "
            "double the quotes inside it."
        ) from error


def _whole_lines(path: Path, encoding: str) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        text = line.rstrip("\r\n")
        yield Record(number, [text] if text else [])


def _find_separator(head: list[str], suffix: str) -> str | None:
    """Take the one that cuts most rows alike. None means that each line is one text."""
    shares = {separator: _evenness(head, separator) for separator in _SEPARATORS}
    best = [separator for separator, share in shares.items() if share == max(shares.values())]
    if shares[best[0]] < (0.9 if suffix == ".txt" else 0.5) or (best == [","] and _is_prose(head)):
        # A spreadsheet quotes the texts of a lone column. A person who types them does not.
        quoted = [
            d for d in (",", ";", "\t") if all(w <= 1 for w in _widths(head, {"delimiter": d}))
        ]
        return quoted[0] if quoted and suffix != ".txt" else None
    best = [separator for separator in best if separator != "|"] or best
    if len(best) > 1 and best[0] != "\t":
        message = f"Its separator could be any of {listed(best)}. Name it with {{option}}."
        raise InputError(message, option="separator")
    return best[0]


def _is_prose(head: list[str]) -> bool:
    """Tell commas that only look regular, and belong to the texts of a lone column."""
    if head[0].strip().strip('"').casefold() == "text":
        return True
    rows = [cells for cells in _leniently(head, {"skipinitialspace": True}) if len(cells) > 1]
    has_names = any(cell.strip().casefold() in KNOWN_NAMES for row in rows[:3] for cell in row)
    words = {row[-1] for row in rows if not is_number(row[-1])}
    has_labels = 2 * len(words) <= len(rows)
    return _is_spaced(head, ",") and not (has_names or has_labels)


def _evenness(head: list[str], separator: str) -> float:
    dialects: list[dict[str, Any]] = [{}, {"skipinitialspace": True}]
    if separator == "\t":
        dialects.append({"quoting": csv.QUOTE_NONE})
    shares = [0.0]
    for dialect in dialects:
        widths = _widths(head, dialect | {"delimiter": separator})
        if counts := Counter(width for width in widths if width > 1):
            shares.append(max(counts.values()) / len(widths))
    return max(shares)


def _widths(head: list[str], dialect: dict[str, Any]) -> list[int]:
    return [len(cells) for cells in _leniently(head, dialect) if n_filled(cells)]


def _leniently(head: list[str], dialect: dict[str, Any]) -> Iterator[list[str]]:
    try:
        yield from csv.reader(head, **dialect)
    except csv.Error:  # reported, with its line, when the file is read
        return


def _is_spaced(head: list[str], separator: str) -> bool:
    """Tell a file that was typed with a space after every separator."""
    later = [cell for cells in _leniently(head, {"delimiter": separator}) for cell in cells[1:]]
    filled = [cell for cell in later if cell]
    return bool(filled) and sum(cell.startswith(" ") for cell in filled) > 0.95 * len(filled)


def _has_bare_quotes(lines: Iterable[str], again: Iterable[str]) -> bool:
    """Many TSV files do not quote. Then a text that starts with a quote would swallow others."""
    widths = Counter(line.count("\t") + 1 for line in lines if line.strip())
    usual, n_bare = widths.most_common(1)[0] if widths else (1, 0)
    try:
        records = _parse(again, {"delimiter": "\t"})
        quoted = Counter(len(cells) for _, cells in records if n_filled(cells))
    except ValueError:
        return True
    if len(quoted) == 1 < len(widths):  # only the quotes make the rows alike
        return False
    return usual > 1 and n_bare - quoted[usual] > widths.total() - n_bare


def swallows_rows(cell: str, separator: str, starts: set[str], ends: set[str]) -> bool:
    """Tell a cell whose lines begin or end as the table's rows do: two stray quotes made it."""

    def is_like(piece: str, others: set[str]) -> bool:
        return piece in others or (is_number(piece) and piece == piece.strip())

    lines = [line.split(separator) for line in cell.splitlines() if line]
    if len(lines) < 2:
        return False
    return all(len(line) > 1 and is_like(line[-1], ends) for line in lines[:-1]) or all(
        len(line) > 1 and line[0] in starts for line in lines[1:]
    )
