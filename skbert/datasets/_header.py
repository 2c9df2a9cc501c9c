"""Find the row that names the columns, under any title."""

from collections import Counter

from skbert.datasets._columns import KNOWN_NAMES, count_words
from skbert.datasets._numbers import is_number
from skbert.datasets._records import Record, folded, listed, n_filled

_MOST_TITLE_ROWS = 20
_MOST_WORDS_IN_A_NAME = 3


def find_header(head: list[Record], wanted: list[str], header: bool | None) -> int | None:
    """Return the header's position in ``head``, or None if there is none."""
    if header is False:
        return None
    usual = Counter(n_filled(record.cells) for record in head).most_common(1)[0][0]
    first = next(k for k, record in enumerate(head) if n_filled(record.cells) >= min(usual, 2))
    names = KNOWN_NAMES | {folded(name) for name in wanted if not name.isdecimal()}
    counts = [_count_names(head, k, names) for k in range(min(len(head), _MOST_TITLE_ROWS))]
    best = counts.index(max(counts))
    is_set_apart = best > 0 and head[best].place > head[best - 1].place + 1
    if counts[best] >= 2 or (counts[best] and (best <= first or is_set_apart)):
        return best
    if header or _is_header(head[first], head[first + 1 :]):
        return first
    return None


def _count_names(head: list[Record], position: int, names: set[str]) -> int:
    """A word that comes again in its column, such as the label "question", is no name."""
    record = head[position]
    return sum(
        folded(cell) in names and folded(cell) not in _column(head, column, record)
        for column, cell in enumerate(record.cells)
    )


def _column(records: list[Record], column: int, but: Record) -> list[str]:
    rows = (cells for _, cells in records if cells != but.cells and column < len(cells))
    return [folded(cells[column]) for cells in rows if cells[column].strip()]


def _is_header(record: Record, rest: list[Record]) -> bool:
    cells = [folded(cell) for cell in record.cells]
    if [cell for cell in cells if cell] == [str(k) for k in range(n_filled(cells))]:
        return True  # as pandas names columns
    has_sentence = any(
        count_words(cell) > _MOST_WORDS_IN_A_NAME or cell.endswith((".", "!")) for cell in cells
    )
    fits = tops_numbers = tops_labels = False
    for position, cell in enumerate(cells):
        values = _column(rest, position, record)
        if not cell or not values:
            continue
        counts = Counter(values)
        if sum(map(is_number, values)) > 0.9 * len(values):
            fits |= is_number(cell)
            tops_numbers |= not is_number(cell)
        elif cell in counts:
            fits = True
        elif sum(count == 1 for count in counts.values()) < 0.05 * len(values):
            tops_labels = True
    if tops_numbers or (tops_labels and not has_sentence and not fits):
        return True
    if fits or (has_sentence and not tops_labels):
        return False
    raise ValueError(
        f"Its first row, {listed(record.cells)}, could be a header or data. Say which, with "
        "header=True or header=False."
    )
