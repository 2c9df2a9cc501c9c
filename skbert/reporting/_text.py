"""The pieces of text that all reports share: numbers, tables and the line about the rows."""

import math
from collections.abc import Callable
from typing import Any

from skbert.model_selection import Result


def figures_for(metric: str, score: float | None) -> Callable[[float | None], str]:
    """Return a function that writes such scores. An error can be tiny in the labels' units."""
    is_small_error = metric.startswith("neg_") and 0 < abs(score or 0) < 0.1
    places = 2 - math.floor(math.log10(abs(score or 1))) if is_small_error else 3
    return lambda value: "-" if value is None else f"{value:.{places}f}"


def figures_of(result: Any) -> Callable[[float | None], str]:
    return figures_for(result.scoring, result.best_score)


def aligned(table: list[list[str]], n_left: int = 0) -> list[str]:
    """The table's first ``n_left`` columns are words, and its last is a remark."""
    lines, widths = [], [max(map(len, column)) for column in zip(*table, strict=True)]
    for *cells, remark in table:
        padded = [(c.ljust if k < n_left else c.rjust)(widths[k]) for k, c in enumerate(cells)]
        lines.append("  ".join([*padded, remark]).rstrip())
    return lines


def describe_folds(result: Any) -> str:
    return f"{result.cv} folds" + " in time order" * result.by_time


def describe_rows(result: Result, columns: Any) -> str:
    n_classes = len(result.classes or ())
    target = f"in {n_classes} classes" if n_classes else "with numeric labels"
    if result.is_multilabel:
        target = f"with any of {n_classes} labels"
    if result.n_texts is not None:
        return f"{result.n_rows:,} spans of {result.n_texts:,} texts, {target}"
    return f"{result.n_rows:,} {'pairs' if 'text_pair' in (columns or ()) else 'texts'} {target}"
