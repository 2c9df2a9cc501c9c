"""Read CSV and TSV with the csv module, which, unlike pandas, gives the line of an error."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from skbert.exceptions import InputError
from skbert.formats._cells import KNOWN_NAMES, count_words, folded, is_number, listed, n_filled
from skbert.formats._encoding import read_blocks, read_lines
from skbert.formats._records import MAX_CHARACTERS, File, Record, Source

_SEPARATORS = ("\t", ";", ",", "|")
_RARE_SEPARATORS = "@^~\x01\x1f§¦"
_ADDRESS = re.compile(r"(^|\s)@\w|\w@[\w-]+\.[a-z]")
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\s*')


def open_delimited(
    file: File, encoding: str, head: list[str], separator: str | None, quote: str | None
) -> Source:
    """``head`` is the file's first lines."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    if sum(line.count("\0") for line in head) > 0.01 * sum(map(len, head)) + 2:
        raise ValueError("It is not a table. Pass a CSV, TSV, Excel, JSON or Parquet file.")
    hint = _EXCELS_HINT.fullmatch(head[0]) if head else None

    def lines() -> Iterator[str]:
        return islice(read_lines(file, encoding), bool(hint), None)

    separator = separator or (hint[1] if hint else _find_separator(head, file.suffix))
    if separator is None:
        return Source(partial(_whole_lines, file, encoding), "line")
    dialect: dict[str, Any] = {"delimiter": separator}
    notes = [f"The separator is {separator!r}."] if separator in _RARE_SEPARATORS else []
    if _has_space_after_separator(head, separator):
        dialect["skipinitialspace"] = True
    if quote is None and _has_single_quotes(head[bool(hint) :], separator):
        quote = "'"
        notes.append("Its cells are quoted with single quotes.")
    # Files with tabs or a rare separator often use no quoting, so a quote may be part of a text.
    may_be_literal = quote is None and separator in "\t" + _RARE_SEPARATORS
    may_be_literal = may_be_literal and any('"' in block for block in read_blocks(file, encoding))
    if may_be_literal and _has_literal_quotes(lines, separator):
        dialect["quoting"] = csv.QUOTE_NONE
    dialect["quotechar"] = quote or '"'
    return Source(lambda: _parse(lines(), dialect, bool(hint)), "line", None, separator, notes)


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


def _whole_lines(file: File, encoding: str) -> Iterator[Record]:
    for number, line in enumerate(read_lines(file, encoding), 1):
        text = line.rstrip("\r\n")
        yield Record(number, [text] if text else [])


def has_equal_widths(head: list[str], separator: str) -> bool:
    return len(set(_widths(head, {"delimiter": separator, "skipinitialspace": True}))) == 1


def has_columns(head: list[str], least_share: float = 0.5) -> bool:
    """Return whether some separator plausibly splits the lines into columns."""
    is_cut = any(_separates_labels(head, separator) for separator in _RARE_SEPARATORS)
    return is_cut or _has_usual_separator(head, least_share)


def _has_usual_separator(head: list[str], least_share: float) -> bool:
    even = [separator for separator in _SEPARATORS if _consistency(head, separator) >= least_share]
    return bool(even) and not (even == [","] and _is_prose(head))


def _find_separator(head: list[str], suffix: str) -> str | None:
    """Return the separator that gives most rows the same width, or None for one text a line."""
    rare = [separator for separator in _RARE_SEPARATORS if _separates_labels(head, separator)]
    if rare and not _has_usual_separator(head, least_share=0.9):
        return rare[0]
    shares = {separator: _consistency(head, separator) for separator in _SEPARATORS}
    best = [separator for separator, share in shares.items() if share == max(shares.values())]
    if shares[best[0]] < (0.9 if suffix == ".txt" else 0.5) or (best == [","] and _is_prose(head)):
        # A spreadsheet quotes texts even in a file of one column, and those quotes must be removed.
        quoted = [
            d for d in (",", ";", "\t") if all(w <= 1 for w in _widths(head, {"delimiter": d}))
        ]
        return quoted[0] if quoted and suffix != ".txt" else None
    best = [separator for separator in best if separator != "|"] or best
    if len(best) > 1 and best[0] != "\t":
        message = f"Its separator could be any of {listed(best)}. Name it with {{option}}."
        raise InputError(message, option="separator")
    return best[0]


def _separates_labels(head: list[str], separator: str) -> bool:
    """Texts may contain a rare separator, so require a header, or labels on one side of it."""
    if not any(separator in line for line in head):
        return False
    rows = [line.rstrip("\r\n").split(separator) for line in head if line.strip()]
    cut = [row for row in rows if len(row) > 1]
    if len(cut) <= 0.9 * len(rows):
        return False
    if sum(folded(cell.strip('"')) in KNOWN_NAMES for cell in cut[0]) > 1:
        return True
    # "Thanks @user" and "write to me@example.com" have repeating endings, but are whole texts.
    if separator == "@" and 2 * sum(bool(_ADDRESS.search(line)) for line in head) > len(cut):
        return False
    return any(_are_labels([row[end] for row in cut]) for end in (0, -1))


def _are_labels(cells: list[str]) -> bool:
    n_short = sum(bool(cell) and count_words(cell) <= 3 for cell in cells)
    return 1 < len(set(cells)) <= (len(cells) + 1) / 2 and n_short > 0.9 * len(cells)


def _has_single_quotes(head: list[str], separator: str) -> bool:
    """Single quotes, unlike apostrophes, enclose whole cells or make the rows' widths agree."""
    spaced = {"delimiter": separator, "skipinitialspace": True}
    opening = re.compile(f"(^|{re.escape(separator)}) *'")
    if not any(opening.search(line) for line in head if "'" in line):
        return False
    try:
        rows = [c for _, c in _parse(head, spaced | {"quotechar": "'"}) if n_filled(c)]
    except ValueError:
        return False
    usual = [cells for cells in _parse_leniently(head, spaced) if n_filled(cells)]
    if len(rows) == len(usual) and all(len(a) == len(b) for a, b in zip(rows, usual, strict=True)):
        return all(any(re.fullmatch("'.*'", cell) for cell in row) for row in usual[1:] or usual)
    single, double = (_share_of_usual_width(list(map(len, each))) for each in (rows, usual))
    return single > double


def _is_prose(head: list[str]) -> bool:
    """Return whether the commas are punctuation in a single column of texts."""
    if head[0].strip().strip('"').casefold() == "text":
        return True
    rows = [cells for cells in _parse_leniently(head, {"skipinitialspace": True}) if len(cells) > 1]
    has_names = any(cell.strip().casefold() in KNOWN_NAMES for row in rows[:3] for cell in row)
    words = {row[-1] for row in rows if not is_number(row[-1])}
    has_labels = 2 * len(words) <= len(rows)
    return _has_space_after_separator(head, ",") and not (has_names or has_labels)


def _consistency(head: list[str], separator: str) -> float:
    """Return the share of rows that have the usual width, under the quoting that suits best."""
    if not any(separator in line for line in head):
        return 0.0
    dialects: list[dict[str, Any]] = [{}]
    if any(' "' in line for line in head):  # spaces matter only before a quote
        dialects.append({"skipinitialspace": True})
    if separator == "\t":
        dialects.append({"quoting": csv.QUOTE_NONE})
    if _has_single_quotes(head, separator):
        dialects.append({"quotechar": "'", "skipinitialspace": True})
    return max(_share_of_usual_width(_widths(head, d | {"delimiter": separator})) for d in dialects)


def _share_of_usual_width(widths: list[int]) -> float:
    counts = Counter(width for width in widths if width > 1)
    return max(counts.values()) / len(widths) if counts else 0.0


def _widths(head: list[str], dialect: dict[str, Any]) -> list[int]:
    return [len(cells) for cells in _parse_leniently(head, dialect) if n_filled(cells)]


def _parse_leniently(head: list[str], dialect: dict[str, Any]) -> Iterator[list[str]]:
    try:
        yield from csv.reader(head, **dialect)
    except csv.Error:  # reported, with its line, when the file is read
        return


def _has_space_after_separator(head: list[str], separator: str) -> bool:
    later = [
        cell for cells in _parse_leniently(head, {"delimiter": separator}) for cell in cells[1:]
    ]
    filled = [cell for cell in later if cell]
    return bool(filled) and sum(cell.startswith(" ") for cell in filled) > 0.95 * len(filled)


def _has_literal_quotes(lines: Callable[[], Iterator[str]], separator: str) -> bool:
    """Return whether the rows are more consistent if quotes are read as ordinary characters."""
    widths = Counter(line.count(separator) + 1 for line in lines() if line.strip())
    usual, n_unquoted = widths.most_common(1)[0] if widths else (1, 0)
    try:
        records = _parse(lines(), {"delimiter": separator})
        quoted = Counter(len(cells) for _, cells in records if n_filled(cells))
    except ValueError:
        return True
    if len(quoted) == 1 < len(widths):  # the widths agree only if quotes enclose cells
        return False
    return usual > 1 and n_unquoted - quoted[usual] > widths.total() - n_unquoted
