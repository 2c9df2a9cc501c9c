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
    if not any(row.get("uses_columns") for row in scored):
        return (
            "The other columns are not used, since no model of them could be scored in the limits."
        )
    (best,) = (row for row in scored if row["name"] == result.best_name)
    # A candidate with fewer folds was scored on other rows, which may have been easier.
    others = [row for row in scored if row["uses_columns"] != best["uses_columns"]]
    other = next((row for row in others if row["n_scored"] == best["n_scored"]), others[0])
    rows = "the same" if other["n_scored"] == best["n_scored"] else f"{other['n_scored']:,}"
    scores = f"scores {figures_of(result)(other['score'])} on {rows} rows"
    if best["uses_columns"]:
        return f"From the texts alone, the best model {scores}."
    return f"This model does not use the other columns. With them, {other['name']} {scores}."
