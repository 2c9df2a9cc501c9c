"""The page of a search over layers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skbert import plot
from skbert.exceptions import SkbertWarning
from skbert.features import BertLayerFeaturizer, FrozenFeaturizer, LayerMixTransformer
from skbert.metrics import DiscriminabilityScorer
from skbert.model_selection import LayerSearchResult
from skbert.reporting._html import N_EXAMPLES, confusion, largest_errors, shown_rows
from skbert.reporting._layers_advice import name_baseline
from skbert.text import spans_if_any
from skbert.utils.layer_axis import layers_of
from skbert.utils.private_api import take
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

# Separability takes n² time, and the mix holds all layers at once.
_MAX_ROWS = 10_000
_MIN_ROWS_PER_CLASS = 5


def layers_page(result: LayerSearchResult, search: Any, X: Any, y: Any) -> dict[str, Any]:
    displays, details = _search_displays(result), {}
    target = None if y is None else result.read_target(y)
    if target is not None and target.y.ndim == 1:
        with ignoring(SkbertWarning):  # the search has reported these
            details = _look_at_rows(result, search, X, target, displays)
    return details | {
        "template": "layers.html",
        "displays": displays,
        "predictor": f"Layer {result.best_layer}, on rows that it was not trained on",
        "baseline_names": {name: name_baseline(result, name) for name in result.baselines},
    }


def _look_at_rows(
    result: LayerSearchResult, search: Any, X: Any, target: Target, displays: dict[str, Any]
) -> dict[str, Any]:
    """Return the mistakes, and add to ``displays`` those that need the layers' vectors."""
    rows, unit = shown_rows(X, target.y, result.cv_predictions)
    tested = rows[rows.predicted.notna()]
    found = (
        largest_errors(tested)
        if target.is_regression
        else confusion(tested, target.classes.tolist())
    )
    found["unit"] = unit
    sample, layers = _sample(rows, target, X), [row["layer"] for row in result.layers]
    stack = None if X is None else _stack(search, take(X, sample.index), layers)
    if stack is not None:
        displays |= _layer_displays(stack, target.take(sample.index), layers, result.task)
        found["n_sampled"] = len(sample)
        if target.is_single_label:
            found |= _worst_placed(stack[:, layers.index(result.best_layer)], sample)
    return found


def _stack(search: Any, X: Any, layers: list[int]) -> np.ndarray | None:
    """Return the layers' vectors, where the search read them as they are."""
    if search is None or hasattr(search.probe, "layer") or search.probe == "fine-tune":
        return None
    if search.featurizer == "precomputed":
        held = layers_of(X) or range(np.shape(X)[1])
        return np.asarray(X)[:, [held.index(layer) for layer in layers]]
    featurizer = BertLayerFeaturizer() if search.featurizer is None else clone(search.featurizer)
    if not (isinstance(featurizer, FrozenFeaturizer) and featurizer.pooling):
        return None
    return featurizer.set_params(layer=layers).set_output(transform="default").fit_transform(X)


def _sample(rows: pd.DataFrame, target: Target, X: Any) -> pd.DataFrame:
    """Take rows at random, but a few of each class first, so that no rare one is lost."""
    shuffled = rows.sample(frac=1, random_state=0)
    if (spans := spans_if_any(X)) is not None:  # take whole texts, so that fewer are encoded
        ranks = np.random.default_rng(0).permutation(len(spans.texts))
        shuffled = rows.iloc[np.argsort(ranks[spans.text_ids], kind="stable")]
    if target.is_single_label:
        is_spare = shuffled.groupby("label").cumcount() >= _MIN_ROWS_PER_CLASS
        shuffled = pd.concat([shuffled[~is_spare], shuffled[is_spare]])
    return shuffled.iloc[:_MAX_ROWS].sort_index()


def _search_displays(result: LayerSearchResult) -> dict[str, Any]:
    summary, scoring = pd.DataFrame(result.layers), result.scoring
    line = summary.layer, summary.score
    shared = {
        "errors": summary.score_se,
        "chosen_layer": result.best_layer,
        "score_name": scoring,
    }
    baselines = result.baselines if result.baseline_metric == scoring else {}
    baselines = {name: value for name, value in baselines.items() if value is not None}
    displays: dict[str, Any] = {
        "score": plot.LayerScoreDisplay(*line, baselines=baselines, **shared)
    }
    if result.control:
        displays["control"] = plot.LayerScoreDisplay(*line, control=summary.control, **shared)
        displays["selectivity"] = plot.LayerScoreDisplay(
            summary.layer,
            summary.selectivity,
            errors=summary.selectivity_se,
            score_name="selectivity",
        )
    if summary.n_parameters.notna().all():
        displays["cost"] = plot.LayerCostDisplay(*line, summary.n_parameters, **shared)
    return displays


def _layer_displays(
    stack: np.ndarray, target: Target, layers: list[int], task: str
) -> dict[str, Any]:
    criterion, name = ("logme", "LogME") if target.is_regression else ("h_score", "H-score")
    scores = DiscriminabilityScorer(criterion, task=task).fit(stack, target.y).score_
    displays: dict[str, Any] = {
        "separability": plot.LayerScoreDisplay(layers, scores, score_name=name, name=name)
    }
    if target.is_single_label:
        ratios = DiscriminabilityScorer().fit(stack, target.y).sample_scores_
        displays["ratios"] = plot.DiscriminabilityDisplay(ratios, layers=layers)
    mix = LayerMixTransformer(layer_norm=True, task=task).fit(stack, target.y)
    return displays | {"mix": plot.MixWeightsDisplay(mix.weights_, layers=layers)}


def _worst_placed(vectors: np.ndarray, sample: pd.DataFrame) -> dict[str, Any]:
    scorer = DiscriminabilityScorer("knn", n_neighbors=min(10, len(sample) - 1))
    worst = scorer.worst_samples(vectors, sample.label, n=4 * N_EXAMPLES, texts=sample.text)
    found = sample.iloc[worst.row]
    worst = worst.assign(line=found.line.to_numpy(), predicted=found.predicted.to_numpy())
    # A text that the model gets wrong as well is the likelier to be mislabelled.
    worst = worst.iloc[np.argsort((worst.predicted == worst.label).to_numpy(), kind="stable")]
    return {
        "examples": worst[(worst.text == "") | ~worst.text.duplicated()][:N_EXAMPLES].to_dict(
            "records"
        )
    }
