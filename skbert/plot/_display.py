"""What all displays share: their axes, their colours, and labels that stay text."""

import copy
import io
from collections.abc import Sequence
from typing import Any, Self

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colour-blind palette, with grey in place of its faint yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "os^DvPX*<>h"
GREY = "#666666"
# Keeps "$" and "_" in users' words from being read as mathematics or TeX.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display:
    ax_: Any
    figure_: Any

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and set ``ax_`` and ``figure_``."""
        if ax is None:
            from matplotlib import pyplot as plt

            ax = plt.subplots(figsize=self._size(), layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    def to_svg(self, size: tuple[float, float] | None = None) -> str:
        """Draw without a window, and return the SVG. ``size`` is in inches."""
        figure, text = Figure(size or self._size(), layout="constrained"), io.StringIO()
        copy.copy(self).plot(figure.subplots())
        with rc_context({"svg.hashsalt": "skbert"}):  # makes the SVG's ids reproducible
            figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    def _size(self) -> tuple[float, float]:
        return 6.8, 4.2

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


def style_of(position: int) -> dict[str, Any]:
    return {"color": COLORS[position % len(COLORS)], "marker": MARKERS[position % len(MARKERS)]}


def draw_ring(ax: Any, x: Any, y: Any, color: str) -> Any:
    """Circle the chosen point."""
    return ax.scatter(x, y, 150, "none", edgecolors=color)


def layer_axis(ax: Any) -> None:
    ax.set_xlabel("Layer")
    ax.xaxis.set_major_locator(
        MaxNLocator(nbins=15, steps=[1, 2, 4, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.grid(axis="y", alpha=0.25)
    ax.set_axisbelow(True)


def add_legend(
    ax: Any, handles: Sequence[Any], labels: Sequence[Any], *, beside: bool = False, **options: Any
) -> None:
    """Add entries to the axes' legend. Unlike matplotlib, keep labels that start with "_"."""
    entries = dict(zip(*ax.get_legend_handles_labels(), strict=True))
    earlier = getattr(ax, "_skbert_labels", {})
    entries |= {artist: earlier[artist] for artist in ax.get_children() if artist in earlier}
    own = dict(zip(handles, map(str, labels), strict=True))
    ax._skbert_labels = earlier | own
    for artist, label in own.items():
        artist.set_label(label.replace("$", r"\$"))  # for a later call of ax.legend()
    entries |= own
    # Without a layout engine, a legend beside the axes would be cut off.
    if beside and ax.figure.get_layout_engine() is not None:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    options.setdefault("ncols", 1 + (len(entries) - 1) // 16)
    legend = ax.legend(list(entries), [""] * len(entries), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), entries.values(), strict=True):
        text.set(text=label, **AS_TEXT)
