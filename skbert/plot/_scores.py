from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbert.backends import open_checkpoint
from skbert.plot._display import AS_TEXT, GREY, Display, add_legend, draw_ring, layer_axis, style_of

_BASELINE_NAMES = {
    "tfidf": "TF-IDF",
    "per_word": "per word",
    "majority": "majority class",
    "mean": "the mean",
}
_DASHES = ("--", ":", "-.")


class LayerScoreDisplay(Display):
    """A score by layer, with a band of one standard error, baselines and the chosen layer.

    Several can be drawn on one ``ax``; each takes the next colour.

    Parameters
    ----------
    layers, scores : array-like of shape (n_layers,)
    errors : array-like of shape (n_layers,), optional
    baselines : dict of float, optional
    control : array-like of shape (n_layers,), optional
        The scores on a control task. They are drawn, and so is the selectivity: the gap to them.
    chosen_layer : int, optional
    score_name : str, default="Score"
    name : str, optional
        The line's entry in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        layers: Any,
        scores: Any,
        *,
        errors: Any = None,
        baselines: dict[str, float] | None = None,
        control: Any = None,
        chosen_layer: int | None = None,
        score_name: str = "Score",
        name: str | None = None,
    ) -> None:
        self.layers, self.scores = np.asarray(layers), np.asarray(scores, dtype=float)
        self.errors = None if errors is None else np.asarray(errors, dtype=float)
        self.baselines, self.chosen_layer = dict(baselines or {}), chosen_layer
        self.control = None if control is None else np.asarray(control, dtype=float)
        self.score_name, self.name = score_name, name

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        metric: str | None = None,
        param: str | None = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted ``LayerSearchCV`` or ``GridSearchCV``, each layer at its best candidate.

        Parameters
        ----------
        search : fitted search
        metric : str, optional
            One of the search's metrics. By default the one that selects.
        param : str, optional
            The parameter that holds the layer. By default the one named ``layer`` or ``…__layer``.
        name : str, optional
        ax : matplotlib Axes, optional
        """
        search = search[-1] if hasattr(search, "steps") else search
        check_is_fitted(search, "cv_results_", msg="%(name)s is not a fitted search.")
        results = search.cv_results_
        if "n_resources" in results:
            raise ValueError("A halving search scores layers on different rows. Use GridSearchCV.")
        if "param_kind" in results:
            raise ValueError("A model search mixes kinds and encoders. Use LeaderboardDisplay.")
        metrics = [
            key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")
        ]
        refit = getattr(search, "refit", None)
        selecting = "score" if "score" in metrics else refit if refit in metrics else metrics[0]
        if metric not in (None, *metrics):
            raise ValueError(f"metric must be one of {metrics}; got {metric!r}.")
        param = _layer_parameter(results["params"], param)
        ranks = results[f"rank_test_{selecting}"]
        if hasattr(search, "best_index_"):  # break ties in favour of the chosen candidate
            ranks = ranks - 0.5 * (np.arange(len(ranks)) == search.best_index_)
        row_of: dict[int, int] = {}
        for row in np.argsort(ranks, kind="stable"):
            if param in results["params"][row]:
                row_of.setdefault(_layer_number(search, param, results["params"][row]), row)
        layers = sorted(row_of)
        shown = metric or str(selecting)
        folds = np.column_stack(
            [results[f"split{k}_test_{shown}"] for k in range(search.n_splits_)]
        )
        rows = [row_of[layer] for layer in layers]
        folds = folds[rows]
        errors = folds.std(axis=1, ddof=1) / np.sqrt(folds.shape[1]) if folds.shape[1] > 1 else None
        result = search.result() if hasattr(search, "result") else {}
        scoring = result.get("scoring", search.scoring)
        score_name = scoring if shown == "score" and isinstance(scoring, str) else shown
        has_baselines = score_name == result.get("baseline_metric")
        has_control = result.get("control") and score_name == scoring
        best = getattr(search, "best_params_", {})
        return cls(
            layers,
            folds.mean(axis=1),
            errors=errors,
            baselines=search.baselines_ if has_baselines else None,
            control=results["mean_test_control"][rows] if has_control else None,
            chosen_layer=_layer_number(search, param, best) if param in best else None,
            score_name=score_name,
            name=name,
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        style = style_of(sum(line.get_gid() == "layer scores" for line in ax.lines))
        (self.line_,) = ax.plot(self.layers, self.scores, gid="layer scores", markersize=4, **style)
        has_band = self.errors is not None and np.isfinite(self.errors).any()
        if self.errors is not None and has_band:
            low, high = self.scores - self.errors, self.scores + self.errors
            ax.fill_between(self.layers, low, high, color=style["color"], alpha=0.2, linewidth=0)
        default = "mean ± standard error" if has_band else "score"
        entries = [(self.line_, default if self.name is None else self.name)]
        if self.control is not None:
            entries += self._draw_control(ax, self.control, style["color"])
        for position, (name, value) in enumerate(self.baselines.items()):
            label = f"{_BASELINE_NAMES.get(name, name)}: {value:.3g}"
            if np.isfinite(value) and label not in [line.get_label() for line in ax.lines]:
                line = ax.axhline(value, color=GREY, linestyle=_DASHES[position % 3], linewidth=1.2)
                entries.append((line, label))
        if self.chosen_layer is not None:
            is_chosen = self.layers == self.chosen_layer
            ring = draw_ring(ax, self.layers[is_chosen], self.scores[is_chosen], style["color"])
            entries.append((ring, f"chosen: layer {self.chosen_layer}"))
        layer_axis(ax)
        ax.set_ylabel(self.score_name, **AS_TEXT)
        add_legend(ax, *zip(*entries, strict=True), beside=self.control is not None)

    def _draw_control(self, ax: Any, control: np.ndarray, color: str) -> list[tuple[Any, str]]:
        """Both lines take the score's colour, to tell several displays on one ``ax`` apart."""
        lines = {"control task": (control, "x"), "selectivity": (self.scores - control, "d")}
        prefix = "" if self.name is None else f"{self.name}: "
        style = {"color": color, "markersize": 5, "linewidth": 0.8, "markerfacecolor": "white"}
        return [
            (ax.plot(self.layers, values, marker=marker, gid=label, **style)[0], prefix + label)
            for label, (values, marker) in lines.items()
        ]


def _layer_parameter(candidates: list[dict[str, Any]], param: str | None) -> str:
    names = sorted({name for candidate in candidates for name in candidate})
    found = [n for n in names if (n == param if param else n.split("__")[-1] == "layer")]
    if len(found) != 1:
        raise ValueError(f"Name the parameter that holds the layer with param=, one of {names}.")
    for candidate in candidates:
        if not isinstance(candidate.get(found[0], 0), Integral):
            raise ValueError(f"Only single layers can be drawn; got {candidate[found[0]]!r}.")
    return found[0]


def _layer_number(search: Any, param: str, candidate: dict[str, Any]) -> int:
    """Convert a negative layer to its number from 0, so that -1 is drawn last."""
    layer = int(candidate[param])
    if layer >= 0:
        return layer
    settings, prefix = search.estimator.get_params() | candidate, param.removesuffix("layer")
    if f"{prefix}model" not in settings:
        raise ValueError(f"The place of layer {layer} is not known. Search layers counted from 0.")
    checkpoint = open_checkpoint(settings[f"{prefix}model"], settings.get(f"{prefix}revision"))
    return layer + checkpoint.n_blocks + 1
