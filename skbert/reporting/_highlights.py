"""Mark, in a page's examples, the words that speak most for their predictions."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skbert.ensemble import table_model_in
from skbert.inspection import explain
from skbert.text import as_frame
from skbert.utils.cells import cell_text
from skbert.utils.private_api import take

_N_WORDS, _CHARACTERS_SHOWN, _MAX_PASSES = 3, 400, 32


def highlight(examples: list[dict[str, Any]], model: Any, X: Any, predicted: list[Any]) -> None:
    """Give each example its ``pieces``: stretches of its text, and whether each is marked.

    Only the start of a text is shown, so only that is explained. A model whose rows are no texts
    gets no marks.
    """
    positions, table = [each["position"] for each in examples], table_model_in(model)
    rows = take(X if table is None else as_frame(X), positions)
    if np.asarray(rows, dtype=object).ndim > 2:
        return
    frame = pd.DataFrame(rows, dtype=object).reset_index(drop=True)
    names = list(frame.columns) if table is None else table.text_
    if not all(isinstance(cell, str) for cell in frame.to_numpy().flat) and table is None:
        return
    shown = frame.map(lambda cell: cell_text(cell)[:_CHARACTERS_SHOWN])
    cut = frame.copy()
    cut[names] = shown[names]
    if not isinstance(rows, pd.DataFrame):
        cut = [tuple(row) if row[1:] else row[0] for row in cut.to_numpy().tolist()]
    with suppress(ValueError):  # such as a Pipeline that takes several columns in its own way
        words = explain(
            model, cut, labels=[predicted[k] for k in positions], max_passes=_MAX_PASSES
        )
        words = words if "column" in words else words.assign(column=names[0])
        for row, example in enumerate(examples):
            top = words[(words.row == row) & (words.weight > 0)].nlargest(_N_WORDS, "weight")
            example["pieces"] = []
            for name, cell in shown.iloc[row].items():
                is_cut = len(cell_text(frame.at[row, name])) > len(cell)
                example["pieces"] += [(" | ", False)] * bool(example["pieces"])
                example["pieces"] += _pieces(cell + "…" * is_cut, top[top.column == name])


def _pieces(cell: str, marked: pd.DataFrame) -> list[tuple[str, bool]]:
    cuts = [0, *marked.sort_values("start")[["start", "end"]].to_numpy().ravel(), len(cell)]
    cell = cell.replace("\0", "\ufffd")
    return [(cell[cuts[k] : cuts[k + 1]], k % 2 == 1) for k in range(len(cuts) - 1)]
