"""Search the depths of a fine-tuned encoder: a shared run ranks them, contenders run alone."""

import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skbert.ensemble import for_all_classes
from skbert.features import BertLayerFeaturizer
from skbert.model_selection import _results
from skbert.model_selection._candidates import Candidate, Family
from skbert.model_selection._evaluator import Evaluator, Scored
from skbert.model_selection._folds import Fold
from skbert.model_selection._links import LinkRule, Recording
from skbert.model_selection._outputs import FoldOutputs, Journal, settings_of
from skbert.model_selection._sources import TunedSource
from skbert.neural import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    measure_pace,
    outputs_by_depth,
)
from skbert.text import read_texts
from skbert.utils.private_api import take
from skbert.utils.progress import duration, is_shown
from skbert.utils.target import Target, is_regression

FINE_TUNE = "fine-tune"
# How far a shared run can understate a lower layer.
_HANDICAP = 0.02
_SECONDS_WORTH_SAYING = 60
_TEXT_SETTINGS = ("revision", "prefix", "pairs", "max_length", "long_texts", "precision", "device")


def tuner_like(featurizer: Any, task: str, random_state: Any, verbose: Any) -> Any:
    """Return the default fine-tuning estimator with a featurizer's model and text settings."""
    if not isinstance(featurizer, BertLayerFeaturizer):
        raise ValueError(
            f"probe={FINE_TUNE!r} trains the encoder itself, so featurizer must be a bare "
            f"BertLayerFeaturizer; got {featurizer!r:.60}. For pairs, give it pairs=True."
        )
    options = {name: getattr(featurizer, name) for name in _TEXT_SETTINGS}
    # The featurizer's default is left to "auto", which knows better at layer 0.
    if featurizer.pooling not in ("mean", None):
        options["pooling"] = featurizer.pooling
    if not isinstance(random_state, int):
        random_state = int(check_random_state(random_state).randint(2**31 - 1))
    kind = BertFineTuneRegressor if is_regression(task) else BertFineTuneClassifier
    verbose = "auto" if verbose else False
    return kind(featurizer.model, random_state=random_state, verbose=verbose, **options)


@dataclass(frozen=True)
class TunedFitter:
    """One training run a fold, with a head on each of ``depths``."""

    estimator: Any
    depths: list[int]
    X: Any
    fits_folds_together = False

    def outputs(self, target: Target, fold: Fold) -> FoldOutputs:
        start, train = time.perf_counter(), target.take(fold[0])
        X, X_test = (take(self.X, rows) for rows in fold)
        values, classes = outputs_by_depth(
            self.estimator, self.depths, X, train.y, train.sample_weight, X_test
        )
        if not target.is_regression:
            values = for_all_classes(values, classes, target.classes).astype(np.float32)
        return FoldOutputs(values, time.perf_counter() - start)


class DepthSource(TunedSource):
    def __init__(self, tuner: Any, X: Any, layers: Any, cache: Any, tolerance: Any) -> None:
        super().__init__(tuner, None, X, layers)
        self.cache, self._tolerance = cache, tolerance
        if isinstance(layers, str) and self._checkpoint.needs_a_block:
            self.layers = self.layers[1:]
        self._own: set[int] = set()

    def score(self, candidates: dict[int, list[Candidate]], evaluator: Evaluator) -> list[Scored]:
        self._candidates = {layer: candidate for layer, (candidate,) in candidates.items()}
        texts = read_texts(self._X, pairs=self._bert.pairs)
        self._journal = Journal.of_rows(self.cache, texts, evaluator.target)
        # Layer 0 has rates and a pooling of its own, and two depths are no cheaper together.
        shared = [layer for layer in self.layers if layer]
        shared = shared if len(shared) > 2 else []
        self._say_cost(shared, evaluator)
        found = self._run(shared, evaluator) if shared else {}
        pending = [layer for layer in self.layers if layer not in shared]
        pending += self._contenders(found, evaluator) if shared else []
        while pending:
            for layer in dict.fromkeys(pending):
                found |= self._run([layer], evaluator)
            # Neither the top score nor the choice may rest on the shared run.
            leaders = (
                self._choice(found, tolerance, evaluator) for tolerance in (0, self._tolerance)
            )
            pending = [layer for layer in leaders if layer not in self._own][:1]
        return list(found.values())

    def labels(self) -> dict[str, Any]:
        return {"run": np.array(["own" if k in self._own else "shared" for k in self.layers])}

    def _run(self, depths: list[int], evaluator: Evaluator) -> dict[int, Scored]:
        estimator = self._candidates[depths[-1]].probe.kind
        journal = self._journal.of(settings_of(estimator), self._checkpoint.revision, depths)
        doing = f"Tuning layer {depths[0]}" if len(depths) == 1 else "Tuning all layers"
        made = evaluator.outputs(TunedFitter(estimator, depths, self._X), journal, doing)
        families = []
        for position, layer in enumerate(depths):
            fitter = Recording.of(made, position).replay(
                LinkRule(), evaluator.target, evaluator.folds
            )
            families.append(Family([self._candidates[layer]], fitter))
        if len(depths) == 1:
            self._own.add(depths[0])
        scored = evaluator.quietly().run(families, len(families), doing)
        return dict(zip(depths, scored, strict=True))

    def _contenders(self, found: dict[int, Scored], evaluator: Evaluator) -> list[int]:
        """Return the cheapest layer that may be within the tolerance, and the best one."""
        top = evaluator.best_of(list(found.values())).mean(evaluator.scoring.selecting)
        handicap = _HANDICAP * (1 if 0 <= top <= 1 else abs(top))
        return [
            self._choice(found, self._tolerance, evaluator, handicap),
            self._choice(found, 0, evaluator),
        ]

    def _choice(
        self, found: dict[int, Scored], tolerance: Any, evaluator: Evaluator, slack: float = 0
    ) -> int:
        layers = sorted(found)
        results = _results.tabulate([found[k] for k in layers], evaluator.scoring.selecting)
        rows = np.arange(len(layers))
        return layers[_results.choose(results, rows, tolerance, len(evaluator.folds), slack)]

    def _say_cost(self, shared: list[int], evaluator: Evaluator) -> None:
        if not evaluator.verbose:
            return
        top, folds = self.layers[-1], evaluator.folds
        pace = measure_pace(self._candidates[top].probe.kind, self._X, len(evaluator.target), top)

        def seconds(depths: list[int], *, is_shared: bool = False) -> float:
            sizes = [(len(train), len(test)) for train, test in folds]
            return sum(pace.seconds(k, *n, is_shared=is_shared) for k in depths for n in sizes)

        alone = [layer for layer in self.layers if layer not in shared]
        sure = seconds(alone) + seconds(shared[-1:], is_shared=True)
        least, most = sure + seconds(shared[:1]), sure + seconds(shared[-2:])
        if is_shown(evaluator.verbose) or most > _SECONDS_WORTH_SAYING:
            span = duration(least) + (f" to {duration(most)}" if shared else "")
            print(
                f"Fine-tuning {len(self.layers)} depth(s) on {len(folds)} fold(s) will take about "
                f"{span} with one worker, and the refit up to "
                f"{duration(pace.seconds(top, len(evaluator.target)))}. Fewer folds take less.",
                file=sys.stderr,
            )
