"""Where a search gets each layer's features: an array, or a transformer of texts."""

import copy
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import check_array

from skbert.backends import count_parameters, open_checkpoint
from skbert.encoder import resolve_layers
from skbert.exceptions import CacheWarning
from skbert.features import (
    BertLayerFeaturizer,
    BertSpanFeaturizer,
    FrozenFeaturizer,
    LayerMixTransformer,
    SiameseFeaturizer,
)
from skbert.model_selection._candidates import Candidate, Family, ProbeFitter
from skbert.model_selection._evaluator import Evaluator, Scored
from skbert.model_selection._folds import Fold, split, without_leaks
from skbert.model_selection._probes import Probe
from skbert.text import Text, digests_of, read_texts
from skbert.utils.layer_axis import layers_of
from skbert.utils.private_api import take
from skbert.utils.target import Target
from skbert.utils.warnings import warn


class Source:
    """A subclass supplies ``families`` and ``_digests``, which are equal for duplicate rows."""

    layers: list[int]
    n_blocks: int
    word_types: np.ndarray | None = None
    digests: np.ndarray  # known once the folds are
    cache: Any = None

    def folds(self, cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
        folds = split(cv, X, target, groups, random_state)
        self.digests = self._digests(folds[0][0] if folds else slice(None), target.y)
        return without_leaks(folds, cv, target, groups, random_state, self.digests)

    def _digests(self, train: Any, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def candidates(self, probe: Probe) -> dict[int, list[Candidate]]:
        """Return each layer's candidates, one for each strength."""
        found, name = {}, probe.strength_name
        for layer, size in zip(self.layers, self.n_parameters(), strict=True):
            cost = {"n_parameters": size, "relative_cost": layer / max(self.n_blocks, 1)}
            shared = cost, self.transformer_at(layer), probe.at_layer(layer)
            found[layer] = [
                Candidate(
                    f"layer {layer}", {"layer": layer} | ({name: s} if name else {}), *shared, s
                )
                for s in probe.strengths
            ]
        return found

    def families(self, candidates: dict[int, list[Candidate]]) -> Iterator[Family]:
        raise NotImplementedError

    def score(self, candidates: dict[int, list[Candidate]], evaluator: Evaluator) -> list[Scored]:
        return evaluator.run(self.families(candidates), len(candidates), "Probing")

    def features_at(self, layer: int) -> np.ndarray | None:
        """Return a layer's features, if having them at hand spares the refit an encoding."""
        return None

    def labels(self) -> dict[str, Any]:
        """Return more columns for ``cv_results_``, once the candidates are scored."""
        return {}

    def score_again(self, candidate: Candidate, evaluator: Evaluator) -> Scored:
        """Score one candidate alone, for a search whose scores came from an earlier result."""
        alone = replace(candidate, probe=replace(candidate.probe, strengths=[candidate.strength]))
        layer, source = candidate.params["layer"], copy.copy(self)
        source.layers = [layer]
        return source.score({layer: [alone]}, evaluator)[0]

    def describe(self) -> dict[str, Any]:
        return {"model": None, "revision": None, "n_blocks": self.n_blocks}

    def with_text_step(self, step: Any) -> Any:
        return None

    def n_parameters(self) -> list[Any]:
        return [np.nan] * len(self.layers)

    def transformer_at(self, layer: Any) -> Any:
        return "passthrough"


class ArraySource(Source):
    def __init__(self, X: Any, layers: Any) -> None:
        if np.ndim(X) != 3:
            raise ValueError(
                f"featurizer='precomputed' needs X of shape (n, n_layers, d); got {np.shape(X)}. "
                "BertLayerFeaturizer(layer='all') gives that."
            )
        self._X = check_array(X, dtype=[np.float64, np.float32], allow_nd=True, input_name="X")
        self._held = held = layers_of(X) or list(range(self._X.shape[1]))
        self.n_blocks = getattr(X, "n_blocks", None) or max(held)
        is_all = isinstance(layers, str) and layers == "all"
        self.layers = sorted(
            set(held if is_all else resolve_layers(layers, self.n_blocks, name="layers"))
        )
        if not set(self.layers) <= set(held):
            raise ValueError(f"X holds the layers {held}, so layers={layers!r} must be among them.")

    def families(self, candidates: dict[int, list[Candidate]]) -> Iterator[Family]:
        for layer in self.layers:
            yield layer_family(
                candidates[layer], np.ascontiguousarray(self._X[:, self._held.index(layer)])
            )

    def transformer_at(self, layer: int) -> Any:
        return LayerMixTransformer([float(k == layer) for k in self._held])

    def _digests(self, train: Any, y: np.ndarray) -> np.ndarray:
        keys = [hash(row[-1].tobytes()) for row in self._X]
        counts = Counter(keys)  # only rows that agree in one layer are read whole
        rows = zip(keys, self._X, strict=True)
        return np.array([key if counts[key] == 1 else hash(row.tobytes()) for key, row in rows])


class TextSource(Source):
    """A transformer with exactly one ``BertLayerFeaturizer`` in it, or that featurizer itself."""

    def __init__(self, featurizer: Any, X: Any, layers: Any) -> None:
        if not (hasattr(featurizer, "get_params") and hasattr(featurizer, "fit_transform")):
            raise ValueError(
                "featurizer must be a BertLayerFeaturizer, a transformer that holds one, or "
                f"'precomputed'; got {featurizer!r}. Pass a model as BertLayerFeaturizer(name)."
            )
        self._root, self._X = clone(featurizer), X
        for part in _parts(self._root, SiameseFeaturizer):
            if part.transformer is None:
                part.transformer = BertLayerFeaturizer()
        found = _parts(self._root, FrozenFeaturizer)
        if len(found) != 1:
            raise ValueError(
                f"featurizer must hold exactly one BertLayerFeaturizer or BertSpanFeaturizer; "
                f"it holds {len(found)}."
            )
        self._bert = found[0]
        self._is_siamese = type(self._root) is SiameseFeaturizer and (
            self._root.transformer is self._bert
        )
        self._learns_nothing = self._root is self._bert or self._is_siamese
        self.cache = self._bert.cache
        self._check_input()
        self._checkpoint = open_checkpoint(self._bert.model, self._bert.revision)
        self.n_blocks = self._checkpoint.n_blocks
        self.layers = sorted(set(resolve_layers(layers, self.n_blocks, name="layers")))

    def describe(self) -> dict[str, Any]:
        model = {"model": os.fspath(self._bert.model), "revision": self._checkpoint.revision}
        return super().describe() | model

    def families(self, candidates: dict[int, list[Candidate]]) -> Iterator[Family]:
        """Yield each layer's family, for one pass of the encoder in all.

        The deepest layer comes first: its pass leaves the others in the cache.
        """
        cache = self._bert.cache
        if self._root is self._bert and self._bert.pooling and cache in (None, "auto"):
            # All layers at once need no room in the cache. A folder holds them for us instead.
            stack = _as_array(self.transformer_at(self.layers), self._X)
            for position, layer in enumerate(self.layers):
                yield layer_family(candidates[layer], np.ascontiguousarray(stack[:, position]))
            return
        if cache is None:
            message = "With cache=None, this search encodes the texts many times. Use cache='auto'."
            warn(CacheWarning(message), stacklevel=2)
        for layer in reversed(self.layers):
            transformer = self.transformer_at(layer)
            if self._learns_nothing:
                yield layer_family(candidates[layer], _as_array(transformer, self._X))
            else:
                yield layer_family(candidates[layer], self._X, transformer)

    def transformer_at(self, layer: int | list[int]) -> Any:
        transformer = clone(self._root)
        _parts(transformer, FrozenFeaturizer)[0].layer = layer
        return transformer

    def _digests(self, train: Any, y: np.ndarray) -> np.ndarray:
        return digests_of(self._read_texts(train, y))

    def _read_texts(self, train: Any, y: np.ndarray) -> list[Text]:
        """Return each row's text as the featurizer gets it, checked while rows have numbers."""
        X, step = self._input_of_encoder(train, y)
        if step is not self._bert:
            if isinstance(step, SiameseFeaturizer):
                return read_texts(X, pairs=True)
            return [(repr(row),) for row in np.asarray(X, dtype=object).tolist()]
        if step.long_texts == "error" and not self._learns_nothing:
            clone(step).set_params(layer=0, pooling="mean", cache=None).fit_transform(X)
        return read_texts(X, pairs=step.pairs)

    def with_text_step(self, step: Any) -> Any:
        """Return the steps that lead to the featurizer, with ``step`` in its place.

        None where the featurizer sits in a container of an unknown kind.
        """

        def replace(part: Any) -> Any:
            if isinstance(part, SiameseFeaturizer):
                return SiameseFeaturizer(replace(part.transformer), combine=part.combine)
            if part is self._bert:
                return SiameseFeaturizer(step) if part.pairs else step
            if not isinstance(part, Pipeline | FeatureUnion | ColumnTransformer):
                raise LookupError
            position, (name, inner, *columns) = self._branch(part)
            if isinstance(part, Pipeline):
                return Pipeline([*part.steps[:position], (name, replace(inner))])
            if isinstance(part, FeatureUnion):
                return replace(inner)
            return ColumnTransformer([(name, replace(inner), *columns)], sparse_threshold=1)

        try:
            return clone(replace(self._root))
        except LookupError:
            return None

    def n_parameters(self) -> list[Any]:
        counts = count_parameters(self._checkpoint)
        return [counts[layer] for layer in self.layers]

    def _check_input(self) -> None:
        if self._learns_nothing:
            read_texts(self._X, pairs=self._is_siamese or self._bert.pairs)

    def _input_of_encoder(self, train: Any, y: Any) -> tuple[Any, Any]:
        """Return what the featurizer, or an unknown container around it, is given; and that step.

        Steps that come before it are fitted for this on the rows ``train``.
        """
        X, step = self._X, self._root
        while isinstance(step, Pipeline | FeatureUnion | ColumnTransformer):
            position, entry = self._branch(step)
            if isinstance(step, Pipeline) and position > 0:
                X = clone(step[:position]).fit(take(X, train), y[train]).transform(X)
            if isinstance(step, ColumnTransformer):
                X = take(X, entry[2](X) if callable(entry[2]) else entry[2], axis=1)
            step = entry[1]
        return X, step

    def _branch(self, container: Any) -> tuple[int, Any]:
        """Return the position and the entry of the container's part that holds the featurizer."""
        names = ("steps", "transformer_list", "transformers")
        entries = next(getattr(container, name) for name in names if hasattr(container, name))
        return next(
            (position, entry)
            for position, entry in enumerate(entries)
            if _parts(entry[1], FrozenFeaturizer)
        )


class TunedSource(TextSource):
    """The texts as they are, for a probe that holds an encoder of its own."""

    def __init__(self, probe: Any, featurizer: Any, X: Any, layers: Any) -> None:
        if featurizer is not None:
            raise ValueError(
                f"The probe {type(probe).__name__} reads the texts with an encoder of its own. "
                "Leave featurizer=None, and give the model to the probe."
            )
        frozen = BertLayerFeaturizer(probe.model, revision=probe.revision, pairs=probe.pairs)
        super().__init__(frozen, X, layers)
        if probe.freeze > self.layers[0]:
            raise ValueError(
                f"The probe has freeze={probe.freeze}, so layers must start at {probe.freeze}."
            )

    def families(self, candidates: dict[int, list[Candidate]]) -> Iterator[Family]:
        return (layer_family(candidates[layer], self._X) for layer in self.layers)

    def transformer_at(self, layer: int | list[int]) -> Any:
        return "passthrough"


def layer_family(candidates: list[Candidate], X: Any, transformer: Any = None) -> Family:
    return Family(candidates, ProbeFitter(candidates[0].probe, X, transformer))


def reads_spans(featurizer: Any) -> bool:
    return bool(_parts(featurizer, BertSpanFeaturizer))


def _parts(estimator: Any, kind: type) -> list[Any]:
    inner = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [part for part in (estimator, *inner) if isinstance(part, kind)]


def _as_array(transformer: Any, X: Any) -> Any:
    with config_context(transform_output="default"):
        return transformer.set_output(transform="default").fit_transform(X)
