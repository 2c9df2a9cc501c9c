"""A search's result as text, in the pieces that the terminal and the page share."""

import textwrap
from typing import Any

from skbert.reporting._classes import printed_class_table
from skbert.reporting._recommendation import figures_of, name_baseline


def as_text(result: dict[str, Any]) -> str:
    lines = []
    if result["baselines"]:
        metric = result["baseline_metric"]
        lines += ["", "Baselines:" if metric == result["scoring"] else f"Baselines ({metric}):"]
    for name, value in result["baselines"].items():
        lines.append(f"  {figures_of(result)(value)}  {name_baseline(result, name)}")
    return laid_out(heading(result), [*aligned(layer_table(result)), *lines], result)


def laid_out(title: str, scores: list[str], result: dict[str, Any]) -> str:
    """Put the lines of scores under the title, and then the classes and the recommendation."""
    table, remark = printed_class_table(result)
    blocks = [title, "\n".join(scores), "\n".join([*aligned(table, n_left=1), remark]).rstrip()]
    blocks += [textwrap.fill(text, 79, break_on_hyphens=False) for text in result["recommendation"]]
    return "\n\n".join(filter(None, blocks))


def aligned(table: list[list[str]], n_left: int = 0) -> list[str]:
    """The table's first ``n_left`` columns are words, and its last is a remark."""
    lines, widths = [], [max(map(len, column)) for column in zip(*table, strict=True)]
    for *cells, remark in table:
        padded = [(c.ljust if k < n_left else c.rjust)(widths[k]) for k, c in enumerate(cells)]
        lines.append("  ".join([*padded, remark]).rstrip())
    return lines


def heading(result: dict[str, Any]) -> str:
    model = f"{result['model']}; " if result["model"] else ""
    return f"{describe_rows(result)}; {model}{result['cv']} folds"


def describe_rows(result: dict[str, Any]) -> str:
    target = f"in {len(result['classes'])} classes" if result["classes"] else "with numeric labels"
    if result["task"] == "multilabel":
        target = f"with any of {len(result['classes'])} labels"
    if "n_texts" in result:
        return f"{result['n_rows']:,} spans of {result['n_texts']:,} texts, {target}"
    rows = "pairs" if "text_pair" in (result.get("columns") or ()) else "texts"
    return f"{result['n_rows']:,} {rows} {target}"


def layer_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the header, and then a row for each layer."""
    titles = {"score": result["scoring"], "score_se": "std. error"}
    if result.get("control"):
        titles |= {"control": "control", "selectivity": "selectivity"}
    elif result["scoring"] == "accuracy" and "balanced_accuracy" in result["layers"][0]:
        titles["balanced_accuracy"] = "balanced"
    table = [["layer", *titles.values(), "cost", "weights", ""]]
    for row in result["layers"]:
        scores = [figures_of(result)(row[name]) for name in titles]
        size = "-" if row["n_parameters"] is None else f"{row['n_parameters'] / 1e6:.1f} M"
        mark = "chosen" if row["chosen"] else "tied with the top" if row["tied_with_best"] else ""
        if row.get("run") == "shared":
            mark = f"{mark}; shared run" if mark else "shared run"
        table.append([str(row["layer"]), *scores, f"{row['relative_cost']:.0%}", size, mark])
    return table
