from typing import Any, Self

import numpy as np

from skbert.plot._display import AS_TEXT, COLORS, Display, add_legend, draw_ring
from skbert.plot._labels import label_points


class LayerCostDisplay(Display):
    """Each layer's score against the size of the model that it needs.

    Parameters
    ----------
    layers, scores, n_parameters : array-like of shape (n_layers,)
    errors : array-like of shape (n_layers,), optional
    chosen_layer : int, optional
    score_name : str, default="Score"

    Attributes
    ----------
    frontier_ : matplotlib Line2D
        Joins the layers that beat every cheaper one.
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        layers: Any,
        scores: Any,
        n_parameters: Any,
        *,
        errors: Any = None,
        chosen_layer: int | None = None,
        score_name: str = "Score",
    ) -> None:
        self.layers, self.scores = np.asarray(layers), np.asarray(scores, dtype=float)
        self.n_parameters = np.asarray(n_parameters, dtype=float)
        self.errors = None if errors is None else np.asarray(errors, dtype=float)
        self.chosen_layer, self.score_name = chosen_layer, score_name

    @classmethod
    def from_search(cls, search: Any, *, ax: Any = None) -> Self:
        """Draw a fitted ``LayerSearchCV`` that was given texts."""
        table = search.summary() if hasattr(search, "summary") else None
        if table is None or table.n_parameters.isna().any():
            raise ValueError("Only a LayerSearchCV over texts knows what its layers cost.")
        options = {"chosen_layer": search.best_layer_, "score_name": search.result()["scoring"]}
        return cls(
            table.layer, table.score, table.n_parameters, errors=table.score_se, **options
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        shown = [k for k in np.argsort(self.layers) if np.isfinite(self.scores[k])]
        layers, scores = self.layers[shown], self.scores[shown]
        sizes = self.n_parameters[shown] / 1e6
        errors = None if self.errors is None else self.errors[shown]
        ax.errorbar(
            sizes, scores, errors, fmt="o", color=COLORS[0], ms=4, ecolor=COLORS[5], elinewidth=1
        )
        on_frontier = scores > np.r_[-np.inf, np.maximum.accumulate(scores)[:-1]]
        (self.frontier_,) = ax.plot(
            sizes[on_frontier], scores[on_frontier], color=COLORS[0], linewidth=1.2
        )
        entries = [(self.frontier_, "better than every cheaper layer")]
        is_chosen = layers == self.chosen_layer
        if is_chosen.any():
            ring = draw_ring(ax, sizes[is_chosen], scores[is_chosen], COLORS[0])
            entries.append((ring, f"chosen: layer {self.chosen_layer}"))
        ax.set_xlabel("Weights of the model, in millions")
        ax.set_ylabel(self.score_name, **AS_TEXT)
        ax.grid(axis="y", alpha=0.25)
        ax.margins(0.08)
        add_legend(ax, *zip(*entries, strict=True))
        label_points(ax, np.column_stack([sizes, scores]), layers.tolist(), is_chosen.tolist())
