"""Pictures of how layers relate."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skbert.geometry import anisotropy, layer_cka, layer_correlations
from skbert.plot._display import AS_TEXT, Display, add_legend, layer_axis, style_of

_MAX_LAYERS_WITH_NUMBERS = 14


class _LayerMatrixDisplay(Display):
    _quantity: str

    def __init__(self, matrix: pd.DataFrame) -> None:
        self.matrix = matrix

    def _size(self) -> tuple[float, float]:
        return 6.4, 5.2

    def _draw(self, ax: Any) -> None:
        values = self.matrix.to_numpy(dtype=float)
        lowest = np.nanmin(values, initial=0)
        self.im_ = ax.imshow(values, cmap="cividis", vmin=lowest, vmax=1)
        ax.figure.colorbar(self.im_, ax=ax, label=self._quantity, shrink=0.85)
        step = 1 + (max(values.shape) - 1) // 16
        for axis, labels in ((ax.xaxis, self.matrix.columns), (ax.yaxis, self.matrix.index)):
            axis.set_ticks(range(0, len(labels), step), list(map(str, labels[::step])), **AS_TEXT)
            axis.set_label_text(str(labels.name or "layer").capitalize(), **AS_TEXT)
        if max(values.shape) <= _MAX_LAYERS_WITH_NUMBERS:
            for (row, column), value in np.ndenumerate(values):
                color = "white" if value < (1 + lowest) / 2 else "black"
                number = f"{value:.2f}".replace("0.", ".").replace("1.00", "1")
                ax.text(column, row, number, color=color, ha="center", va="center", fontsize=7)


class LayerCorrelationsDisplay(_LayerMatrixDisplay):
    """A heat map of :func:`skbert.geometry.layer_correlations`.

    Drawing sets ``im_``, ``ax_`` and ``figure_``.
    """

    _quantity = "Correlation of a token's states"

    @classmethod
    def from_model(cls, model: Any, texts: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run the analysis with its ``options``, and draw it."""
        return cls(layer_correlations(model, texts, **options)).plot(ax)


class LayerCKADisplay(_LayerMatrixDisplay):
    """A heat map of :func:`skbert.geometry.layer_cka`.

    Drawing sets ``im_``, ``ax_`` and ``figure_``.
    """

    _quantity = "Linear CKA"

    @classmethod
    def from_model(cls, model: Any, texts: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run the analysis with its ``options``, and draw it."""
        return cls(layer_cka(model, texts, **options)).plot(ax)


class AnisotropyDisplay(Display):
    """:func:`skbert.geometry.anisotropy` by layer. Drawing sets ``line_``, ``ax_``, ``figure_``."""

    def __init__(self, cosines: pd.Series, *, name: str | None = None) -> None:
        self.cosines, self.name = cosines, name

    @classmethod
    def from_model(
        cls, model: Any, texts: Any, *, name: str | None = None, ax: Any = None, **options: Any
    ) -> Self:
        """Run the analysis with its ``options``, and draw it. ``name`` goes in a legend."""
        return cls(anisotropy(model, texts, **options), name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        (self.line_,) = ax.plot(self.cosines.index, self.cosines, **style_of(len(ax.lines)))
        layer_axis(ax)
        ax.set(ylabel="Mean cosine between tokens of different texts")
        ax.set_ylim(min(0, self.cosines.min() - 0.02), 1)
        if self.name is not None:
            add_legend(ax, [self.line_], [self.name])
