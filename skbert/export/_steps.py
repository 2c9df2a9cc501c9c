"""Each kind of fitted step as a part of the graph."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

from skbert.backends import CutModel, read_config
from skbert.encoder import resolve_layers
from skbert.export._blocks import Stack
from skbert.export._encoder import pooled_states
from skbert.export._graph import DOUBLE, Graph, Value
from skbert.export._ngrams import Ngrams, ngram_features
from skbert.export._parts import inner_models, kind_of, steps_of
from skbert.export._reading import Reading
from skbert.utils.private_api import was_fitted_on_several_labels
from skbert.utils.target import CLASSES, MULTILABEL, REGRESSION

# The logit of a label that was always on, or always off.
_CERTAIN = 1e4
_LINKS = {CLASSES: "softmax", MULTILABEL: "sigmoid"}


class Vectors(NamedTuple):
    """(texts, width), or several layers of that width side by side."""

    value: Value
    width: int
    n_layers: int | None = None

    @property
    def shape(self) -> list[int]:
        return [self.width] if self.n_layers is None else [self.n_layers, self.width]

    def stacked(self) -> Value:
        return self.value.op("Reshape", [0, -1, self.width])


class Scores(NamedTuple):
    """(texts, width): a regressor's values, in float64, or a score for each class, even of two."""

    value: Value
    width: int
    task: str
    link: str | None = None  # what makes probabilities of them, if anything does
    offsets: Any = 0.0  # added on the way to probabilities, and not to the scores themselves
    thresholds: Any = None  # for the probabilities, where the usual ones do not decide


class Translator:
    def __init__(self, graph: Graph, reading: Reading) -> None:
        self._graph, self._reading = graph, reading

    def transform(self, estimator: Any, x: Any = None) -> Any:
        for step in steps_of(estimator):
            x = self._embed(step) if kind_of(step) == "tuned" else self._step(step, x)
        return x

    def run(self, estimator: Any, x: Any = None) -> Any:
        """Return the Scores of a predictor, or the Vectors of a transformer."""
        *steps, last = steps_of(estimator)
        for step in steps:
            x = self.transform(step, x)
        return self._step(last, x)

    def _step(self, step: Any, x: Any) -> Any:
        return getattr(self, f"_{kind_of(step)}")(step, x)

    def _frozen(self, step: Any, x: None) -> Vectors:
        checkpoint, top = step.__skbert_state__().encoder
        weights = {name: value.numpy() for name, value in CutModel(checkpoint, top).tensors.items()}
        layers = resolve_layers(step.layer, checkpoint.n_blocks)
        value = pooled_states(
            self._graph,
            self._reading,
            Stack(checkpoint.config, weights, top),
            layers,
            self._graph.concat,
            step.pooling,
            special_tokens=step.special_tokens,
        )
        n_layers = None if isinstance(step.layer, Integral) else len(layers)
        found = Vectors(value, step.hidden_size_, n_layers)
        return found._replace(value=_flat(_unit(found.stacked()))) if step.normalize else found

    def _embed(self, step: Any) -> Vectors:
        state, weights, _ = step.__skbert_state__()
        shape, top, root = state["_architecture"], step.layer_, "encoder.model."
        own = {name.removeprefix(root): w for name, w in weights.items() if name.startswith(root)}
        shares = np.ones(1) if shape["mix"] is None else step.mix_gamma_ * step.mix_weights_
        layers = [0] * shape["concat_embedding"] + list(range(top + 1))[-len(shares) :]

        def combine(states: list[Value]) -> Value:
            mixed = (
                states[-1] if shape["mix"] is None else _weighted(states[-len(shares) :], shares)
            )
            return self._graph.concat([*states[: -len(shares)], mixed])

        stack = Stack(read_config(shape["files"]), own, top)
        value = pooled_states(self._graph, self._reading, stack, layers, combine, shape["pooling"])
        return Vectors(value, weights["head.weight"].shape[1])

    def _tuned(self, step: Any, x: None) -> Scores:
        return self._net_head(step, self._embed(step).value)

    def _shallow(self, step: Any, x: Vectors) -> Scores:
        weights = step.__skbert_state__().weights
        hidden = x.value @ weights["hidden.weight"].T + weights["hidden.bias"]
        return self._net_head(step, hidden.op("Celu"))

    def _net_head(self, step: Any, x: Value) -> Scores:
        state, weights, _ = step.__skbert_state__()
        if "head.center" in weights:
            x = (x - weights["head.center"]) / weights["head.scale"]
        x, task = x @ weights["head.weight"].T + weights["head.bias"], state["_kind"]
        if task == REGRESSION:
            x = _in_target_units(x, state["_target_scale"], state["_target_mean"])
        found = Scores(x, len(weights["head.bias"]), task, _LINKS.get(task))
        if (offsets := getattr(step, "proba_offsets_", None)) is None:
            return found
        thresholds = (special.softmax if task == CLASSES else special.expit)(offsets)
        return found._replace(offsets=offsets, thresholds=thresholds)

    def _ngrams(self, step: Any, x: None) -> Ngrams:
        return ngram_features(self._graph, self._reading, step.ngrams_, step.idf_)

    def _siamese(self, step: Any, x: None) -> Vectors:
        both = self.transform(step.transformer_)
        u, v = (both.stacked().cut(side, None, axis=0, step=2) for side in (0, 1))
        if step.combine == "cosine":
            return both._replace(value=_flat((_unit(u) * _unit(v)).sum(2)), width=1)
        parts = self._graph.concat([u, v, (u - v).op("Abs"), u * v])
        return both._replace(value=_flat(parts), width=4 * both.width)

    def _mix(self, step: Any, x: Vectors) -> Vectors:
        width, n_layers = step.hidden_size_, len(step.layers_)
        stack = x._replace(width=width).stacked()
        if step.layer_norm:
            stack = stack.op("LayerNormalization", np.ones(width), epsilon=1e-30)
        if isinstance(step.weights, str) and step.weights == "concat":
            found = Vectors(_flat(stack), n_layers * width)
        else:
            shares = (step.gamma_ * step.weights_)[None]
            found = Vectors(_flat(self._graph.constant(shares) @ stack), width)
        if not step.concat_embedding:
            return found
        first = stack.op("Gather", 0, axis=1)
        return Vectors(self._graph.concat([first, found.value]), found.width + width)

    def _scaler(self, step: Any, x: Vectors | Ngrams) -> Vectors | Ngrams:
        scale = step.scale_ if step.with_std else 1.0
        if isinstance(x, Ngrams):
            return replace(x, scale=x.scale * scale)
        # Not merged into the next matrix: in float32, that loses columns that hardly vary.
        return x._replace(value=(x.value - step.mean_ if step.with_mean else x.value) / scale)

    def _normalizer(self, step: Any, x: Vectors) -> Vectors:
        return x._replace(value=_unit(x.value, step.norm))

    def _pca(self, step: Any, x: Vectors) -> Vectors:
        spreads = np.sqrt(step.explained_variance_) if step.whiten else np.ones(1)
        weight = step.components_.T / np.maximum(spreads, np.finfo(spreads.dtype).eps)
        return Vectors((x.value - step.mean_) @ weight, weight.shape[1])

    def _linear(self, step: Any, x: Vectors | Ngrams) -> Scores:
        weight = np.atleast_2d(step.coef_).T
        task = MULTILABEL if was_fitted_on_several_labels(step) else CLASSES
        task = task if is_classifier(step) else REGRESSION
        return _affine(
            x, weight, step.intercept_, task, _LINKS[task] if _is_logistic(step) else None
        )

    def _one_vs_rest(self, step: Any, x: Vectors | Ngrams) -> Scores:
        weight = np.zeros((step.n_features_in_, len(step.estimators_)))
        bias = np.zeros(len(step.estimators_))
        for label, part in enumerate(step.estimators_):
            if hasattr(part, "y_"):
                bias[label] = part.y_.item()  # scikit-learn gives it as the label's score
            else:
                weight[:, label], bias[label] = np.ravel(part.coef_), np.ravel(part.intercept_)[0]
        task = MULTILABEL if step.multilabel_ else CLASSES
        link = _LINKS[task] if task == MULTILABEL or len(bias) == 1 else "shares"
        found = _affine(x, weight, bias, task, link if _is_logistic(step.estimator) else None)
        is_fixed = np.array([hasattr(part, "y_") for part in step.estimators_])
        return (
            found._replace(offsets=is_fixed * (2 * bias - 1) * _CERTAIN)
            if is_fixed.any()
            else found
        )

    def _calibrated(self, step: Any, x: Any) -> Scores:
        (scores,) = self._inner_scores(step, x)
        value = scores.value / float(step.temperature)
        if step.offsets is not None:
            value = value + np.asarray(step.offsets, dtype=float)
        cutoffs: Any = 0.0
        if step.thresholds is not None:
            cutoffs = (np.log if scores.task == CLASSES else special.logit)(step.thresholds)
        link = _LINKS[scores.task]
        return Scores(value - cutoffs, scores.width, scores.task, link, cutoffs, step.thresholds)

    def _blend(self, step: Any, x: Any) -> Scores:
        first, second = self._inner_scores(step, x)
        float_type = np.float64 if first.task == REGRESSION else np.float32
        value = _weighted([first.value, second.value], step.weights, float_type)
        return Scores(value, first.width, first.task, _LINKS.get(first.task))

    def _inner_scores(self, step: Any, x: Any) -> list[Scores]:
        found = []
        for part in inner_models(step):
            scores = self.run(part, x)
            if scores.task == CLASSES and scores.width < len(step.classes_):
                # A class that its rows lacked comes just behind the least likely of the others.
                places = np.full(len(step.classes_), scores.width)
                places[np.searchsorted(step.classes_, part.classes_)] = np.arange(scores.width)
                behind = scores.value.op("ReduceMin", [1]) - 1e-3
                value = self._graph.concat([scores.value, behind]).op("Gather", places, axis=1)
                scores = scores._replace(value=value, width=len(places))
            found.append(scores)
        return found


def output_of(found: Scores | Vectors) -> tuple[str, Value]:
    if isinstance(found, Vectors):
        return "embeddings", found.value
    if found.link is None:
        return "values", found.value
    logits = found.value + found.offsets
    if found.link == "softmax":
        return "probabilities", logits.op("Softmax", axis=1)
    chances = logits.op("Sigmoid")
    return "probabilities", _unit(chances, "l1") if found.link == "shares" else chances


def _is_logistic(step: Any) -> bool:
    return isinstance(step, LogisticRegression | LogisticRegressionCV)


def _affine(x: Any, weight: np.ndarray, bias: Any, task: str, link: str | None) -> Scores:
    bias = np.broadcast_to(np.asarray(bias, dtype=float), weight.shape[1])
    if task == CLASSES and weight.shape[1] == 1:
        weight, bias = np.hstack([-weight, weight]) / 2, np.r_[-bias, bias] / 2

    def times(matrix: np.ndarray) -> Value:
        return x.times(matrix) if isinstance(x, Ngrams) else x.value @ matrix

    if task == REGRESSION:
        # Each target has its own scale, because int8 rounds a row of the matrix with one step.
        peaks = np.abs(weight).max(axis=0)
        value = _in_target_units(times(weight / np.where(peaks > 0, peaks, 1)), peaks, bias)
    else:
        value = times(weight) + bias
    return Scores(value, weight.shape[1], task, link)


def _in_target_units(x: Value, scale: Any, offset: Any) -> Value:
    """Return ``x * scale + offset`` in float64. Near 2e7, float32 has steps of 2."""
    scale, offset = (x.graph.constant(np.asarray(v, float), np.float64) for v in (scale, offset))
    return x.cast(DOUBLE) * scale + offset


def _weighted(values: list[Value], weights: Any, float_type: type = np.float32) -> Value:
    parts = [
        value * value.graph.constant(float(weight), float_type)
        for value, weight in zip(values, weights, strict=True)
    ]
    return parts[0].op("Sum", *parts[1:])


def _flat(x: Value) -> Value:
    return x.op("Flatten")


def _unit(x: Value, norm: str = "l2") -> Value:
    reduction = {"l1": "ReduceL1", "l2": "ReduceL2", "max": "ReduceMax"}[norm]
    return x / x.op("Abs").op(reduction, [-1]).op("Max", 1e-30)
