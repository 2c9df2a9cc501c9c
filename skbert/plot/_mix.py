from typing import Any, Self

import numpy as np
import pandas as pd

from skbert.plot._display import GREY, Display, add_legend, layer_axis, style_of

_HATCHES = ("", "//", "..", "xx", "\\\\")


class MixWeightsDisplay(Display):
    """The weight that a mix gives each layer.

    Parameters
    ----------
    weights : array-like of shape (n_layers,), or a dict of such by task
    layers : array-like of shape (n_layers,), optional
        By default a Series' index, or else 0, 1, 2 and so on.

    Attributes
    ----------
    bars_ : list of matplotlib BarContainer
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, weights: Any, *, layers: Any = None) -> None:
        self.weights, self.layers = weights, layers

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a fitted ``LayerMixTransformer``, a net with ``mix``, or a Pipeline with one."""
        layers = None
        for step in _steps_of(estimator):
            if hasattr(step, "center_of_gravity_"):
                # Unless it is told the layers' numbers, a mix counts them from 0.
                own = step.layers_ if layers is None or step.layers is not None else layers
                return cls(step.weights_, layers=own).plot(ax)
            if hasattr(step, "mix_weights_"):
                return cls(step.mix_weights_, layers=getattr(step, "layers_", layers)).plot(ax)
            layers = getattr(step, "layers_", layers)
        raise ValueError(
            f"This {type(estimator).__name__} holds no fitted mix. Fit a LayerMixTransformer, or "
            "a neural estimator with mix='softmax'."
        )

    def _draw(self, ax: Any) -> None:
        by_task = self.weights if isinstance(self.weights, dict) else {"weight": self.weights}
        first = pd.Series(next(iter(by_task.values())))
        layers = np.asarray(first.index if self.layers is None else self.layers)
        width = 0.8 / len(by_task)
        self.bars_ = [
            ax.bar(
                layers - 0.4 + width * (position + 0.5),
                weights,
                width,
                color=style_of(position)["color"],
                hatch=_HATCHES[position % len(_HATCHES)],
                edgecolor="white",
            )
            for position, weights in enumerate(by_task.values())
        ]
        even = ax.axhline(np.abs(first).mean(), color=GREY, linestyle="--", linewidth=1)
        ax.axhline(0, color="black", linewidth=0.8)
        layer_axis(ax)
        ax.set_xlim(layers.min() - 0.7, layers.max() + 0.7)
        ax.set_ylabel("Weight in the mix")
        ax.margins(y=0.2)
        add_legend(
            ax, [*self.bars_, even], [*by_task, "an even mix"], ncols=min(len(by_task) + 1, 4)
        )


def _steps_of(estimator: Any) -> list[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "steps"):
        return [inner for _, step in estimator.steps for inner in _steps_of(step)]
    return [estimator]
