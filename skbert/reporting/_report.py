import copy
import html
from functools import cached_property
from typing import Any

from skbert.reporting import _models, _recommendation, _text
from skbert.utils.files import PathLike, written_whole
from skbert.utils.wording import OptionWording

_DETAILS = ("baseline_metric", "calibration", "cv_results", "cv_predictions", "held_out")
_IN_RECOMMENDATION = {"winner", "classes"}


def report(
    search: Any,
    X: Any = None,
    y: Any = None,
    *,
    warnings: list[str] | None = None,
    word_option: OptionWording | None = None,
) -> "Report":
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
    result = search if isinstance(search, dict) else search.result()
    for name, rows in (("X", X), ("y", y)):
        n_rows = None if rows is None else rows.shape[0] if hasattr(rows, "shape") else len(rows)
        if n_rows not in (None, result["n_rows"]):
            raise ValueError(
                f"{name} has {n_rows} rows, but the search had {result['n_rows']}. Pass the rows "
                "that it was fitted on, in the same order."
            )
    recommend = _recommendation.recommend if "layers" in result else _models.recommend
    # The recommendation itself speaks of these: a baseline that wins, a class never predicted.
    own = [
        w["message"] for w in result["warnings"] if not _IN_RECOMMENDATION & {*w.get("fields", ())}
    ]
    found = result | {
        **describe_file(X, result["n_rows"]),
        "classes": result["classes"] and [str(label) for label in result["classes"]],
        "warnings": own if warnings is None else list(warnings),
        "recommendation": recommend(result, word_option),
    }
    if "held_out" in result:
        found |= _models.calibration_of(result["held_out"], result.get("per_class", []))
    return Report(found, None if isinstance(search, dict) else search, X, y)


def describe_file(X: Any, n_rows: int) -> dict[str, Any]:
    file = getattr(X, "attrs", {})
    return {"n_rows_left_out": file.get("n_rows", n_rows) - n_rows, "columns": file.get("columns")}


class Report:
    """What :func:`skbert.report` and :func:`skbert.evaluate` return. The page is drawn on demand.

    Attributes
    ----------
    recommendation : str
        A few short paragraphs, the answer first.

    Examples
    --------
    >>> import numpy as np, skbert
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 3, 8))
    >>> X[:, 1, 0] += 4 * y
    >>> search = skbert.LayerSearchCV("precomputed").fit(X, y)
    >>> skbert.report(search).recommendation[:12]
    'Use layer 1.'
    """

    __module__ = "skbert"

    def __init__(self, result: dict[str, Any], search: Any, X: Any, y: Any) -> None:
        self._result, self._search, self._X, self._y = result, search, X, y
        self.recommendation = "\n\n".join(result["recommendation"])

    def to_dict(self) -> dict[str, Any]:
        """Return the object that the command prints with ``--json``."""
        return copy.deepcopy({k: v for k, v in self._result.items() if k not in _DETAILS})

    def write_html(self, path: PathLike) -> None:
        """Write one page that loads nothing and runs no script. It quotes up to 30 texts."""
        with written_whole(path) as file:
            file.write(self._page.encode(errors="backslashreplace"))

    @cached_property
    def _page(self) -> str:
        from skbert.reporting import _models_page, _page

        page = _page if "layers" in self._result else _models_page
        return page.render_page(self._result, self._search, self._X, self._y)

    def _repr_html_(self) -> str:
        # In a frame, the page's styles cannot reach the notebook's.
        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'

    def __repr__(self) -> str:
        return (_text if "layers" in self._result else _models).as_text(self._result)
