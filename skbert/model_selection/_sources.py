"""Where a search gets each layer's features: an array, or a transformer of texts."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import check_array

from skbert.backends import count_parameters, declaration_stamp, open_checkpoint
from skbert.encoder import resolve_layers
from skbert.exceptions import CacheWarning
from skbert.features import (
    BertLayerFeaturizer,
    BertSpanFeaturizer,
    FrozenFeaturizer,
    LayerMixTransformer,
    SiameseFeaturizer,
)
from skbert.model_selection._candidate import Candidate, Cost
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, ProbeFitter
from skbert.model_selection._fold_cache import FoldCache, settings_of
from skbert.model_selection._folds import Fold, split, without_leaks
from skbert.model_selection._probes import Probe
from skbert.text import Inputs, Text, read_texts
from skbert.utils.layer_axis import layers_of
from skbert.utils.private_api import take
from skbert.utils.target import Target
from skbert.utils.warnings import warn


class Source:
    """A subclass supplies ``families`` and ``_read_inputs``."""

    layers: list[int]
    n_blocks: int
    inputs: Inputs  # known once the folds are
    word_types: Any = None  # a number for each row's word, where the rows are spans
    cache: Any = None
    device = "cpu"

    def folds(self, cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
        folds = split(cv, X, target, groups, random_state)
        self.inputs = self._read_inputs(folds[0][0] if folds else slice(None), target.y)
        return without_leaks(folds, cv, target, groups, random_state, self.inputs.digests)

    def _read_inputs(self, train: Any, y: np.ndarray) -> Inputs:
        raise NotImplementedError

    def fold_cache(self) -> FoldCache:
        return FoldCache()

    def candidates(self, probe: Probe, target: Target) -> dict[int, list[Candidate]]:
        """Return each layer's candidates, one for each regularization."""

        def candidate(layer: int, value: Any) -> Candidate:
            model = probe.at_layer(layer).estimator(value, target)
            pipeline = Pipeline([("features", self.transformer_at(layer)), ("probe", model)])
            params = {"layer": layer} | probe.params(value)
            return Candidate(f"layer {layer}", params, pipeline, Cost(work=layer))

        return {k: [candidate(k, value) for value in probe.regularizations] for k in self.layers}

    def families(self, probe: Probe, layers: list[int]) -> dict[int, Family]:
        """Return each layer's family, in the order in which they should be fitted."""
        raise NotImplementedError

    def _families(
        self, fitter: Callable[[int], ProbeFitter], probe: Probe, layers: list[int]
    ) -> dict[int, Family]:
        def on_device(layer: int) -> ProbeFitter:
            return dataclasses.replace(fitter(layer), device=self.device)

        return {k: Family(functools.partial(on_device, k), self._key(probe, k)) for k in layers}

    def _key(self, probe: Probe, layer: int) -> tuple[Any, ...] | None:
        return None

    def score(
        self, by_layer: dict[int, list[Candidate]], probe: Probe, evaluator: Evaluator
    ) -> None:
        families = self.families(probe, list(by_layer))
        results = evaluator.run(list(families.values()), "Probing")
        for layer, of_layer in zip(families, results, strict=True):
            for candidate, result in zip(by_layer[layer], of_layer, strict=True):
                candidate.set_result(result)

    def features_at(self, layer: int) -> np.ndarray | None:
        """Return a layer's features, if having them at hand spares the refit an encoding."""
        return None

    def extra_columns(self) -> dict[str, Any]:
        """Return more columns for ``cv_results_``, once the candidates are scored."""
        return {}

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

    def families(self, probe: Probe, layers: list[int]) -> dict[int, Family]:
        def fitter(layer: int) -> ProbeFitter:
            return ProbeFitter(probe, np.ascontiguousarray(self._X[:, self._held.index(layer)]))

        return self._families(fitter, probe, layers)

    def transformer_at(self, layer: int) -> Any:
        return LayerMixTransformer([float(k == layer) for k in self._held])

    def _read_inputs(self, train: Any, y: np.ndarray) -> Inputs:
        keys = [hash(row[-1].tobytes()) for row in self._X]
        counts = Counter(keys)  # only rows that agree in one layer are read whole
        rows = zip(keys, self._X, strict=True)
        digests = [key if counts[key] == 1 else hash(row.tobytes()) for key, row in rows]
        return Inputs(self._X, [], np.array(digests))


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
        self.cache, self.device = self._bert.cache, self._bert.device
        self._check_input()
        self._checkpoint = open_checkpoint(self._bert.model, self._bert.revision)
        self.n_blocks = self._checkpoint.n_blocks
        self.layers = sorted(set(resolve_layers(layers, self.n_blocks, name="layers")))

    def describe(self) -> dict[str, Any]:
        model = {"model": os.fspath(self._bert.model), "revision": self._checkpoint.revision}
        return super().describe() | model

    def fold_cache(self) -> FoldCache:
        """A step that learns may be the user's own code, whose changes a key would not show."""
        is_kept = self._learns_nothing and self.cache not in (None, "auto")
        return FoldCache(self.cache).given(*self._identity()) if is_kept else FoldCache()

    def _identity(self) -> list[Any]:
        """Return all that the encoder reads."""
        return [self.inputs.texts]

    def _key(self, probe: Probe, layer: int) -> tuple[Any, ...] | None:
        if not (probe.has_solver and self._learns_nothing):
            return None
        return settings_of(self.transformer_at(layer)), declaration_stamp(self._checkpoint), probe

    def families(self, probe: Probe, layers: list[int]) -> dict[int, Family]:
        """All families together take one pass of the encoder."""
        cache = self._bert.cache
        if self._root is self._bert and self._bert.pooling and cache in (None, "auto"):
            # All layers are held in memory, where they need no room in the cache.
            stack = functools.cache(lambda: _as_array(self.transformer_at(layers), self._X))

            def from_stack(layer: int) -> ProbeFitter:
                return ProbeFitter(probe, np.ascontiguousarray(stack()[:, layers.index(layer)]))

            return self._families(from_stack, probe, layers)
        if cache is None:
            message = "With cache=None, this search encodes the texts many times. Use cache='auto'."
            warn(CacheWarning(message))

        def through_cache(layer: int) -> ProbeFitter:
            if self._learns_nothing:
                return ProbeFitter(probe, _as_array(self.transformer_at(layer), self._X))
            return ProbeFitter(probe, self._X, self.transformer_at(layer))

        # The deepest layer comes first, because its pass leaves the others in the cache.
        return self._families(through_cache, probe, layers[::-1])

    def transformer_at(self, layer: int | list[int]) -> Any:
        transformer = clone(self._root)
        _parts(transformer, FrozenFeaturizer)[0].layer = layer
        return transformer

    def _read_inputs(self, train: Any, y: np.ndarray) -> Inputs:
        return Inputs.of(self._X, self._read_texts(train, y))

    def _read_texts(self, train: Any, y: np.ndarray) -> list[Text]:
        """Return each row's text as the featurizer gets it. Errors name rows of all of ``X``."""
        X, step = self._input_of_encoder(train, y)
        if step is not self._bert:
            if isinstance(step, SiameseFeaturizer):
                return read_texts(X, pairs=True)
            return [(repr(row),) for row in np.asarray(X, dtype=object).tolist()]
        if step.long_texts == "error" and not self._learns_nothing:
            clone(step).set_params(layer=0, cache=None).fit_transform(X)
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

    def families(self, probe: Probe, layers: list[int]) -> dict[int, Family]:
        return self._families(lambda k: ProbeFitter(probe.at_layer(k), self._X), probe, layers)

    def transformer_at(self, layer: int | list[int]) -> Any:
        return "passthrough"


def reads_spans(featurizer: Any) -> bool:
    return bool(_parts(featurizer, BertSpanFeaturizer))


def _parts(estimator: Any, kind: type) -> list[Any]:
    inner = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [part for part in (estimator, *inner) if isinstance(part, kind)]


def _as_array(transformer: Any, X: Any) -> Any:
    with config_context(transform_output="default"):
        return transformer.set_output(transform="default").fit_transform(X)
