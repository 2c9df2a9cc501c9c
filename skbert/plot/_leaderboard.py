from typing import Any, Self

import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from skbert.plot._display import AS_TEXT, GREY, Display, add_legend, draw_ring, style_of


class LeaderboardDisplay(Display):
    """Each candidate's score against its latency, and the frontier.

    Parameters
    ----------
    leaderboard : DataFrame
        As from :meth:`ModelSearchCV.leaderboard`.
    chosen : str, optional
        The winner's name.
    score_name : str, default="Score"

    Attributes
    ----------
    frontier_ : matplotlib Line2D
        Joins the candidates that no faster one beats.
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self, leaderboard: Any, *, chosen: str | None = None, score_name: str = "Score"
    ) -> None:
        self.leaderboard = pd.DataFrame(leaderboard)
        self.chosen, self.score_name = chosen, score_name

    @classmethod
    def from_search(cls, search: Any, *, ax: Any = None) -> Self:
        """Draw a fitted ``ModelSearchCV``."""
        table, scoring = search.leaderboard(), search.result()["scoring"]
        return cls(table, chosen=search.best_name_, score_name=scoring).plot(ax)

    def _draw(self, ax: Any) -> None:
        table = self.leaderboard[self.leaderboard.score.notna()].sort_values("latency_ms")
        front = table[table.on_frontier]
        (self.frontier_,) = ax.plot(
            front.latency_ms, front.score, color=GREY, drawstyle="steps-post", lw=1
        )
        entries = [(self.frontier_, "frontier")]
        for position, (kind, rows) in enumerate(table.groupby("kind")):
            style, points = style_of(position), (rows.latency_ms, rows.score)
            ax.errorbar(*points, rows.std_error, fmt="none", ecolor=style["color"], alpha=0.3)
            entries.append((ax.scatter(*points, 22, zorder=3, **style), kind))
        if len(winner := table[table.name == self.chosen]):
            entries.append((draw_ring(ax, winner.latency_ms, winner.score, "black"), "chosen"))
        ax.set_xscale("log")
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
            minor_formatter=NullFormatter(),
        )
        ax.set_xlabel("Milliseconds for one text, on one thread")
        ax.set_ylabel(self.score_name, **AS_TEXT)
        ax.grid(alpha=0.25)
        ax.margins(0.08)
        add_legend(ax, *zip(*entries, strict=True), beside=True)
