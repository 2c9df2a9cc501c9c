"""What a layer has to beat: always guessing the same, and TF-IDF with a linear model."""

import warnings
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from skbert._progress import progress_bar
from skbert._scripts import UNSPACED
from skbert.encoder import read_texts
from skbert.exceptions import BaselineWarning
from skbert.model_selection._evaluation import Evaluation
from skbert.model_selection._folds import Fold
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection._sources import Refitted

# Words of two letters or more; in scripts that use no spaces, single characters.
_TOKENS = rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}"


def score_baselines(
    source: Any, X: Any, evaluation: Evaluation, folds: list[Fold], verbose: bool | str
) -> dict[str, float]:
    y, is_regression = evaluation.y, evaluation.probe.task == "regression"
    scoring = evaluation.scoring.only(evaluation.scoring.comparable)

    def cross_validate(model: Any, features: Refitted) -> float:
        scores = []
        for train, test in folds:
            X_train, X_test = features.split(train, test, y)
            fitted = fit_weighted(clone(model), X_train, y[train], evaluation.weights_of(train))
            found, _ = scoring.of_model(fitted, X_test, y[test], evaluation.weights_of(test))
            scores.append(found[scoring.selecting])
            bar.update()
        return float(np.mean(scores))

    name, guesser = ("mean", DummyRegressor()) if is_regression else ("majority", DummyClassifier())
    contenders = {name: (guesser, Refitted(FunctionTransformer(), np.zeros((len(y), 1))))}
    words = TfidfVectorizer(token_pattern=_TOKENS)
    tfidf = source.with_text_step(make_pipeline(FunctionTransformer(_as_strings), words))
    if tfidf is not None:
        contenders["tfidf"] = (_linear_model(evaluation), Refitted(tfidf, X))
    results = {}
    total = len(contenders) * len(folds)
    with progress_bar(verbose, total=total, description="Baselines", unit="fold") as bar:
        for name, contender in contenders.items():
            try:
                with config_context(transform_output="default"):
                    results[name] = cross_validate(*contender)
            except (ValueError, AttributeError) as error:  # no words, or a scorer that needs more
                message = f"The baseline {name!r} could not be scored: {error}"
                warnings.warn(message, BaselineWarning, stacklevel=3)
                results[name] = np.nan
    return results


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
    elif baselines[name] > score:
        others = (
            "or a higher learning_rate or max_epochs on the probe"
            if is_tuned
            else "a FeatureUnion of it and the featurizer with probe='ridge', or fine-tuning the "
            "encoder with BertFineTuneClassifier or BertFineTuneRegressor"
        )
        advice = f"TF-IDF with a linear model scores {figures}. Try TF-IDF alone, {others}."
    else:
        return
    warnings.warn(advice, BaselineWarning, stacklevel=3)


def _as_strings(X: Any) -> list[str]:
    return [text for (text,) in read_texts(X, pairs=False)]


def _linear_model(evaluation: Evaluation) -> Any:
    if evaluation.probe.task == "regression":
        return Ridge()
    class_weight = evaluation.probe.class_weight
    scorer = evaluation.scoring.scorers.get(evaluation.scoring.comparable)
    if scorer is None or "predict" in np.atleast_1d(getattr(scorer, "_response_method", "")):
        model = LinearSVC(class_weight=class_weight, random_state=0, max_iter=10_000)
    else:  # the scorer may need probabilities
        model = LogisticRegression(C=10, class_weight=class_weight, max_iter=5000)
    return OneVsRestClassifier(model) if evaluation.y.ndim == 2 else model
