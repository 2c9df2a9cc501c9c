"""Search the depths of a fine-tuned encoder: one run ranks all, and the best run alone."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skbert.backends import declaration_stamp
from skbert.encoder import EncoderSpec
from skbert.ensemble import for_all_classes
from skbert.features import BertLayerFeaturizer
from skbert.model_selection._calibration import Calibrator
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import lowest_layer_within
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, FoldFit
from skbert.model_selection._fold_cache import FoldCache, settings_of
from skbert.model_selection._fold_results import CVResult
from skbert.model_selection._folds import Fold
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs
from skbert.model_selection._probes import Probe
from skbert.model_selection._sources import TunedSource
from skbert.neural import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    measure_pace,
    outputs_by_depth,
)
from skbert.utils.private_api import take
from skbert.utils.progress import duration, is_shown
from skbert.utils.target import Target

FINE_TUNE = "fine-tune"
# How far a shared run can understate a lower layer.
_HANDICAP = 0.02
_SECONDS_WORTH_SAYING = 60


def tuner_like(featurizer: Any, is_regression: bool, random_state: Any, verbose: Any) -> Any:
    """Return the default fine-tuning estimator with a featurizer's model and text settings."""
    if not isinstance(featurizer, BertLayerFeaturizer):
        raise ValueError(
            f"probe={FINE_TUNE!r} trains the encoder itself, so featurizer must be a bare "
            f"BertLayerFeaturizer; got {featurizer!r:.60}. For pairs, give it pairs=True."
        )
    kind = BertFineTuneRegressor if is_regression else BertFineTuneClassifier
    options = EncoderSpec.of(featurizer).params_for(kind)
    # The mean gives way to the tuner's default, which suits layer 0 better.
    if featurizer.pooling in ("mean", None):
        options |= {"pooling": "auto", "prefix": featurizer.prefix or ""}
    if not isinstance(random_state, int):
        random_state = int(check_random_state(random_state).randint(2**31 - 1))
    return kind(random_state=random_state, verbose="auto" if verbose else False, **options)


def with_deadline(estimator: Any, end: float) -> Any:
    """Make each fine-tuning step of an estimator raise TimeoutError if it would pass ``end``."""
    names = [name for name in estimator.get_params() if name.rpartition("__")[2] == "callbacks"]
    if not names or math.isinf(end):
        return estimator
    from skbert.training import Deadline

    return estimator.set_params(**{name: [Deadline(end)] for name in names})


@dataclass(frozen=True)
class TunedFitter:
    """One training run a fold, with a head on each of ``depths``."""

    estimator: Any
    depths: list[int]
    X: Any
    nbytes = 0
    fits_folds_together = False

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for fold in folds:
            start, train = time.perf_counter(), target.take(fold[0])
            X, X_test = (take(self.X, rows) for rows in fold)
            values, classes = outputs_by_depth(
                self.estimator, self.depths, X, train.y, train.sample_weight, X_test
            )
            if not target.is_regression:
                values = for_all_classes(values, classes, target.classes)
            yield FoldFit.of_raw_outputs(values, target, time.perf_counter() - start)


class DepthSource(TunedSource):
    def __init__(self, tuner: Any, X: Any, layers: Any, cache: Any, tolerance: Any) -> None:
        super().__init__(tuner, None, X, layers)
        self.cache, self._tolerance = cache, tolerance
        if isinstance(layers, str) and self._checkpoint.needs_a_block:
            self.layers = self.layers[1:]
        self._own: set[int] = set()

    def fold_cache(self) -> FoldCache:
        return FoldCache(self.cache).given(self.inputs.texts)

    def score(
        self, by_layer: dict[int, list[Candidate]], probe: Probe, evaluator: Evaluator
    ) -> None:
        candidates = [candidate for (candidate,) in by_layer.values()]
        # Layer 0 has rates and a pooling of its own, and two depths are no cheaper together.
        shared = [candidate for candidate in candidates if candidate.layer]
        shared = shared if len(shared) > 2 else []
        self._say_cost(probe, list(by_layer), [each.layer for each in shared], evaluator)
        pending = [candidate for candidate in candidates if candidate not in shared]
        if shared:
            self._run(shared, evaluator)
            pending += self._contenders(shared)
        while pending:
            for candidate in dict.fromkeys(pending):
                self._run([candidate], evaluator)
                self._own.add(candidate.layer)
            # Neither the top score nor the choice may rest on the shared run.
            leaders = (lowest_layer_within(candidates, each) for each in (0, self._tolerance))
            pending = [leader for leader in leaders if leader.layer not in self._own][:1]

    def extra_columns(self) -> dict[str, Any]:
        return {"run": np.array(["own" if k in self._own else "shared" for k in self.layers])}

    def _run(self, candidates: list[Candidate], evaluator: Evaluator) -> None:
        depths = [candidate.layer for candidate in candidates]
        fitter = TunedFitter(candidates[-1].estimator["probe"], depths, self._X)
        doing = f"Tuning layer {depths[0]}" if len(depths) == 1 else "Tuning all layers"
        key = settings_of(fitter.estimator), declaration_stamp(self._checkpoint), depths
        family = Family(lambda: fitter, key)
        (results,) = evaluator.without_scores().run([family], doing)
        for candidate, raw in zip(candidates, RawOutputs.of(results).by_model(), strict=True):
            scores = OutOfFoldScores(raw, Calibrator(), evaluator)
            # As for a frozen layer, the standard errors of a layer search are over its folds.
            candidate.set_result(CVResult(scores.folds, scores.metric))

    def _contenders(self, shared: list[Candidate]) -> list[Candidate]:
        """Return the lowest layer that may be within the tolerance, and the best one."""
        top = lowest_layer_within(shared, 0)
        handicap = _HANDICAP * (1 if 0 <= top.score <= 1 else abs(top.score))
        return [lowest_layer_within(shared, self._tolerance, handicap), top]

    def _say_cost(
        self, probe: Probe, layers: list[int], shared: list[int], evaluator: Evaluator
    ) -> None:
        if not evaluator.verbose:
            return
        top, folds = layers[-1], evaluator.folds
        pace = measure_pace(probe.at_layer(top).kind, self._X, len(evaluator.target), top)

        def seconds(depths: list[int], *, is_shared: bool = False) -> float:
            sizes = [(len(train), len(test)) for train, test in folds]
            return sum(pace.seconds(k, *n, is_shared=is_shared) for k in depths for n in sizes)

        alone = [layer for layer in layers if layer not in shared]
        sure = seconds(alone) + seconds(shared[-1:], is_shared=True)
        least, most = sure + seconds(shared[:1]), sure + seconds(shared[-2:])
        if is_shown(evaluator.verbose) or most > _SECONDS_WORTH_SAYING:
            span = duration(least) + (f" to {duration(most)}" if shared else "")
            print(
                f"Fine-tuning {len(layers)} depth(s) on {len(folds)} fold(s) will take about "
                f"{span} with one worker, and the refit up to "
                f"{duration(pace.seconds(top, len(evaluator.target)))}. Fewer folds take less.",
                file=sys.stderr,
            )
