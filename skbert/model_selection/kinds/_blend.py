"""A blend: the weighted sum of the logits of an encoder's model and of the n-grams."""

from typing import Any

from skbert.ensemble import BlendClassifier, BlendRegressor
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._comparison import top_of
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._latency import ONNX
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._kind import Kind
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.model_selection.kinds._tuned import Tuned


class Blend(Kind):
    name = "blend"
    needs_calibration = True

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        from skbert.model_selection.kinds import KINDS

        return f"{KINDS[params['with']].describe(params)}, blended with n-grams"

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        return [] if Tuned.name in asked else [Frozen.name]

    def score_all(self, encoder: Encoder) -> None:
        """A blend is scored when its parts are."""

    def build_on(self, candidates: list[Candidate]) -> None:
        """Blend the best with the n-grams of its own tokenizer, to tokenize a text only once."""
        ngrams = Ngrams(self.context).scored(candidates[0].encoder)
        limit = self.context.leaderboard.max_latency_ms - ngrams.cost.latency_ms
        self._score(
            ngrams, top_of([c for c in candidates if c.cost.latency_ms <= limit] or candidates)
        )

    def _score(self, ngrams: Candidate, other: Candidate) -> None:
        context, encoder = self.context, other.encoder
        params = other.params | {"kind": self.name, "with": other.kind}
        blend = Candidate(
            f"{self.name}/{other.name}", params, encoder=encoder, parts=(ngrams, other)
        )
        blend = context.leaderboard.add(blend)
        if ngrams.status is Status.FAILED:
            blend.set_status(ngrams.status, ngrams.reason)
        if blend.n_folds >= min(ngrams.n_folds, other.n_folds):
            return
        estimator_class = BlendRegressor if context.target.is_regression else BlendClassifier
        blend.estimator = estimator_class(ngrams.estimator, other.estimator)
        blend.cost = ngrams.cost + other.cost
        if context.runtime == ONNX:  # the parts of an export share a tokenizer
            blend.set_cost(size_mb=blend.cost.size_mb - encoder.tokenizer_bytes / 1e6)
        is_slow = context.leaderboard.drop_if_slow(blend)
        if is_slow or not context.has_time(0, blend.cost.refit_seconds):
            return
        with context.attempting(blend):
            self.set_result(blend, self.score_outputs(ngrams.result.raw.beside(other.result.raw)))
            weights = blend.result.calibration.weights
            shares = tuple((weights / weights.sum()).tolist())
            blend.estimator.set_params(weights=shares)
            blend.params["ngrams_weight"] = shares[0]
        context.show(blend)
