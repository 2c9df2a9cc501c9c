"""Label the points of a scatter plot so that the labels do not overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from skbert.plot._display import AS_TEXT, GREY

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_GAPS = np.arange(3, 250, 5)  # in points, from a dot to the edge of its label


def label_points(
    ax: Any, points: np.ndarray, labels: Sequence[Any], bold: Sequence[bool] | None = None
) -> list[Any]:
    """Return the text artists. Their positions are recomputed whenever the axes are drawn."""
    texts = []
    for row, (point, label) in enumerate(zip(points, map(str, labels), strict=True)):
        is_bold = bold is not None and bold[row]
        font = {"fontsize": 10, "weight": "bold"} if is_bold else {"fontsize": 7.5}
        shown = (
            label if any(map(str.isalnum, label)) else f'"{label}"'
        )  # "." would look like a point
        text = ax.text(*point, shown, ha="center", va="center", clip_on=True, **font, **AS_TEXT)
        text.set(in_layout=False, path_effects=[withStroke(linewidth=1.5, foreground="white")])
        texts.append(text)
    leaders = _LeaderLines(points, texts)
    ax.add_collection(leaders, autolim=False)
    leaders.place()
    return texts


class _LeaderLines(LineCollection):
    """The lines from points to distant labels. They are drawn first, and position the labels.

    Each label takes the nearest free place. Repelling labels from each other, as the usual
    libraries do, cannot promise that none overlap, and does not follow a change of size.
    """

    def __init__(self, points: np.ndarray, texts: list[Any]) -> None:
        super().__init__([], colors=GREY, linewidths=0.4, zorder=0.5)
        self._points, self._texts = points, texts

    def draw(self, renderer: Any) -> None:
        self.place(renderer)
        super().draw(renderer)

    def place(self, renderer: Any = None) -> None:
        ax: Any = self.axes
        pixels, to_data = ax.figure.dpi / 72, ax.transData.inverted().transform
        dots = ax.transData.transform(self._points).reshape(-1, 2)
        taken = [np.r_[dot - 2 * pixels, dot + 2 * pixels] for dot in dots]
        if ax.get_legend():
            taken.append(ax.get_legend().get_window_extent(renderer).extents)
        to_edge = _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True)
        offsets, segments = _GAPS[:, None, None] * pixels * _DIRECTIONS, []
        for point, dot, text in zip(self._points, dots, self._texts, strict=True):
            half = text.get_window_extent(renderer).size / 2 + np.array([2, 0.7]) * pixels
            centres = (dot + to_edge * half + offsets).reshape(-1, 2)
            low, high, others = centres - half, centres + half, np.array(taken)
            hits = ((low[:, None] < others[:, 2:]) & (high[:, None] > others[:, :2])).all(axis=2)
            is_outside = ((low < ax.bbox.min) | (high > ax.bbox.max)).any(axis=1)
            best = int(np.argmin(hits.sum(axis=1) + len(taken) * is_outside))
            taken.append(np.r_[low[best], high[best]])
            text.set_position(to_data(centres[best]))
            if best >= len(_ANGLES):
                segments.append([point, to_data(dot.clip(low[best], high[best]))])
        self.set_segments(segments)
