"""What the kinds that put a linear probe on frozen vectors share, with the labels' names."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skbert.ensemble import MAX_ROWS_MEASURED, LabelSimilarityClassifier, similarity_weights
from skbert.model_selection._calibration import Calibrator
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._fitters import FoldFit, ProbeFitter
from skbert.model_selection._folds import Fold
from skbert.model_selection._latency import least_labels
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs
from skbert.model_selection._probes import Probe
from skbert.model_selection.kinds._kind import Kind
from skbert.utils.target import Target

_CS = (0.001, 0.003, 0.01, 0.03)
_ALPHAS = (1.0, 10.0, 100.0, 1000.0)
# scikit-learn's one fit, in units of our solver's time for one fold at every regularization.
_REFIT_COST = 6.0
# The labels' names must lower the log loss by this share, or they are not worth a second part.
_MIN_HELP = 0.003


@dataclass(frozen=True)
class NamesFitter:
    """The probes, and after them each row's similarity to each of the labels' ``names``."""

    probes: ProbeFitter
    names: np.ndarray
    fits_folds_together = True

    @property
    def nbytes(self) -> int:
        return self.probes.nbytes

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        X = self.probes.X
        for fit, (train, test) in zip(self.probes.fit_folds(target, folds), folds, strict=True):
            coef, intercept = similarity_weights(X[train], self.names)
            similar = FoldFit.of_raw_outputs([X[test] @ coef.T + intercept], target, 0)
            yield FoldFit(fit.models + similar.models, fit.seconds)


class Probed(Kind):
    """A subclass supplies ``steps``, ``vectors_of`` and ``pass_seconds``."""

    help_of_names = 0.0  # the most that a probe has been behind itself with the labels' names

    def vectors_of(self, candidate: Candidate) -> np.ndarray:
        """Return a row for each text, and then one for each of the labels' texts."""
        raise NotImplementedError

    def pass_seconds(self, candidate: Candidate, *, is_cached: bool = False) -> float:
        """Return the time to encode all rows."""
        raise NotImplementedError

    @property
    def probe(self) -> Probe:
        kind, grid = ("ridge", _ALPHAS) if self.context.target.is_regression else ("logistic", _CS)
        return Probe(kind, grid, self.context.class_weight)

    def fitter(self, candidate: Candidate, X: np.ndarray) -> ProbeFitter:
        return ProbeFitter(self.probe, X, device=candidate.encoder.featurizer.device)

    def pipeline(self, features: Any, position: int = 0) -> Pipeline:
        linear = self.probe.estimator(self.probe.regularizations[position], self.context.target)
        return Pipeline([("features", features), ("probe", linear)])

    def blank_probe(self, width: int) -> Any:
        """Return a fitted probe of the real shape, to be timed."""
        y = least_labels(self.context.target)
        return self.pipeline(None)[-1].fit(np.zeros((len(y), width)), y)

    def probe_costs(self, candidate: Candidate, width: int) -> tuple[float, float]:
        """Return the seconds of a first scoring, once the vectors are at hand, and of a refit."""
        fold = self.context.probe_seconds(width)
        refit = _REFIT_COST * fold + self._refit_passes(candidate)
        return fold * self.context.folds_at_once(fold), refit

    def score(self, candidate: Candidate, n_folds: int | None = None) -> None:
        context, n_rows = self.context, len(self.context.inputs)
        outputs = self.finished(candidate)
        if len(outputs) < (n_folds or 1):
            X = self.vectors_of(candidate)
            probes = self.fitter(candidate, X[:n_rows])
            fitter = NamesFitter(probes, X[n_rows:]) if context.label_texts else probes
            n_folds = n_folds or context.folds_at_once(context.probe_seconds(X.shape[1]))
            outputs = self.fit_folds(candidate, fitter, n_folds)
            context.probe_rate = outputs.seconds[-1] / X.shape[1]
        self._record(candidate, outputs)
        solving = _REFIT_COST * outputs.seconds[0]
        candidate.set_cost(
            fit_seconds=solving + self.pass_seconds(candidate),
            refit_seconds=solving + self._refit_passes(candidate),
        )

    def _refit_passes(self, candidate: Candidate) -> float:
        """The off-topic detector reads some of the rows again."""
        n_passes = 1 + min(MAX_ROWS_MEASURED / len(self.context.inputs), 1)
        return n_passes * self.pass_seconds(candidate, is_cached=True)

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        return *super().key_of(candidate), self.context.label_texts

    def _record(self, candidate: Candidate, outputs: RawOutputs) -> None:
        context, n_probes, models = (
            self.context,
            len(self.probe.regularizations),
            [*outputs.by_model()],
        )
        position, result = self.best_of(models[:n_probes])
        features = (
            candidate.estimator.get_params().get("features") or candidate.estimator.featurizer
        )
        candidate.estimator = self.pipeline(features, position)
        candidate.params |= self.probe.params(self.probe.regularizations[position])
        candidate.params.pop("label_names", None)
        if models[n_probes:] and (helped := self._with_names(result, models[n_probes])):
            result, weights = helped
            candidate.params["label_names"] = True
            candidate.estimator = LabelSimilarityClassifier(
                features, candidate.estimator[-1], label_names=context.label_names, weights=weights
            )
        self.set_result(candidate, result)

    def _with_names(
        self, plain: OutOfFoldScores, names: RawOutputs
    ) -> tuple[OutOfFoldScores, tuple[float, ...]] | None:
        """Return the result with the names and the two parts' weights, if the folds favour it."""
        both = self.score_outputs(plain.raw.beside(names))
        found = math.log(plain.log_losses.mean() / both.log_losses.mean())
        if not (found > _MIN_HELP and self.position_of_best([plain, both])):
            return None
        self.help_of_names = max(self.help_of_names, found)
        calibrator = Calibrator(fits_temperature=True)
        weights = tuple(both.fit_calibration(calibrator).weights.tolist())
        return self.score_outputs(both.summed(calibrator)), weights
