"""Pictures of words: analogies, neighbours and projections."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import colormaps

from skbert.geometry import AnalogyRanks, evaluate_analogies, nearest_words, project_words
from skbert.plot._display import AS_TEXT, COLORS, Display, add_legend, style_of
from skbert.plot._labels import label_points

_OTHER_SOURCES: dict[Any, dict[str, Any]] = {
    "table": {"color": "black", "linestyle": ":", "label": "embedding table"},
    "baseline": {"color": COLORS[1], "linestyle": "--", "label": "baseline"},
}


class AnalogyDisplay(Display):
    """The top-k curves of :func:`skbert.geometry.evaluate_analogies`, a line for each layer.

    ``max_k``, ``direction``, ``query_words`` and ``shared`` are as in ``AnalogyRanks.top_k``.
    Drawing sets ``lines_``, ``ax_`` and ``figure_``.
    """

    def __init__(
        self,
        ranks: AnalogyRanks,
        *,
        max_k: int = 100,
        direction: str = "forward",
        query_words: bool = False,
        shared: bool = False,
    ) -> None:
        self.ranks, self.query_words = ranks, query_words
        self.curves = ranks.top_k(
            max_k, direction=direction, query_words=query_words, shared=shared
        )

    @classmethod
    def from_model(cls, model: Any, questions: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run the analysis and draw it. ``options`` are its own, and the constructor's."""
        names = ("max_k", "direction", "query_words", "shared")
        own = {name: options.pop(name) for name in names if name in options}
        return cls(evaluate_analogies(model, questions, **options), **own).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 7.2, 4.4

    def _draw(self, ax: Any) -> None:
        deepest = max([1, *(s for s in self.curves if s not in _OTHER_SOURCES)])
        self.lines_ = []
        for source, curve in self.curves.items():
            style = _OTHER_SOURCES.get(source) or {
                "color": colormaps["viridis"](0.92 * source / deepest),
                "marker": style_of(source)["marker"],
                "label": f"layer {source}",
            }
            self.lines_ += ax.plot(curve.index, curve, markevery=0.2, markersize=3.5, **style)
        others = "with" if self.query_words else "without"
        ax.set(xscale="log", ylim=(0, 1), ylabel="Share of answers among the k nearest")
        ax.set_xlabel(f"k, {others} the query words among the candidates")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.grid(alpha=0.25)
        labels = [line.get_label() for line in self.lines_]
        add_legend(ax, self.lines_, labels, beside=True)


class NearestWordsDisplay(Display):
    """The neighbours from :func:`skbert.geometry.nearest_words`, as dots at their distances.

    Drawing sets ``ax_`` and ``figure_``.
    """

    def __init__(self, neighbors: pd.DataFrame) -> None:
        self.neighbors = neighbors

    @classmethod
    def from_model(cls, model: Any, words: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run the analysis with its ``options``, and draw it."""
        return cls(nearest_words(model, words, **options)).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6, 1.2 + 0.19 * len(self.neighbors)

    def _draw(self, ax: Any) -> None:
        table = self.neighbors.reset_index(drop=True)
        groups = dict(list(table.groupby("word", sort=False)))
        dots = [
            ax.scatter(group.distance, group.index, **style_of(position))
            for position, group in enumerate(groups.values())
        ]
        ax.set_yticks(table.index, table.neighbor.tolist(), fontsize="small", **AS_TEXT)
        distance = f"{table.attrs.get('metric', '')} distance".strip().capitalize()
        ax.set(ylim=(len(table) - 0.3, -0.7), xlabel=distance, ylabel="Neighbour")
        ax.grid(axis="y", alpha=0.25)
        ax.set_axisbelow(True)
        add_legend(ax, dots, list(groups), title="Near", beside=True)


class WordProjectionDisplay(Display):
    """The words of :func:`skbert.geometry.project_words`, marked by the chosen word they are near.

    Drawing sets ``texts_``, ``ax_``, ``figure_``.
    """

    def __init__(self, projection: pd.DataFrame) -> None:
        self.projection = projection

    @classmethod
    def from_model(cls, model: Any, words: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run the analysis with its ``options``, and draw it."""
        return cls(project_words(model, words, **options)).plot(ax)

    def _size(self) -> tuple[float, float]:
        scale = max(1, np.sqrt(len(self.projection) / 80))
        return 8 * scale, 5.6 * scale

    def _draw(self, ax: Any) -> None:
        table = self.projection.sort_values("chosen", ascending=False, kind="stable")
        groups = dict(list(table.groupby("near", sort=False)))
        dots = [
            ax.scatter(group.x, group.y, np.where(group.chosen, 60, 16), **style_of(position))
            for position, group in enumerate(groups.values())
        ]
        shares = table.attrs.get("explained_variance_ratio")
        for position, axis in enumerate((ax.xaxis, ax.yaxis)):
            share = f" ({shares[position]:.0%} of the variance)" if shares else ""
            axis.set_label_text(f"Principal component {position + 1}{share}", **AS_TEXT)
        ax.margins(0.1)
        if not table.chosen.all():
            add_legend(ax, dots, list(groups), title="Near", beside=True)
        points = table[["x", "y"]].to_numpy()
        self.texts_ = label_points(ax, points, list(table.index), table.chosen.tolist())
