"""The base of every report: its data, its text for a terminal, and its page."""

import copy
import html
import textwrap
from functools import cached_property
from typing import Any

from skbert.reporting._classes import printed_class_table
from skbert.reporting._text import aligned, describe_rows
from skbert.utils.files import PathLike, written_whole

# These are in a search's result(), but too long or too technical for the command's JSON.
_DETAILS = ("baseline_metric", "calibration", "cv_results", "cv_predictions", "held_out")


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

    def __init__(self, result: Any, search: Any, X: Any, y: Any, **findings: Any) -> None:
        self._result, self._search, self._X, self._y = result, search, X, y
        file = getattr(X, "attrs", {})
        self._plain = result.to_plain() | {
            "n_rows_left_out": file.get("n_rows", result.n_rows) - result.n_rows,
            "columns": file.get("columns"),
            "classes": result.classes and [str(label) for label in result.classes],
            **findings,
        }
        self.recommendation = "\n\n".join(findings["recommendation"])

    def to_dict(self) -> dict[str, Any]:
        """Return the object that the command prints with ``--json``."""
        return copy.deepcopy({k: v for k, v in self._plain.items() if k not in _DETAILS})

    def write_html(self, path: PathLike) -> None:
        """Write one page that loads nothing and runs no script. It quotes up to 30 texts."""
        with written_whole(path) as file:
            file.write(self._page.encode(errors="backslashreplace"))

    def _heading(self) -> str:
        return describe_rows(self._result, self._plain["columns"])

    def _score_table(self) -> list[list[str]]:
        """Return a header and rows. The last column is a remark."""
        raise NotImplementedError

    def _printed_scores(self) -> list[str]:
        return aligned(self._score_table(), n_left=1)

    def _page_contents(self) -> dict[str, Any]:
        """Return the name of the ``template``, the ``displays``, and the template's own values."""
        raise NotImplementedError

    @cached_property
    def _page(self) -> str:
        from skbert.reporting._html import fill_page

        values = {"heading": self._heading(), "table": self._score_table(), "result": self._plain}
        return fill_page(self._result, self._X, **values, **self._page_contents())

    def _repr_html_(self) -> str:
        # In a frame, the page's styles cannot reach the notebook's.
        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_plain" not in state:
            from skbert.reporting._stored import upgrade_report

            self.__class__, state = upgrade_report(state)
        self.__dict__.update(state)

    def __repr__(self) -> str:
        table, remark = printed_class_table(self._result)
        classes = "\n".join([*aligned(table, n_left=1), textwrap.fill(remark, 79)]).rstrip()
        paragraphs = self._plain["recommendation"]
        advice = (textwrap.fill(text, 79, break_on_hyphens=False) for text in paragraphs)
        blocks = [self._heading(), "\n".join(self._printed_scores()), classes, *advice]
        return "\n\n".join(filter(None, blocks))
