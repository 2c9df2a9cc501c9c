from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbert.metrics import DiscriminabilityScorer
from skbert.plot._display import COLORS, GREY, Display, add_legend, layer_axis

_AXES = {
    "ratio": ("Discriminability f of a sample", 0.5),
    "silhouette": ("Silhouette of a sample", 0.0),
    "knn": ("Right by the neighbours' vote", None),
}


class DiscriminabilityDisplay(Display):
    """The distribution of the samples' discriminability or silhouette at each layer.

    Parameters
    ----------
    sample_scores : array-like of shape (n,) or (n, n_layers)
    layers : array-like of shape (n_layers,), optional
    criterion : {"ratio", "silhouette", "knn"}, default="ratio"

    Attributes
    ----------
    line_ : matplotlib Line2D
        The means, which are the scores.
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, sample_scores: Any, *, layers: Any = None, criterion: str = "ratio") -> None:
        self.sample_scores = np.asarray(sample_scores, dtype=float).reshape(len(sample_scores), -1)
        self.layers, self.criterion = layers, criterion

    @classmethod
    def from_estimator(cls, scorer: DiscriminabilityScorer, *, ax: Any = None) -> Self:
        """Draw a fitted :class:`skbert.DiscriminabilityScorer`."""
        check_is_fitted(scorer)
        if not hasattr(scorer, "sample_scores_"):
            raise ValueError(
                f"The criterion {scorer.criterion!r} has no value for each sample. Use one of "
                f"{list(_AXES)}, or draw LayerScoreDisplay(scorer.layers_, scorer.score_)."
            )
        layers = getattr(scorer, "layers_", None)
        return cls(scorer.sample_scores_, layers=layers, criterion=scorer.criterion).plot(ax)

    @classmethod
    def from_features(cls, X: Any, y: Any, *, ax: Any = None, **options: Any) -> Self:
        """Score ``X``, of shape (n, d) or (n, n_layers, d), with the scorer's ``options``."""
        return cls.from_estimator(DiscriminabilityScorer(**options).fit(X, y), ax=ax)

    def _draw(self, ax: Any) -> None:
        label, neutral = _AXES[self.criterion]
        layers = np.arange(self.sample_scores.shape[1]) if self.layers is None else self.layers
        order = np.argsort(layers)
        layers, scores = np.asarray(layers)[order], self.sample_scores[:, order]
        varies = np.ptp(scores, axis=0) > 1e-9  # a violin plot fails on constant values
        if varies.any() and self.criterion != "knn":  # its values are only 0 or 1
            violins = ax.violinplot(
                scores[:, varies], layers[varies], widths=0.85, showextrema=False, points=200
            )
            for body in violins["bodies"]:
                body.set(facecolor=COLORS[5], edgecolor=COLORS[0], alpha=0.6, linewidth=0.5)
        bars = ax.vlines(layers, *np.percentile(scores, [25, 75], axis=0), COLORS[0], linewidth=4)
        (self.line_,) = ax.plot(layers, scores.mean(axis=0), "o", mfc="white", mec="black", ms=4)
        entries = [(self.line_, "mean"), (bars, "middle half")]
        if neutral is not None:
            line = ax.axhline(neutral, color=GREY, linestyle="--", linewidth=1, zorder=0)
            entries.append((line, "neutral"))
        layer_axis(ax)
        ax.set_xlim(layers[0] - 0.7, layers[-1] + 0.7)
        if self.layers is None and len(layers) == 1:
            ax.set(xticks=[], xlabel="All samples")
        ax.set_ylabel(label)
        ax.margins(y=0.12)
        add_legend(ax, *zip(*entries, strict=True), ncols=3, loc="upper center")
