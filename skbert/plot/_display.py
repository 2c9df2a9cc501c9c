"""What all displays share: their axes, their colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any, Self

from matplotlib import pyplot as plt
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette, less its yellow, which is faint on white. Shapes repeat what colour says.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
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
            ax = plt.subplots(figsize=self._size(), layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    def _size(self) -> tuple[float, float]:
        return 6.8, 4.2

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


def style_of(position: int) -> dict[str, Any]:
    return {"color": COLORS[position % len(COLORS)], "marker": MARKERS[position % len(MARKERS)]}


def layer_axis(ax: Any) -> None:
    ax.set_xlabel("Layer")
    ax.xaxis.set_major_locator(
        MaxNLocator(nbins=15, steps=[1, 2, 4, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.grid(axis="y", alpha=0.25)
    ax.set_axisbelow(True)


def add_legend(ax: Any, handles: Sequence[Any], labels: Sequence[Any], **options: Any) -> None:
    """Add entries to the axes' legend. A label may start with "_", which matplotlib would hide."""
    entries = getattr(ax, "_skbert_legend", []) if ax.get_legend() else []
    ax._skbert_legend = entries = [*entries, *zip(handles, map(str, labels), strict=True)]
    legend = ax.legend(
        [handle for handle, _ in entries], [""] * len(entries), fontsize="small", **options
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **AS_TEXT)
