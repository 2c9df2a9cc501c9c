"""Say how a table's columns were read, and what they add to its texts."""

from skbert.model_selection import ModelSearchResult
from skbert.reporting._text import figures_of
from skbert.utils.cells import ColumnType

_UNUSED = {each.value for each in ColumnType if not each.is_feature}


def column_table(result: ModelSearchResult) -> list[list[str]]:
    """Return a header and a row for each column, the most important first; or nothing."""
    if len(result.column_summary) < 2:
        return []
    figure, table = figures_of(result), [["column", "read as", "importance", "±", ""]]
    rows = sorted(
        result.column_summary,
        key=lambda row: (row["importance"] is None, -(row["importance"] or 0)),
    )
    for row in rows:
        scores = figure(row["importance"]), figure(row["std_error"])
        table.append([row["column"], row["type"], *scores, "not used" * (row["type"] in _UNUSED)])
    return table


def on_columns(result: ModelSearchResult) -> str:
    if all(row["type"] in _UNUSED for row in result.column_summary[1:]):
        return ""
    scored = [row for row in result.leaderboard if row["n_scored"]]
    if not (sums := [row for row in scored if row.get("uses_columns")]):
        return (
            "The other columns are not used, since no model of them could be scored in the limits."
        )
    alone = next(row for row in scored if not row["uses_columns"])
    (best,) = (row for row in scored if row["name"] == result.best_name)
    figure = figures_of(result)
    if best["uses_columns"]:
        return f"From the texts alone, the best model scores {figure(alone['score'])}."
    return (
        f"This model does not use the other columns. The best one that does, {sums[0]['name']}, "
        f"scores {figure(sums[0]['score'])}, and the columns' importances are those in that model."
    )
