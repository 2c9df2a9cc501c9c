"""The reports of the two searches."""

from typing import Any

from skbert.model_selection import LayerSearchResult, ModelSearchResult, read_result
from skbert.reporting import _layers_advice, _models_advice
from skbert.reporting._columns import column_table
from skbert.reporting._confidence import calibration_errors
from skbert.reporting._layers_advice import name_baseline
from skbert.reporting._report import Report
from skbert.reporting._reproduction import write_code
from skbert.reporting._text import aligned, describe_folds, figures_of
from skbert.utils.wording import OptionWording

_ROWS_PRINTED = 12
# The recommendation itself speaks of a warning with one of these fields: a baseline that wins, or
# a class that is never predicted.
_IN_RECOMMENDATION = {"winner", "classes"}


def report(
    search: Any,
    X: Any = None,
    y: Any = None,
    *,
    warnings: list[str] | None = None,
    word_option: OptionWording | None = None,
) -> Report:
    """Say what a search found, and what to do about it.

    Parameters
    ----------
    search : fitted LayerSearchCV or ModelSearchCV, or its result()
    X, y : what the search was fitted on, optional
        With them the page also shows the mistakes, and for layers their separability and a learned
        mix. Examples are numbered by the index of ``X``. Columns from ``read_table`` bring their
        file's name.
    warnings : list of str, optional
        Shown in place of the search's own.
    word_option : callable, optional
        Words the advice to set a parameter, as in ``SkbertError.reword``.

    Returns
    -------
    Report
        ``print`` shows its table, and a notebook shows its page.
    """
    if not (isinstance(search, dict) or hasattr(search, "result")):
        raise TypeError(
            f"report takes a LayerSearchCV, a ModelSearchCV or a result(); got {search!r:.60}."
        )
    result = read_result(search if isinstance(search, dict) else search.result())
    for name, rows in (("X", X), ("y", y)):
        n_rows = None if rows is None else rows.shape[0] if hasattr(rows, "shape") else len(rows)
        if n_rows not in (None, result.n_rows):
            raise ValueError(
                f"{name} has {n_rows} rows, but the search had {result.n_rows}. Pass the rows "
                "that it was fitted on, in the same order."
            )
    own = (w for w in result.warnings if _IN_RECOMMENDATION.isdisjoint(w.get("fields", ())))
    shown = [warning["message"] for warning in own] if warnings is None else list(warnings)
    report_class, fitted = REPORTS[result.type], None if isinstance(search, dict) else search
    findings = report_class.findings(result, word_option)
    return report_class(result, fitted, X, y, warnings=shown, **findings)


class LayerReport(Report):
    _result: LayerSearchResult

    @staticmethod
    def findings(result: LayerSearchResult, word_option: OptionWording | None) -> dict[str, Any]:
        return {"recommendation": _layers_advice.recommend(result, word_option)}

    def _heading(self) -> str:
        model = f"{self._result.model}; " if self._result.model else ""
        return f"{super()._heading()}; {model}{describe_folds(self._result)}"

    def _score_table(self) -> list[list[str]]:
        result = self._result
        titles = {"score": result.scoring, "score_se": "std. error"}
        if result.control:
            titles |= {"control": "control", "selectivity": "selectivity"}
        elif result.scoring == "accuracy" and "balanced_accuracy" in result.layers[0]:
            titles["balanced_accuracy"] = "balanced"
        table = [["layer", *titles.values(), "cost", "weights", ""]]
        for row in result.layers:
            scores = [figures_of(result)(row[name]) for name in titles]
            size = "-" if row["n_parameters"] is None else f"{row['n_parameters'] / 1e6:.1f} M"
            mark = (
                "chosen" if row["chosen"] else "tied with the top" if row["tied_with_best"] else ""
            )
            if row.get("run") == "shared":
                mark = f"{mark}; shared run" if mark else "shared run"
            table.append([str(row["layer"]), *scores, f"{row['relative_cost']:.0%}", size, mark])
        return table

    def _printed_scores(self) -> list[str]:
        result, lines = self._result, aligned(self._score_table())
        if result.baselines:
            metric = result.baseline_metric
            lines += ["", "Baselines:" if metric == result.scoring else f"Baselines ({metric}):"]
        for name, value in result.baselines.items():
            lines.append(f"  {figures_of(result)(value)}  {name_baseline(result, name)}")
        return lines

    def _page_contents(self) -> dict[str, Any]:
        from skbert.reporting._layers_page import layers_page

        result, search, X, y = self._result, self._search, self._X, self._y
        code = search and write_code(search, result, X, y, "summary")
        return layers_page(result, search, X, y) | {"code": code}


class ModelReport(Report):
    _result: ModelSearchResult

    @staticmethod
    def findings(result: ModelSearchResult, word_option: OptionWording | None) -> dict[str, Any]:
        recommendation = _models_advice.recommend(result, word_option)
        return {"recommendation": recommendation} | calibration_errors(result)

    def _heading(self) -> str:
        result = self._result
        noun = "candidate" if result.n_candidates == 1 else "candidates"
        work = f"{result.n_candidates} {noun} scored in {result.seconds:.0f} s"
        return f"{super()._heading()}; {describe_folds(result)}; {work}"

    def _score_table(self) -> list[list[str]]:
        result, figure = self._result, figures_of(self._result)
        table = [["candidate", result.scoring, "±", "rows", "ms", "MB", ""]]
        for row in (row for row in result.leaderboard if row["n_scored"]):
            mark = "tied" if row["tied_with_best"] else "frontier" if row["on_frontier"] else ""
            mark = "chosen" if row["name"] == result.best_name else mark
            costs = f"{row['n_scored']:,}", f"{row['latency_ms']:.1f}", f"{row['size_mb']:.0f}"
            table.append(
                [row["name"], figure(row["score"]), figure(row["std_error"]), *costs, mark]
            )
        return table

    def _printed_scores(self) -> list[str]:
        header, *rows = self._score_table()
        shown = rows[:_ROWS_PRINTED]
        shown += [row for row in rows[_ROWS_PRINTED:] if row[-1] in ("chosen", "frontier")]
        n_more = len(self._result.leaderboard) - len(shown)
        more = [f"… and {n_more} more, behind these or not scored."] if n_more else []
        lines = [*aligned([header, *shown], n_left=1), *more]
        if columns := column_table(self._result):
            columns = [[" ".join(name.split())[:40], *rest] for name, *rest in columns]
            lines += ["", *aligned(columns, n_left=2)]
        return lines

    def _page_contents(self) -> dict[str, Any]:
        from skbert.plot import LeaderboardDisplay
        from skbert.reporting._models_page import model_page

        result, search, X, y = self._result, self._search, self._X, self._y
        rows = result.leaderboard
        display = LeaderboardDisplay(rows, chosen=result.best_name, score_name=result.scoring)
        return model_page(result, search, X, y, leaderboard=display) | {
            "question": "Which model for",
            "table_id": "leaderboard",
            "column_table": column_table(result),
            "predictor": "The winner, on rows that it was not trained on",
            "unscored": [row for row in rows if not row["n_scored"]],
            "code": search and write_code(search, result, X, y, "leaderboard"),
        }


REPORTS: dict[str, Any] = {
    LayerSearchResult.type: LayerReport,
    ModelSearchResult.type: ModelReport,
}
