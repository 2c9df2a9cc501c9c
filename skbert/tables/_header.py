"""Find the row that names the columns, under any title."""

import re
from collections import Counter

from skbert.exceptions import InputError
from skbert.formats import (
    KNOWN_NAMES,
    TEXT_NAMES,
    Record,
    count_words,
    folded,
    is_number,
    listed,
    n_filled,
)

_MAX_TITLE_ROWS = 20
_MAX_NAME_WORDS = 3
# A cell of a survey's header, and the one below it, as Qualtrics and SurveyMonkey write them.
_SURVEY_CELLS = re.compile(r'(?s)ResponseId\0Response ID|.*\0(\{"ImportId".*|Open-Ended Response)')


def find_survey_header(head: list[Record]) -> list[Record]:
    """If the file is a survey, return its header's rows: names, and then questions or ids."""
    marked = [
        k
        for k in range(1, min(len(head), _MAX_TITLE_ROWS))
        for above, below in zip(head[k - 1].cells, head[k].cells, strict=False)
        if _SURVEY_CELLS.fullmatch(f"{above[:100]}\0{below[:100]}")
    ]
    if not marked:
        return []
    # The questions stand between the names and Qualtrics' ids.
    has_ids = any(cell.startswith('{"ImportId"') for cell in head[marked[0]].cells)
    return head[max(marked[0] - 1 - has_ids, 0) : min(marked[-1], marked[0] + 1) + 1]


def find_header(head: list[Record], wanted: list[str], header: bool | None) -> int | None:
    """Return the header's position in ``head``, or None if there is none."""
    if header is False:
        return None
    asked = {folded(name) for name in wanted if not name.isdecimal()}
    n_names = {k: _count_names(head, k, asked) for k in _candidates(head)}
    best = max(n_names, key=n_names.__getitem__)
    if n_names[best] >= 2:
        return best
    found, *others = n_names
    for later in others:
        is_header = _is_header(head, later)
        if is_header is False and not n_names[later]:
            break
        if n_names[later] > n_names[found]:
            prefers_later = _is_title(head, found, later) or n_filled(head[later].cells) > 1
        else:
            prefers_later = bool(is_header) and not n_names[found] and _is_title(head, found, later)
        found = later if prefers_later else found
    is_header = bool(header or n_names[found]) or _is_header(head, found)
    if is_header is None:
        raise InputError(
            "Its first row, {cells}, could be a header or data. Say which, with {option:True} or "
            "{option:False}.",
            cells=listed(head[found].cells),
            option="header",
        )
    return found if is_header else None


def _candidates(head: list[Record]) -> list[int]:
    """Return the rows that could be the header. A single cell above a wider table is a title."""
    usual = Counter(n_filled(record.cells) for record in head).most_common(1)[0][0]
    starts = [next(k for k, cell in enumerate(cells) if cell.strip()) for _, cells in head]
    # pandas gives its index column no name, so ",text" is a header although it has one cell.
    second = min(starts) + 1
    found = [
        k
        for k, (_, cells) in enumerate(head[:_MAX_TITLE_ROWS])
        if n_filled(cells) >= min(usual, 2) or (usual == 2 and starts[k] == second)
    ]
    return found or [0]


def _is_title(head: list[Record], upper: int, lower: int) -> bool:
    """Return whether the row ``upper`` looks like a title above the row ``lower``."""
    above, below = head[upper].cells, head[lower].cells
    has_gap = head[lower].place > head[lower - 1].place + 1
    return has_gap or n_filled(above) < n_filled(below) or any(c.endswith(":") for c in above)


def _count_names(head: list[Record], position: int, asked: set[str]) -> int:
    """Count the row's cells that are usual or requested column names.

    A word that occurs again in its column is a label, and so is "question" beside a sentence.
    """
    record = head[position]
    names = asked | (KNOWN_NAMES - TEXT_NAMES if _has_sentence(record) else KNOWN_NAMES)

    def is_name(word: str, values: list[str]) -> bool:
        # "text" is a name even if one of the texts below is that same word.
        return word not in values or (
            word == "text" and any(count_words(v) > _MAX_NAME_WORDS for v in values)
        )

    return sum(
        folded(cell) in names and is_name(folded(cell), _column(head, column, record))
        for column, cell in enumerate(record.cells)
    )


def _column(records: list[Record], column: int, but: Record) -> list[str]:
    rows = (cells for _, cells in records if cells != but.cells and column < len(cells))
    return [folded(cells[column]) for cells in rows if cells[column].strip()]


def _has_sentence(record: Record) -> bool:
    return any(
        count_words(cell) > _MAX_NAME_WORDS or cell.endswith((".", "!")) for cell in record.cells
    )


def _is_header(head: list[Record], position: int) -> bool | None:
    """Compare a row with those below it. Return None if that does not decide it."""
    record = head[position]
    cells = [folded(cell) for cell in record.cells]
    if [cell for cell in cells if cell] == [str(k) for k in range(max(n_filled(cells), 2))]:
        return True  # as pandas names columns
    looks_like_data = is_above_numbers = is_above_labels = False
    for column, cell in enumerate(cells):
        values = _column(head[position + 1 :], column, record)
        if not cell or not values:
            continue
        counts = Counter(values)
        if cell in counts:
            looks_like_data = True
        elif sum(map(is_number, values)) > 0.9 * len(values):
            looks_like_data |= is_number(cell)
            is_above_numbers |= not is_number(cell)
        elif sum(count == 1 for count in counts.values()) < 0.05 * len(values):
            is_above_labels = True
    if looks_like_data:
        return None if is_above_numbers and not _has_sentence(record) else False
    if is_above_numbers or (is_above_labels and not _has_sentence(record)):
        return True
    return False if _has_sentence(record) and not is_above_labels else None
