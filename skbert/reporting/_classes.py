"""Say how a classifier does on each class, in any kind of report."""

from typing import Any

from skbert.utils.per_class import never_predicted
from skbert.utils.wording import OptionWording

_ROWS_PRINTED = 12


def class_table(result: dict[str, Any], limit: int) -> tuple[list[list[str]], str]:
    """Return the header and a row for each class, and a remark if only the worst are listed."""
    rows = [row for row in result.get("per_class", ()) if row["support"] or row["n_predicted"]]
    noun, remark = "label" if result["task"] == "multilabel" else "class", ""
    if not rows:
        return [], remark
    if len(rows) > limit:
        remark = f"These are the {limit} of {len(rows)} with the lowest F1."
        rows = sorted(rows, key=lambda row: (row["f1"], -row["support"]))[:limit]
    table = [[noun, "precision", "recall", "F1", "support", ""]]
    for row in rows:
        scores = ["-" if row[k] is None else f"{row[k]:.3f}" for k in ("precision", "recall", "f1")]
        mark = "" if row["n_predicted"] else "never predicted"
        table.append([row["class"], *scores, f"{row['support']:,}", mark])
    return table, remark


def printed_class_table(result: dict[str, Any]) -> tuple[list[list[str]], str]:
    """A long name, or one of several lines, would break the columns."""
    table, remark = class_table(result, _ROWS_PRINTED)
    return [[" ".join(name.split())[:40], *rest] for name, *rest in table], remark


def on_unpredicted(result: dict[str, Any], word_option: OptionWording | None) -> str:
    is_multilabel = result["task"] == "multilabel"
    found = never_predicted(
        result.get("per_class", []), result["scoring"], is_multilabel=is_multilabel
    )
    return "" if found is None else found.reword(word_option)


def worst_calibrated(per_class: list[dict[str, Any]]) -> dict[str, Any] | None:
    measured = (row for row in per_class if row["calibration_error"] is not None)
    return max(measured, key=lambda row: row["calibration_error"], default=None)
