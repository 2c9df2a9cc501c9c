"""Displays of a classifier's accuracy against its confidence."""

from typing import Any, Self

import numpy as np

from skbert.plot._display import COLORS, GREY, Display, add_legend
from skbert.utils.confidence import calibration_error, coverage_curve, reliability

_MAX_POINTS = 400


class _ConfidenceDisplay(Display):
    def __init__(self, confidence: Any, is_right: Any, *, weights: Any = None) -> None:
        self.confidence, self.is_right = np.asarray(confidence, float), np.asarray(is_right, bool)
        self.weights = (
            np.ones(len(self.is_right)) if weights is None else np.asarray(weights, float)
        )

    @classmethod
    def from_search(cls, search: Any, *, ax: Any = None) -> Self:
        """Draw the out-of-fold predictions of a fitted ``ModelSearchCV``'s winner."""
        held_out = search.result().get("held_out")
        if not held_out:
            raise ValueError("Only a ModelSearchCV that classifies keeps its winner's confidence.")
        return cls(held_out["confidence"], held_out["is_right"], weights=held_out["weights"]).plot(
            ax
        )


class ReliabilityDisplay(_ConfidenceDisplay):
    """Accuracy against confidence, in 15 equal bins. A calibrated model follows the diagonal.

    Parameters
    ----------
    confidence, is_right : array-like of shape (n,)
    weights : array-like of shape (n,), optional

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_ : matplotlib Axes and Figure
    """

    def _draw(self, ax: Any) -> None:
        rows = self.confidence, self.is_right, self.weights
        mean_confidence, accuracy, shares = reliability(*rows)
        (diagonal,) = ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
        (self.line_,) = ax.plot(mean_confidence, accuracy, color=COLORS[0], linewidth=1)
        dots = ax.scatter(mean_confidence, accuracy, 6 + 300 * shares, COLORS[0])
        ax.set(
            xlabel="Confidence",
            ylabel="Share that is right",
            xlim=(-0.03, 1.05),
            ylim=(-0.03, 1.07),
        )
        ax.grid(alpha=0.25)
        labels = ["calibrated", f"rows, by area (error {calibration_error(*rows):.3f})"]
        add_legend(ax, [diagonal, dots], labels, loc="upper left", markerscale=0.5)


class CoverageDisplay(_ConfidenceDisplay):
    """The accuracy on the most confident rows, against their share of all rows.

    Parameters
    ----------
    confidence, is_right : array-like of shape (n,)
    weights : array-like of shape (n,), optional

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_ : matplotlib Axes and Figure
    """

    def _draw(self, ax: Any) -> None:
        _, coverage, accuracy = coverage_curve(self.confidence, self.is_right, self.weights)
        shown = np.unique(np.linspace(0, len(coverage) - 1, _MAX_POINTS).round().astype(int))
        shown = shown[coverage[shown] >= 0.02]  # the accuracy on so few rows is too noisy
        marker = "o" if len(shown) < 5 else None
        (self.line_,) = ax.plot(coverage[shown], accuracy[shown], color=COLORS[0], marker=marker)
        ax.set(
            xlabel="Share of the rows that is answered",
            ylabel="Share of those that is right",
            xlim=(0, 1.02),
        )
        ax.grid(alpha=0.25)
