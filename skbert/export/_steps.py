"""Each kind of fitted step as a part of the graph."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import singledispatchmethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import Normalizer, StandardScaler

from skbert.backends import CutModel
from skbert.export._blocks import Stack
from skbert.export._columns import ColumnFeatures, column_features, tree_outputs
from skbert.export._encoder import pooled_states
from skbert.export._graph import DOUBLE, FLOAT, Graph, Value
from skbert.export._inputs import TextInput
from skbert.export._ngrams import Ngrams, ngram_features
from skbert.export._parts import is_constant, is_logistic, parts_of
from skbert.utils import export_steps as steps
from skbert.utils.target import Task

# The logit of a label that every training row had. Its negative is for a label that none had.
_CERTAIN = 1e4
# The activations whose operator has another name than torch's module.
_OPERATORS = {"ReLU": "Relu", "GELU": "com.microsoft.Gelu"}
# A link function turns scores into probabilities.
Link = Callable[[Value], Value]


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
    task: Task
    link: Link | None = None
    offsets: Any = 0.0  # added before the link function, but not part of the scores
    thresholds: Any = None  # the probabilities' decision thresholds, unless they are the usual ones

    @property
    def shape(self) -> list[int]:
        return [self.width] if self.width > 1 else []


class Translator:
    """Has a method for each type of step, which adds it to the graph and returns its output."""

    def __init__(self, graph: Graph, text_inputs: list[TextInput], *, has_detector: bool) -> None:
        self._graph, self._inputs, self._is_siamese = graph, text_inputs, False
        self._has_detector = has_detector
        # Each text step's output, in the order in which the estimator's own steps run.
        self.readings: list[tuple[steps.TextStep, Vectors | Ngrams]] = []

    def _input_of(self, step: steps.TextStep) -> TextInput:
        wanted = TextInput(step.spec, self._is_siamese)
        return next(each for each in self._inputs if each.tokenizes_like(wanted))

    def run(self, estimator: Any, x: Any = None, *, transform: bool = False) -> Any:
        """Return the Scores of a predictor, or the Vectors of a transformer."""
        parts = parts_of(estimator)
        for part in parts:
            # A fine-tuned model is both. Only as the last step does it predict.
            embeds = transform or part is not parts[-1]
            is_tuned = isinstance(part.step, steps.FineTunedEncoder)
            x, reading = self._embed(part.step) if is_tuned else [self._add(part.step, x)] * 2
            if isinstance(part.step, steps.TextStep):
                self.readings.append((part.step, reading))
            x = _head(part.step.head, x.value) if is_tuned and not embeds else x
        return x

    @singledispatchmethod
    def _add(self, step: Any, x: Any) -> Any:
        raise NotImplementedError(type(step))

    @_add.register
    def _frozen(self, step: steps.FrozenEncoder, x: None) -> Vectors:
        checkpoint, top = step.spec.checkpoint, max(step.layers)
        weights = {name: value.numpy() for name, value in CutModel(checkpoint, top).tensors.items()}
        stack, combine = Stack(checkpoint.config, weights, top), self._graph.concat
        value = pooled_states(
            self._graph, self._input_of(step), step.spec, stack, step.layers, combine
        )
        if step.dense or len(step.spec.poolings) > 1:
            value = self._graph.concat(list(_by_layer(value, step)))
        found = Vectors(value, step.width, len(step.layers) if step.has_layer_axis else None)
        return found._replace(value=_flat(_unit(found.stacked()))) if step.normalize else found

    def _embed(self, step: steps.FineTunedEncoder) -> tuple[Vectors, Vectors]:
        """Return what the head reads, and what the detector reads, which is never a maximum."""
        mix = step.mix_weights
        n_mixed = 1 if mix is None else len(mix)
        layers = [0] * step.concat_embedding + list(range(step.layer + 1))[-n_mixed:]

        def combine(states: list[Value]) -> Value:
            mixed = states[-1] if mix is None else _weighted(states[-n_mixed:], mix)
            return self._graph.concat([*states[:-n_mixed], mixed])

        stack = Stack(step.spec.checkpoint.config, step.load_weights(), step.layer)
        spec, width = step.spec, step.head.weight.shape[1]
        if self._has_detector and spec.pooling == "max":
            spec = replace(spec, pooling="mean_max")
        value = pooled_states(self._graph, self._input_of(step), spec, stack, layers, combine)
        if not (self._has_detector and spec.pooling == "mean_max"):
            return Vectors(value, width), Vectors(value, width)
        half = width if step.spec.pooling == "max" else width // 2
        return Vectors(value.cut(-width, None, 1), width), Vectors(value.cut(0, half, 1), half)

    @_add.register
    def _shallow(self, step: steps.ShallowNet, x: Vectors) -> Scores:
        return _head(step.head, (x.value @ step.weight.T + step.bias).op("Celu"))

    @_add.register
    def _ngrams(self, step: steps.TokenNgrams, x: None) -> Ngrams:
        return ngram_features(self._graph, self._input_of(step), step.keys, step.idf)

    @_add.register
    def _siamese(self, step: steps.Siamese, x: None) -> Vectors:
        self._is_siamese = True
        both = self.run(step.estimators[0], transform=True)
        self._is_siamese = False
        u, v = (both.stacked().cut(side, None, axis=0, step=2) for side in (0, 1))
        if step.is_cosine:
            return both._replace(value=_flat((_unit(u) * _unit(v)).sum(2)), width=1)
        parts = self._graph.concat([u, v, (u - v).op("Abs"), u * v])
        return both._replace(value=_flat(parts), width=4 * both.width)

    @_add.register
    def _side_by_side(self, step: steps.SideBySide, x: Vectors | None) -> Vectors:
        parts = [self.run(estimator, x, transform=True) for estimator in step.estimators]
        values = [part.value * float(w) for part, w in zip(parts, step.weights, strict=True)]
        return Vectors(self._graph.concat(values), sum(math.prod(part.shape) for part in parts))

    @_add.register
    def _label_similarity(self, step: steps.LabelSimilarity, x: Any) -> Scores:
        vectors = self.run(step.estimators[0], x, transform=True)
        scores = self.run(step.probe, vectors)
        value = _weighted(
            [scores.value, vectors.value @ step.coef.T + step.intercept], step.weights
        )
        return Scores(value, scores.width, scores.task, _link_of(scores.task))

    @_add.register
    def _mix(self, step: steps.LayerMix, x: Vectors) -> Vectors:
        stack = x._replace(width=step.width).stacked()
        if step.layer_norm:
            stack = stack.op("LayerNormalization", np.ones(step.width), epsilon=1e-30)
        if step.weights is None:
            found = Vectors(_flat(stack), step.n_layers * step.width)
        else:
            found = Vectors(_flat(self._graph.constant(step.weights[None]) @ stack), step.width)
        if not step.concat_embedding:
            return found
        first = stack.op("Gather", 0, axis=1)
        return Vectors(self._graph.concat([first, found.value]), found.width + step.width)

    @_add.register
    def _scaler(self, step: StandardScaler, x: Vectors | Ngrams) -> Vectors | Ngrams:
        scale = step.scale_ if step.with_std else 1.0
        if isinstance(x, Ngrams):
            return replace(x, scale=x.scale * scale)
        # Merging this into the next matrix would lose near-constant columns to float32 rounding.
        return x._replace(value=(x.value - step.mean_ if step.with_mean else x.value) / scale)

    @_add.register
    def _normalizer(self, step: Normalizer, x: Vectors) -> Vectors:
        return x._replace(value=_unit(x.value, step.norm))

    @_add.register
    def _pca(self, step: PCA, x: Vectors) -> Vectors:
        spreads = np.sqrt(step.explained_variance_) if step.whiten else np.ones(1)
        weight = step.components_.T / np.maximum(spreads, np.finfo(spreads.dtype).eps)
        return Vectors((x.value - step.mean_) @ weight, weight.shape[1])

    @_add.register
    def _linear(self, step: steps.LinearModel, x: Vectors | Ngrams) -> Scores:
        link = _link_of(step.task) if step.is_logistic else None
        return _affine(x, np.atleast_2d(step.coef).T, step.intercept, step.task, link)

    @_add.register
    def _one_vs_rest(self, step: OneVsRestClassifier, x: Vectors | Ngrams) -> Scores:
        weight = np.zeros((step.n_features_in_, len(step.estimators_)))
        bias = np.zeros(len(step.estimators_))
        for label, part in enumerate(step.estimators_):
            if is_constant(part):
                bias[label] = part.y_.item()  # scikit-learn gives this 0 or 1 as the label's score
            else:
                weight[:, label], bias[label] = np.ravel(part.coef_), np.ravel(part.intercept_)[0]
        task = Task.of_classifier(step.multilabel_)
        link = _link_of(task) if task.is_multilabel or len(bias) == 1 else _normalized_sigmoid
        found = _affine(x, weight, bias, task, link if is_logistic(step.estimator) else None)
        constant = np.array([is_constant(part) for part in step.estimators_])
        offsets = constant * (2 * bias - 1) * _CERTAIN
        return found._replace(offsets=offsets) if constant.any() else found

    @_add.register
    def _calibrated(self, step: steps.Calibration, x: Any) -> Scores:
        scores = self._inner_scores(step.estimators[0], x, step.classes)
        value, task = scores.value / step.temperature, scores.task
        if step.offsets is not None:
            value = value + np.asarray(step.offsets, dtype=float)
        cutoffs = 0.0 if step.thresholds is None else task.logits(step.thresholds)
        return Scores(value - cutoffs, scores.width, task, _link_of(task), cutoffs, step.thresholds)

    @_add.register
    def _blend(self, step: steps.Blend, x: Any) -> Scores:
        first, second = (self._inner_scores(part, x, step.classes) for part in step.estimators)
        float_type = np.float64 if first.task.is_regression else np.float32
        value = _weighted([first.value, second.value], step.weights, float_type)
        return Scores(value, first.width, first.task, _link_of(first.task))

    @_add.register
    def _columns(self, step: steps.EncodedColumns, x: None) -> ColumnFeatures:
        return column_features(self._graph, step)

    @_add.register
    def _trees(self, step: steps.Trees, x: ColumnFeatures) -> Scores:
        value, width = tree_outputs(x.dense(), step), len(step.intercept)
        value = value if step.task.is_regression else value.cast(FLOAT)
        if step.task.is_single_label and width == 1:
            value, width = value * [-0.5, 0.5], 2
        return Scores(value, width, step.task, _link_of(step.task))

    @_add.register
    def _table(self, step: steps.Table, x: None) -> Scores:
        found = self._inner_scores(step.estimators[0], x, step.classes)
        value, float_type = found.value, np.float64 if found.task.is_regression else np.float32
        if step.column_model is not None:
            of_columns = self._inner_scores(step.column_model, x, step.classes)
            value = _weighted([value, of_columns.value], step.weights, float_type)
            value = value + self._graph.constant(step.offsets, float_type)
        return Scores(value, found.width, found.task, _link_of(found.task))

    def _inner_scores(self, estimator: Any, x: Any, classes: Any) -> Scores:
        scores = self.run(estimator, x)
        if not scores.task.is_single_label or scores.width >= len(classes):
            return scores
        # A class that the training rows lacked scores just below the least likely of the others.
        columns = np.full(len(classes), scores.width)
        columns[np.searchsorted(classes, estimator.classes_)] = np.arange(scores.width)
        lowest = scores.value.op("ReduceMin", [1]) - 1e-3
        value = self._graph.concat([scores.value, lowest]).op("Gather", columns, axis=1)
        return scores._replace(value=value, width=len(columns))


def off_topic_distance(rule: steps.Rule, readings: list[tuple[Any, Any]]) -> Value:
    """Return the off-topic score as (texts, 1), but for the part that the confidence adds."""
    distances = []
    for (step, found), geometry in zip(readings, rule.geometries, strict=True):
        if geometry is None:
            distances.append(found.distance(step.familiarity))
            continue
        units = _unit(found.value)
        nearest = (units @ -geometry["pulls"] + geometry["offsets"]).op("ReduceMin", [1])
        distances.append(nearest - (units @ geometry["basis"]).op("ReduceSumSquare", [1]))
    return _weighted(distances, rule.weights) + rule.offset


def output_of(found: Scores | Vectors) -> tuple[str, Value]:
    if isinstance(found, Vectors):
        return "embeddings", found.value
    if found.link is None:
        return "values", found.value
    return "probabilities", found.link(found.value + found.offsets)


def _by_layer(pooled: Value, step: steps.FrozenEncoder) -> Iterator[Value]:
    """Yield each layer's poolings side by side, after any dense layers and padded to one width."""
    checkpoint = step.spec.checkpoint
    stack = pooled.op("Reshape", [0, -1, len(step.layers), checkpoint.width])
    for position, layer in enumerate(step.layers):
        x, width = _flat(stack.op("Gather", position, axis=2)), step.spec.width
        for part in step.dense if layer == checkpoint.n_blocks else ():
            x = (_unit(x) if part["is_normalized"] else x) @ part["weight"].T + part["bias"]
            x = x.op(_OPERATORS.get(part["activation"], part["activation"]))
            width = len(part["bias"])
        yield x.op("Pad", [0, 0, 0, step.width - width])


def _link_of(task: Task) -> Link | None:
    if task.is_regression:
        return None
    return lambda x: x.op("Sigmoid") if task.is_multilabel else x.op("Softmax", axis=1)


def _normalized_sigmoid(logits: Value) -> Value:
    return _unit(logits.op("Sigmoid"), "l1")


def _head(head: steps.Head, x: Value) -> Scores:
    if head.center is not None:
        x = (x - head.center) / head.scale
    x = x @ head.weight.T + head.bias
    if head.task.is_regression:
        x = _in_target_units(x, head.target_scale, head.target_mean)
    found = Scores(x, len(head.bias), head.task, _link_of(head.task))
    if (offsets := head.proba_offsets) is None:
        return found
    return found._replace(offsets=offsets, thresholds=head.task.proba(offsets))


def _affine(x: Any, weight: np.ndarray, bias: Any, task: Task, link: Link | None) -> Scores:
    bias = np.broadcast_to(np.asarray(bias, dtype=float), weight.shape[1])
    if task.is_single_label and weight.shape[1] == 1:
        weight, bias = np.hstack([-weight, weight]) / 2, np.r_[-bias, bias] / 2

    def times(matrix: np.ndarray) -> Value:
        return x.times(matrix) if isinstance(x, Ngrams | ColumnFeatures) else x.value @ matrix

    if task.is_regression:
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
