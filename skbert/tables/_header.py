"""Find the row that names the columns, under any title."""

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
        verdict = _is_header(head, later)
        if verdict is False and not n_names[later]:
            break
        if n_names[later] > n_names[found]:
            is_lower = _is_set_apart(head, found, later) or n_filled(head[later].cells) > 1
        else:
            is_lower = bool(verdict) and not n_names[found] and _is_set_apart(head, found, later)
        found = later if is_lower else found
    verdict = bool(header or n_names[found]) or _is_header(head, found)
    if verdict is None:
        raise InputError(
            "Its first row, {cells}, could be a header or data. Say which, with {option:True} or "
            "{option:False}.",
            cells=listed(head[found].cells),
            option="header",
        )
    return found if verdict else None


def _candidates(head: list[Record]) -> list[int]:
    """Leave out titles: a lone cell at the left of a wider table."""
    usual = Counter(n_filled(record.cells) for record in head).most_common(1)[0][0]
    starts = [next(k for k, cell in enumerate(cells) if cell.strip()) for _, cells in head]
    # pandas writes a lone column as ",text" over numbered rows.
    second = min(starts) + 1
    found = [
        k
        for k, (_, cells) in enumerate(head[:_MAX_TITLE_ROWS])
        if n_filled(cells) >= min(usual, 2) or (usual == 2 and starts[k] == second)
    ]
    return found or [0]


def _is_set_apart(head: list[Record], upper: int, lower: int) -> bool:
    above, below = head[upper].cells, head[lower].cells
    has_gap = head[lower].place > head[lower - 1].place + 1
    return has_gap or n_filled(above) < n_filled(below) or any(c.endswith(":") for c in above)


def _count_names(head: list[Record], position: int, asked: set[str]) -> int:
    """A word that comes again in its column, or "question" beside a sentence, is a label."""
    record = head[position]
    names = asked | (KNOWN_NAMES - TEXT_NAMES if _has_sentence(record) else KNOWN_NAMES)

    def is_name(word: str, values: list[str]) -> bool:
        # But one text among sentences may well be the word "text".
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
    """Compare a row with those below it. None means that they do not tell."""
    record = head[position]
    cells = [folded(cell) for cell in record.cells]
    if [cell for cell in cells if cell] == [str(k) for k in range(max(n_filled(cells), 2))]:
        return True  # as pandas names columns
    fits = tops_numbers = tops_labels = False
    for column, cell in enumerate(cells):
        values = _column(head[position + 1 :], column, record)
        if not cell or not values:
            continue
        counts = Counter(values)
        if cell in counts:
            fits = True
        elif sum(map(is_number, values)) > 0.9 * len(values):
            fits |= is_number(cell)
            tops_numbers |= not is_number(cell)
        elif sum(count == 1 for count in counts.values()) < 0.05 * len(values):
            tops_labels = True
    if fits:
        return None if tops_numbers and not _has_sentence(record) else False
    if tops_numbers or (tops_labels and not _has_sentence(record)):
        return True
    return False if _has_sentence(record) and not tops_labels else None
