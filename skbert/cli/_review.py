"""Write one sheet for a person: the labels to check, and the unlabelled rows to label first."""

from typing import Any

import pandas as pd

import skbert
from skbert.cli._labelled import texts_of
from skbert.cli._unlabelled import rows_without_label
from skbert.inspection import rows_to_label, suspect_labels
from skbert.tables import open_writer

_ROWS_IN_EACH_LIST = 100
_MIN_SUSPICION = 0.5
_OWN_COLUMNS = ["label", "predicted", "suspicion", "duplicate_lines"]
_OWN_COLUMNS += ["nearest_line", "nearest_label", "nearest_text"]


def write_review(path: str, search: Any, table: pd.DataFrame) -> str:
    """Return a sentence on what was written."""
    to_check, to_label = _to_check(search, table), _to_label(search.best_estimator_, table)
    names = ["line", "task", "text", *["text_pair"] * ("text_pair" in table), *_OWN_COLUMNS]
    rows = [[_as_cell(row.get(name)) for name in names] for row in (*to_check, *to_label)]
    with open_writer(path, names, len(rows)) as write:
        write(rows)
    return (
        f"Wrote {len(to_check)} label(s) to check and {len(to_label)} row(s) to label to {path!r}."
    )


def _to_check(search: Any, table: pd.DataFrame) -> list[dict[str, Any]]:
    found = suspect_labels(search, texts_of(table), table.label)
    is_suspect = found.suspicion.notna() & (found.label != found.predicted)
    if hasattr(search, "classes_"):
        is_suspect &= found.suspicion >= _MIN_SUSPICION
    groups = (is_suspect, found.duplicates.map(bool))
    found = found.loc[
        sorted({k for flags in groups for k in found.index[flags][:_ROWS_IN_EACH_LIST]})
    ]
    lines, nearest = table.line.to_numpy(), table.iloc[found.nearest_row]
    texts = table.iloc[found.row].filter(["line", "text", "text_pair"]).set_axis(found.index)
    return (
        found.join(texts)
        .assign(
            task="check the label",
            suspicion=found.suspicion.round(3),
            duplicate_lines=[lines[rows].tolist() for rows in found.duplicates],
            nearest_line=nearest.line.to_numpy(),
            nearest_text=nearest.text.to_numpy(),
        )
        .to_dict("records")
    )


def _to_label(model: Any, table: pd.DataFrame) -> list[dict[str, Any]]:
    if (rows := rows_without_label(table)).empty:
        return []
    rows = rows.iloc[rows_to_label(model, texts_of(rows), _ROWS_IN_EACH_LIST)]
    predicted = skbert.predict_table(model, texts_of(rows)).iloc[:, 0].to_numpy()
    return rows.assign(task="add a label", predicted=predicted).to_dict("records")


def _as_cell(value: Any) -> Any:
    if isinstance(value, list):
        return "; ".join(map(str, value))
    return None if pd.isna(value) else value
