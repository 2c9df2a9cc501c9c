"""Say how a classifier does on each class, in any kind of report."""

from skbert.model_selection import Result
from skbert.utils.per_class import never_predicted
from skbert.utils.wording import OptionWording

_ROWS_PRINTED = 12
_OF_COVERAGE = "The coverage is the share of rows that are answered, and the accuracy is of those."


def class_table(result: Result, limit: int) -> tuple[list[list[str]], str]:
    """Return the header and a row for each class, and a remark if only the worst are listed."""
    rows = [row for row in result.per_class if row["support"] or row["n_predicted"]]
    noun, remark = "label" if result.is_multilabel else "class", ""
    if not rows:
        return [], remark
    if len(rows) > limit:
        remark = f"These are the {limit} of {len(rows)} with the lowest F1."
        rows = sorted(rows, key=lambda row: (row["f1"], -row["support"]))[:limit]
    titles = {"precision": "precision", "recall": "recall", "f1": "F1"}
    if "coverage" in rows[0]:
        titles |= {"coverage": "coverage", "answered_accuracy": "accuracy"}
        remark += " " * bool(remark) + _OF_COVERAGE
    table = [[noun, *titles.values(), "support", ""]]
    for row in rows:
        scores = ["-" if row[k] is None else f"{row[k]:.3f}" for k in titles]
        mark = "never answered" * (row.get("n_answers") == 0)
        mark = mark if row["n_predicted"] else "never predicted"
        table.append([row["class"], *scores, f"{row['support']:,}", mark])
    return table, remark


def printed_class_table(result: Result) -> tuple[list[list[str]], str]:
    """Shorten each name to one short line, so that the columns stay aligned."""
    table, remark = class_table(result, _ROWS_PRINTED)
    return [[" ".join(name.split())[:40], *rest] for name, *rest in table], remark


def on_unpredicted(result: Result, word_option: OptionWording | None) -> str:
    found = never_predicted(result.per_class, result.scoring, is_multilabel=result.is_multilabel)
    return "" if found is None else found.reword(word_option)
