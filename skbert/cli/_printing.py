"""A search's result as text, in the pieces that the terminal and the report share."""

import textwrap
from typing import Any

from skbert.cli._messages import printable
from skbert.cli._recommendation import BASELINE_NAMES, figures_of


def print_search(result: dict[str, Any]) -> None:
    print(printable(heading(result)), end="\n\n")
    print_table(layer_table(result))
    print("\nBaselines:")
    for name, value in result["baselines"].items():
        print(f"  {figures_of(result)(value)}  {BASELINE_NAMES[name]}")
    for paragraph in result["recommendation"]:
        print("\n" + textwrap.fill(paragraph, 79, break_on_hyphens=False), flush=True)


def heading(result: dict[str, Any]) -> str:
    target = f"in {len(result['classes'])} classes" if result["classes"] else "with numeric labels"
    return f"{result['n_rows']:,} texts {target}; {result['model']}; {result['cv']} folds"


def layer_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the header, and then a row for each layer."""
    extra = ["balanced_accuracy"] if result["classes"] and result["scoring"] == "accuracy" else []
    table = [
        [
            "layer",
            result["scoring"],
            "std. error",
            *["balanced"] * len(extra),
            "cost",
            "weights",
            "",
        ]
    ]
    for row in result["layers"]:
        scores = [figures_of(result)(row[name]) for name in ("score", "score_se", *extra)]
        costs = [f"{row['relative_cost']:.0%}", f"{row['n_parameters'] / 1e6:.1f} M"]
        mark = "chosen" if row["chosen"] else "tied with the top" if row["tied_with_best"] else ""
        table.append([str(row["layer"]), *scores, *costs, mark])
    return table


def print_table(table: list[list[str]]) -> None:
    """Align figures to the right. The last column holds remarks."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for *cells, remark in table:
        print("  ".join([*map(str.rjust, cells, widths), remark]).rstrip())
