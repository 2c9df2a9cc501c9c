"""What a layer has to beat: always guessing the same, and what the words alone tell."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from skbert.exceptions import BaselineWarning
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, ProbeFitter
from skbert.model_selection._probes import Probe, fit_weighted
from skbert.model_selection._scoring import Scoring
from skbert.model_selection._sources import Source
from skbert.model_selection._words import PerWordClassifier, PerWordRegressor
from skbert.text import read_texts
from skbert.utils.private_api import response_methods
from skbert.utils.scripts import UNSPACED
from skbert.utils.sklearn_versions import logistic_regression
from skbert.utils.target import Target
from skbert.utils.warnings import warn

# Words of two letters or more; in scripts that use no spaces, single characters.
_TOKENS = rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}"


def score_baselines(source: Source, evaluator: Evaluator, class_weight: Any) -> dict[str, float]:
    target, scoring = evaluator.target, evaluator.scoring.only(evaluator.scoring.comparable)
    evaluator = replace(evaluator, scoring=scoring, raw_step=0)

    def score(name: str, model: Any, X: Any, transformer: Any = None) -> dict[str, float]:
        fitter = ProbeFitter(Probe(model, [None]), X, transformer)
        family = Family(lambda: fitter, (name, class_weight, getattr(transformer, "combine", None)))
        runner = evaluator.quietly() if transformer is None else evaluator
        try:
            with config_context(transform_output="default"):
                return {name: runner.run([family], "Baselines")[0][0].score}
        except (ValueError, AttributeError) as error:  # no words, or a scorer that needs more
            warn(BaselineWarning(f"The baseline {name!r} could not be scored: {error}"))
            return {name: np.nan}

    blank = np.zeros((len(target), 1))
    guess = DummyRegressor() if target.is_regression else DummyClassifier()
    if evaluator.pools:  # guesses that differed by fold would rank the pooled rows, and wrongly
        guess = FrozenEstimator(fit_weighted(guess, blank, target))
    scores = score("mean" if target.is_regression else "majority", guess, blank)
    words = make_pipeline(FunctionTransformer(_as_strings), TfidfVectorizer(token_pattern=_TOKENS))
    if (tfidf := source.with_text_step(words)) is not None:
        scores |= score(
            "tfidf", _linear_model(target, scoring, class_weight), source.inputs.X, tfidf
        )
    if source.word_types is not None:
        per_word = PerWordRegressor() if target.is_regression else PerWordClassifier()
        scores |= score("per_word", per_word, source.word_types)
    return scores


def warn_if_beaten(
    baselines: dict[str, float], score: float, metric: str, *, is_tuned: bool
) -> None:
    """Raise one warning for the strongest baseline, if it does as well as the best layer."""
    beaten_by = [name for name, value in baselines.items() if value >= score]
    if not beaten_by:
        return
    name = max(beaten_by, key=baselines.__getitem__)
    layer = "tuned layer" if is_tuned else "frozen layer"
    figures = f"{baselines[name]:.3f} against {score:.3f} for the best {layer} ({metric})"
    if name == "mean":
        advice = f"Always guessing the mean scores {figures}. Check that y belongs to the texts."
    elif name == "majority":
        advice = (
            f"Always guessing the majority scores {figures}. Check that the labels belong to the "
            "texts; if one class is rare, try class_weight='balanced' with "
            "scoring='balanced_accuracy'."
        )
    elif name == "per_word":
        advice = (
            f"Looking each word up in the training rows scores {figures}, so these scores show "
            "no use of the context."
        )
    elif baselines[name] > score:
        others = (
            "or a higher learning_rate or max_epochs on the probe"
            if is_tuned
            else "or ModelSearchCV, which also blends it with a layer and tries fine-tuning"
        )
        advice = f"TF-IDF with a linear model scores {figures}. Try TF-IDF alone, {others}."
    else:
        return
    warn(BaselineWarning("{finding}", finding=advice, winner=name))


def _as_strings(X: Any) -> list[str]:
    return [text for (text,) in read_texts(X, pairs=False)]


def _linear_model(target: Target, scoring: Scoring, class_weight: Any) -> Any:
    if target.is_regression:
        return Ridge()
    scorer = scoring.scorers.get(scoring.selecting)
    if scorer is None or "predict" in response_methods(scorer):
        model = LinearSVC(class_weight=class_weight, random_state=0, max_iter=10_000)
    else:  # the scorer may need probabilities
        model = logistic_regression(10, class_weight=class_weight, max_iter=5000)
    return OneVsRestClassifier(model) if target.is_multilabel else model
