"""Name points without letting the names pile up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skbert.plot._display import AS_TEXT, GREY

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_GAPS = np.arange(3, 250, 5)  # in points, from a dot to the edge of its label


def label_points(
    ax: Any, points: np.ndarray, labels: Sequence[Any], bold: Sequence[bool] | None = None
) -> list[Any]:
    """Put each label at the nearest free place, with a line to its dot if that is far.

    Repelling labels from each other, as the usual libraries do, cannot promise that none overlap.
    """
    ax.figure.draw_without_rendering()  # settles the layout, and so the size of the axes
    pixels = ax.figure.dpi / 72
    dots = ax.transData.transform(points).reshape(-1, 2)
    taken = [np.r_[dot - 2 * pixels, dot + 2 * pixels] for dot in dots]
    if ax.get_legend():
        taken.append(ax.get_legend().get_window_extent().extents)
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    to_edge = directions / np.abs(directions).max(axis=1, keepdims=True)
    texts = []
    for row, (point, dot, label) in enumerate(zip(points, dots, labels, strict=True)):
        is_bold = bold is not None and bold[row]
        font = {"fontsize": 10, "weight": "bold"} if is_bold else {"fontsize": 7.5}
        text = ax.text(*point, str(label), ha="center", va="center", **font, **AS_TEXT)
        half = text.get_window_extent().size / 2 + 0.7 * pixels
        centres = (dot + to_edge * half + _GAPS[:, None, None] * pixels * directions).reshape(-1, 2)
        low, high, others = centres - half, centres + half, np.array(taken)
        hits = ((low[:, None] < others[:, 2:]) & (high[:, None] > others[:, :2])).all(axis=2).sum(1)
        is_outside = ((low < ax.bbox.min) | (high > ax.bbox.max)).any(axis=1)
        best = int(np.argmin(hits + len(taken) * is_outside))
        taken.append(np.r_[low[best], high[best]])
        to_data = ax.transData.inverted().transform
        text.set(position=to_data(centres[best]), in_layout=False)
        if best >= len(_ANGLES):
            ends = np.array([point, to_data(dot.clip(low[best], high[best]))])
            ax.plot(*ends.T, color=GREY, linewidth=0.4, zorder=0.5, scalex=False, scaley=False)
        texts.append(text)
    return texts
