"""What all pages share: the template, the pictures, and the tables of mistakes."""

import base64
import math
import platform
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from skbert.model_selection import Result
from skbert.reporting._classes import class_table
from skbert.reporting._text import figures_of
from skbert.text import spans_if_any
from skbert.utils.cells import cell_text
from skbert.utils.target import Target

N_EXAMPLES = 15
_LIBRARIES = ("skbert", "scikit-learn", "numpy", "scipy", "pandas", "torch", "transformers")
_MAX_MATRIX_CLASSES = 25
_MAX_CLASSES_SHOWN = 100
_CONTEXT = 60  # characters on each side of a span
_INCHES = (5.4, 3.6)


def fill_page(
    measured: Result, X: Any, template: str, displays: dict[str, Any], **values: Any
) -> str:
    file = getattr(X, "attrs", {})
    unnamed = "the demo data" if "source" in file else "your texts"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skbert.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": lambda value: figures_of(measured)(value), "typed": _typed}
    return environment.get_template(template).render(
        title=Path(file.get("source", {}).get("path", unnamed)).name,
        class_table=class_table(measured, _MAX_CLASSES_SHOWN),
        notes=file.get("notes", []),
        pictures={name: _as_address(display, name) for name, display in displays.items()},
        versions={"Python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        **values,
    )


def shown_rows(X: Any, labels: Any, predicted: Any) -> tuple[pd.DataFrame, str]:
    """Return each row's label, prediction, number and text, and what the number counts."""
    rows = pd.DataFrame({"label": labels, "predicted": pd.Series(predicted, dtype=object)})
    index = X.index if isinstance(X, pd.Series | pd.DataFrame) else rows.index
    rows["position"], rows["line"], rows["text"] = rows.index, list(index), _as_shown(X)
    return rows, "line" if index.name == "line" else "row"


def confusion(rows: pd.DataFrame, classes: list[Any]) -> dict[str, Any]:
    counts, sizes = Counter(zip(rows.label, rows.predicted, strict=True)), Counter(rows.label)
    fits = len(classes) <= _MAX_MATRIX_CLASSES
    wrong = [(*pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]]
    matrix = (
        {true: [counts[true, guess] for guess in classes] for true in classes} if fits else None
    )
    return {"matrix": matrix, "confusions": wrong[:_MAX_MATRIX_CLASSES], "sizes": sizes}


def _names_in(row: list[Any], target: Target) -> list[str]:
    """A row of several labels is their names, or a 0 or 1 for each."""
    if all(isinstance(item, str) for item in row):
        return row
    return [str(name) for name, flag in zip(target.names, row, strict=True) if flag]


def _is_tested(row: Any) -> bool:
    return row is not None and None not in row


def as_sets(rows: list[Any], target: Target) -> list[str | None]:
    return [
        (", ".join(_names_in(row, target)) or "(none)") if _is_tested(row) else None for row in rows
    ]


def largest_errors(rows: pd.DataFrame) -> dict[str, Any]:
    worst = rows.loc[(rows.label - rows.predicted.astype(float)).abs().nlargest(N_EXAMPLES).index]
    # Three digits of the labels' spread, which a large offset must not use up.
    places = max(2 - math.floor(math.log10(rows.label.std(ddof=0) or 1)), 0)
    shown = [f"{value:.{places}f}" for value in worst.predicted]
    return {"examples": worst.assign(predicted=shown).to_dict("records")}


def _as_shown(X: Any) -> Any:
    if X is None or len(getattr(X, "shape", ())) == 3:
        return ""
    if (spans := spans_if_any(X)) is not None:
        rows = zip(spans.text_ids, spans.starts, spans.ends, strict=True)
        return [_in_context(spans.texts[text], start, end) for text, start, end in rows]
    cells = np.asarray(X, dtype=object)
    return [" | ".join(map(cell_text, row)) for row in cells.reshape(len(cells), -1)]


def _in_context(text: str, start: int, end: int) -> str:
    before = text[:start] if start <= _CONTEXT else "…" + text[start - _CONTEXT : start]
    after = text[end:] if len(text) - end <= _CONTEXT else text[end : end + _CONTEXT] + "…"
    return f"{before}⟦{text[start:end]}⟧{after}"


def _as_address(display: Any, name: str) -> str:
    """As an image, an SVG can run no script, and its ids cannot clash with another's."""
    svg = display.to_svg(None if name == "leaderboard" else _INCHES)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _typed(value: Any, length: int = 60) -> Markup:
    text = str(value).replace("\0", "\ufffd")
    return Markup("<bdi>{}</bdi>").format(text if len(text) <= length else text[:length] + "…")
