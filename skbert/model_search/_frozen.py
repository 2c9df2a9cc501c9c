"""A linear model on each frozen layer of an encoder, for one pass."""

import copy
import time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skbert.model_search._bench import Bench
from skbert.model_search._board import Entry
from skbert.model_search._encoders import Model
from skbert.model_search._latency import least_labels, measure_latencies
from skbert.model_selection import Probe, ProbeFitter, Recording

_CS = (0.001, 0.003, 0.01, 0.03)
_ALPHAS = (1.0, 10.0, 100.0, 1000.0)
_MAX_STACK_BYTES = 2**30
_CHARACTERS_TIMED = 5000
_ROWS_PER_CHUNK = 1024
# Of an encoder's time, this much may go to its pass, and the rest to the probes.
_SHARE_FOR_PASS = 0.85
# scikit-learn's one fit, in units of the solver's time for one fold at every strength.
_REFIT_COST = 6.0


class FrozenLayers:
    def __init__(self, bench: Bench, model: Model) -> None:
        self._bench, self._model = bench, model
        kind, strengths = ("ridge", _ALPHAS) if bench.target.is_regression else ("logistic", _CS)
        self._probe = Probe(kind, strengths, bench.class_weight)
        self.entries = [self._entry(layer) for layer in range(model.top + 1)]
        self._journals = [bench.journal_of(entry, model) for entry in self.entries]
        self._vectors: dict[int, np.ndarray] = {}
        self._rates = (0.0, 0.0)  # the seconds of a pass with no block, and for each block more

    def score(self, share: float, min_depth: int = 0) -> None:
        """Score as many layers as ``share`` of the spare time allows, from the deepest down."""
        bench = self._bench
        with bench.attempting(*self.entries):
            self._model.fetch_weights(bench.clock)
            self._measure()
            layers = [k for k, entry in enumerate(self.entries) if not bench.is_too_slow(entry)]
            stored = {k: made for k in layers if (made := bench.stored(self._journals[k]))}
            end = bench.clock.elapsed + share * bench.spare()
            budget = _SHARE_FOR_PASS * (end - bench.clock.elapsed)
            unfinished = [k for k in layers if len(stored.get(k, ())) < bench.n_folds]
            pending = [k for k in unfinished if self.pass_seconds(k) <= budget]
            for layer, made in stored.items():
                self._record(layer, made)
            for layer in set(layers) - set(pending) - set(stored):
                needed = bench.clock.elapsed + self.pass_seconds(layer) / (share * _SHARE_FOR_PASS)
                self.entries[layer].needs_seconds = needed
            if pending and (stored or max(pending) >= min(min_depth, max(layers))):
                self._score_layers(_in_order_of_promise(pending), end)
        self._vectors.clear()
        if scored := [entry for entry in self.entries if entry.n_folds]:
            bench.show(bench.board.top(scored))

    def pass_seconds(self, depth: int) -> float:
        return self._rates[0] + self._rates[1] * depth

    def _score_layers(self, layers: list[int], end: float) -> None:
        bench, n_folds, last = self._bench, self._bench.n_folds, 0.0
        for position, layer in enumerate(layers):
            if position and (bench.clock.elapsed + last > end or last > bench.spare()):
                return
            if layer not in self._vectors:
                self._encode(layers[position:])
            X, start = self._vectors.pop(layer), bench.clock.elapsed
            if not position:
                seconds = self._fold_seconds(X)
                if bench.lacks_time(self.entries, seconds, _REFIT_COST * seconds):
                    return
                n_folds = int(np.clip(bench.spare(_REFIT_COST * seconds) / 4 / seconds, 1, n_folds))
                start = bench.clock.elapsed
            with bench.attempting(self.entries[layer]):
                fitter = ProbeFitter(self._probe, X)
                stop = max(n_folds, self.entries[layer].n_folds)
                self._record(layer, bench.run(fitter, self._journals[layer], 0, stop))
            last = bench.clock.elapsed - start

    def _fold_seconds(self, X: np.ndarray) -> float:
        rate = self._bench.seconds_per_row(lambda rows: ProbeFitter(self._probe, X[rows]))
        return max(rate * self._bench.n_trained, 1e-9)

    def _encode(self, layers: list[int]) -> None:
        """Hold as many of the layers as fit in memory. In chunks, to stop if time runs out."""
        bench, width, n_rows = self._bench, self._model.checkpoint.width, len(self._bench.texts)
        layers = layers[: max(1, _MAX_STACK_BYTES // (4 * n_rows * width))]
        featurizer = self._featurizer(layer=layers).fit(bench.X)
        vectors = {layer: np.empty((n_rows, width), np.float32) for layer in layers}
        per_second = n_rows / max(self.pass_seconds(max(layers)), 1e-9)
        size = int(np.clip(per_second * bench.clock.limit / 50, 16, _ROWS_PER_CHUNK))
        end = bench.clock.elapsed + bench.spare()
        for rows in np.split(bench.shuffled, range(size, n_rows, size)):
            if bench.clock.elapsed > end:
                raise TimeoutError
            stack = np.asarray(featurizer.transform(bench.rows(rows)))
            for position, layer in enumerate(layers):
                vectors[layer][rows] = stack[:, position]
        self._vectors = vectors

    def _record(self, layer: int, made: list[Any]) -> None:
        bench, entry, strengths = self._bench, self.entries[layer], self._probe.strengths
        best = bench.board.record(entry, [Recording.of(made, k) for k in range(len(strengths))])
        entry.params = {str(self._probe.strength_name): strengths[best]}
        entry.estimator.set_params(probe=self._linear(strengths[best]))
        entry.solver_seconds = made[0].seconds
        solving = _REFIT_COST * entry.solver_seconds
        entry.fit_seconds = solving + self.pass_seconds(layer)
        is_cached = self._model.featurizer.cache is not None
        entry.refit_seconds = solving + self.pass_seconds(0 if is_cached else layer)

    def _entry(self, layer: int) -> Entry:
        model = self._model
        steps = [("features", self._featurizer(layer=layer, verbose="auto"))]
        estimator = Pipeline([*steps, ("probe", self._linear(self._probe.strengths[0]))])
        entry = Entry(f"frozen/{model.name}/{layer}", "frozen", model, layer, estimator)
        entry.work = model.work(layer)
        entry.size_mb = (
            model.sizes[layer] + 8 * model.checkpoint.width * self._bench.n_outputs
        ) / 1e6
        return self._bench.board.add(entry)

    def _featurizer(self, **changes: Any) -> Any:
        return clone(self._model.featurizer).set_params(**changes)

    def _linear(self, strength: float) -> Any:
        return self._probe.estimator(strength, self._bench.target, is_sparse=False)

    def _measure(self) -> None:
        """Time each layer's answer to one text, and a pass over a few texts."""
        bench, top, y = self._bench, self._model.top, least_labels(self._bench.target)
        X = bench.repeated(bench.median_text, 1)
        featurizer = self._featurizer(layer=top, cache=None).fit(X)
        linear = self._linear(self._probe.strengths[0]).fit(
            np.zeros((len(y), featurizer.hidden_size_)), y
        )
        stand_ins = [
            Pipeline([("features", copy.copy(featurizer).set_params(layer=k)), ("probe", linear)])
            for k in range(top + 1)
        ]
        for entry, latency in zip(
            self.entries, measure_latencies(stand_ins, X, bench.runtime), strict=True
        ):
            entry.latency_ms = latency
        # Characters past the model's window cost nothing.
        limit = 5 * featurizer.max_length_
        lengths = np.array(
            [min(sum(map(len, bench.texts[row])), limit) + 10 for row in bench.shuffled]
        )
        n_timed = min(int(np.searchsorted(np.cumsum(lengths), _CHARACTERS_TIMED)) + 1, len(lengths))
        seconds = []
        for layer in (0, top):
            start = time.perf_counter()
            featurizer.set_params(layer=layer).transform(bench.rows(bench.shuffled[:n_timed]))
            seconds.append((time.perf_counter() - start) * lengths.sum() / lengths[:n_timed].sum())
        self._rates = seconds[0], max(seconds[1] - seconds[0], 0) / max(top, 1)


def _in_order_of_promise(layers: list[int]) -> list[int]:
    """The deepest, then every second one, then the rest: a search cut short has seen the range."""
    descending = sorted(layers, reverse=True)
    return descending[::2] + descending[1::2]
