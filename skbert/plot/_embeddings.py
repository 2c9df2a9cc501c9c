"""Pictures of the embedding table."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skbert.geometry import EmbeddingCorrelations, embedding_correlations, norm_by_frequency
from skbert.plot._display import COLORS, GREY, Display, add_legend
from skbert.plot._labels import label_points


class EmbeddingCorrelationsDisplay(Display):
    """The histogram of :func:`skbert.geometry.embedding_correlations`, beside a Gaussian table's.

    ``log=True`` shows the tails. Drawing sets ``ax_`` and ``figure_``.
    """

    def __init__(self, correlations: EmbeddingCorrelations, *, log: bool = False) -> None:
        self.correlations, self.log = correlations, log

    @classmethod
    def from_model(cls, model: Any, *, log: bool = False, ax: Any = None, **options: Any) -> Self:
        """Run the analysis with its ``options``, and draw it."""
        return cls(embedding_correlations(model, **options), log=log).plot(ax)

    def _draw(self, ax: Any) -> None:
        table = self.correlations.histogram
        edges = np.append(table.left, table.right.iloc[-1])
        own = ax.stairs(table.share, edges, fill=True, color=COLORS[0], alpha=0.8)
        noise = ax.stairs(table.gaussian_share, edges, color=COLORS[1], linewidth=1.2)
        filled = table[(table.share > 0) | (table.gaussian_share > 0)]
        ax.set(
            xlim=(filled.left.min() - 0.03, filled.right.max() + 0.03),
            xlabel="Correlation between two tokens' embeddings",
            ylabel="Share of pairs",
            yscale="log" if self.log else "linear",
        )
        names = [f"the model: mean {self.correlations.mean:.3f}", "a Gaussian table"]
        add_legend(ax, [own, noise], names, loc="upper right")


class NormByFrequencyDisplay(Display):
    """Embedding norm against frequency, from :func:`skbert.geometry.norm_by_frequency`.

    The ``n_labels`` most frequent words are named. Drawing sets ``ax_`` and ``figure_``.
    """

    def __init__(self, table: pd.DataFrame, *, n_labels: int = 10) -> None:
        self.table, self.n_labels = table, n_labels

    @classmethod
    def from_model(cls, model: Any, corpus: Any, *, n_labels: int = 10, ax: Any = None) -> Self:
        """Run the analysis, and draw it."""
        return cls(norm_by_frequency(model, corpus), n_labels=n_labels).plot(ax)

    def _draw(self, ax: Any) -> None:
        # Shuffle ties: the vocabulary's order correlates with the norm, and would draw stripes.
        table = self.table.sample(frac=1, random_state=0)
        table = table.sort_values("count", ascending=False, kind="stable")
        ranks, norms = np.arange(1, len(table) + 1), table["norm"].to_numpy()
        opacity = np.clip(30 / np.sqrt(ranks * 10), 0.12, 1)
        dots = ax.scatter(ranks, norms, 8, COLORS[0], alpha=opacity, linewidths=0, rasterized=True)
        # The trend line joins the medians of bins that are equally wide on the logarithmic axis.
        medians = pd.DataFrame({"rank": ranks, "norm": norms}).groupby(np.log2(ranks) // 1).median()
        (trend,) = ax.plot(medians["rank"][2:], medians["norm"][2:], color=COLORS[1])
        ax.set(
            xscale="log", xlabel="Rank by frequency in the corpus", ylabel="Norm of the embedding"
        )
        ax.grid(alpha=0.25, color=GREY, linewidth=0.3)
        add_legend(ax, [dots, trend], ["a token", "median"], loc="upper left")
        named = slice(self.n_labels)
        label_points(ax, np.column_stack([ranks, norms])[named], list(table.index[named]))
