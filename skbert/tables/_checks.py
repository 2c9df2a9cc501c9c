"""Check a table's texts and labels, and add to its warnings."""

from collections import Counter, defaultdict

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import folded, listed
from skbert.tables._table import Table
from skbert.utils.cells import NO_NUMBER

_MAX_CODES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def drop_incomplete(frame: pd.DataFrame, table: Table, *, is_numeric: bool = False) -> pd.DataFrame:
    """Leave out the rows that have no label, or no text on either side of a pair."""
    total, unit = len(frame), table.unit
    for role in ("text", "label"):
        if role in frame:
            is_missing = _is_blank(frame[role])
            if role == "text" and "text_pair" in frame:
                is_missing &= _is_blank(frame.text_pair)
            if role == "label" and is_numeric:
                is_missing |= frame[role].str.strip().str.lower().isin(NO_NUMBER)
            if is_missing.all():
                formulas = ", or, if they are formulas, save it from Excel" if unit == "row" else ""
                message = f"No row has a {role}. Name another column with {{option}}{formulas}."
                raise InputError(message, option=role)
            if is_missing.any():
                places, rows = listed(frame.place[is_missing].tolist(), 5), frame.index[is_missing]
                message = f"Left out {len(rows)} of {total} rows with no {role} ({unit} {places})."
                table.add_warning(message, rows=rows.tolist(), column=role)
                frame = frame[~is_missing].copy()
    return frame


def _is_blank(cells: pd.Series) -> pd.Series:
    return (cells == "") | cells.str.isspace()


def check_not_class_codes(labels: pd.Series, numbers: pd.Series, table: Table) -> None:
    """Class codes such as 1.1 and 1.10 look like numbers, but have few values that repeat."""
    firsts = ~labels.duplicated()
    values = dict(zip(labels[firsts].str.strip(), numbers[firsts], strict=True))
    if len(values) > min(_MAX_CODES, len(labels) / 5):
        return
    counts = Counter(values.values())
    if equal := [label for label, number in values.items() if number % 1 and counts[number] > 1]:
        raise InputError(
            "The labels {labels} could be numbers or the codes of classes. Pass "
            "{option:'regression'} or {option:'classification'}.",
            labels=listed(equal),
            option="task",
        )
    message = (
        f"The labels are read as quantities, but have only {len(values)} values. If they are the "
        "codes of classes, pass {option:'classification'}."
    )
    table.add_warning(message, option="task")


def check_minus_one(labels: pd.Series) -> None:
    """Beside 0, 1, 2 and so on, -1 often marks a row with no label. In -1, 0, 1 it is a class."""
    others = set(labels.unique()) - {"-1"}
    n_rows = (labels == "-1").sum()
    if n_rows and all(map(str.isdecimal, others)) and others - {"0", "1"}:
        raise InputError(
            "The label -1, in {n} of {total} rows, could mean that a row has no label, or be a "
            "class. Pass {option:'-1'} or {task_option:'classification'}.",
            n=n_rows,
            total=len(labels),
            option="missing_label",
            task_option="task",
        )


def warn_of_similar_labels(counts: Counter[str], table: Table) -> None:
    spellings = defaultdict(list)
    for label, count in counts.most_common():
        core = "".join(folded(label).split()).removesuffix(".")
        spellings[core].append(f"{label!r:.40} ({count})")
    alike = [" and ".join(group[:4]) for group in spellings.values() if len(group) > 1]
    if alike:
        table.add_warning(
            f"Some labels differ only in case, spaces or the like: {'; '.join(alike[:5])}. They "
            "count as different classes. If they are one, spell them alike."
        )


def check_total_row(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Warn of a last row such as "Total". It is left out if it lacks the second text of a pair."""
    if folded(frame.text.iloc[-1]).removesuffix(":") not in _TOTALS:
        return frame
    message = f"The last row ({table.unit} {frame.place.iloc[-1]}) looks like a total"
    if "text_pair" in frame and len(frame) > 1 and _is_blank(frame.text_pair).iloc[-1]:
        table.add_warning(
            f"{message}, and is left out.", rows=[int(frame.index[-1])], column="text"
        )
        return frame.iloc[:-1].copy()
    table.add_warning(f"{message}. If it is, delete it.")
    return frame
