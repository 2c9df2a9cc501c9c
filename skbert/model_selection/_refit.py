"""Train a model's recipe on new rows, without a search."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline

from skbert.cache import check_cache
from skbert.ensemble import (
    AbstainingRegressor,
    CalibratedClassifier,
    fit_with_weights,
    table_model_in,
)
from skbert.exceptions import DataWarning, InputError
from skbert.model_selection._abstention import (
    HeldOut,
    WholeModelFitter,
    add_rule,
    check_target_accuracy,
)
from skbert.model_selection._calibration import Calibrator
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family
from skbert.model_selection._folds import in_time_order, split, without_leaks
from skbert.model_selection._model_search import REPEATED_WARNINGS
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs
from skbert.model_selection._scoring import make_scoring
from skbert.model_selection._training_rows import remember_training_rows
from skbert.model_selection._winner import prepare_for_serving
from skbert.text import (
    Inputs,
    Text,
    as_frame,
    is_table,
    read_texts_or_pairs,
    read_unlabelled,
    texts_of_table,
)
from skbert.utils.private_api import take
from skbert.utils.progress import check_verbose
from skbert.utils.target import REGRESSION, Target
from skbert.utils.warnings import ignoring, warn

# More held-out rows would hardly change a calibration, and each fold is a whole fit.
_ENOUGH_ROWS = 2000


def refit(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    unlabelled: Any = None,
    cv: Any = 5,
    target_accuracy: float | None = None,
    cache: Any = "auto",
    verbose: bool | str = "auto",
) -> Any:
    """Train a search's winner again on other rows, and fit its calibration and its rule anew.

    It keeps the encoder, the layer, the regularization and a blend's weights. The rows may have new
    classes. ``model`` itself is not changed.

    Parameters
    ----------
    model : fitted search, or its winner
        It may come from :func:`skbert.load`.
    X, y : all the rows to learn from, the earlier ones included
    groups, time, sample_weight, unlabelled : as in ``ModelSearchCV.fit``
        Only a distilled model uses ``unlabelled``. Its teacher is trained again too.
    cv : int, splitter or iterable of splits, default=5
        The folds for the calibration. It stops once 2,000 rows have been held out.
    target_accuracy : float, optional
        The default is the model's own.
    cache : "auto", "user", path or None, default="auto"
        Keeps the frozen vectors, which all folds share.
    verbose : bool or "auto", default="auto"

    Returns
    -------
    The new fitted model.

    Examples
    --------
    >>> import skbert
    >>> X, y = skbert.datasets.load_demo(return_X_y=True)
    >>> search = skbert.ModelSearchCV(["google/bert_uncased_L-2_H-128_A-2"], kinds=["ngrams"])
    >>> model = skbert.refit(search.fit(X[:300], y[:300]), X, y, target_accuracy=0.8)
    >>> model.target_accuracy
    0.8
    """
    check_cache(cache)
    check_verbose(verbose)
    old = getattr(model, "best_estimator_", model)
    recipe, wrapper = _recipe_of(old, cache)
    if target_accuracy is None:
        target_accuracy = getattr(wrapper, "target_accuracy", None)
    check_target_accuracy(target_accuracy, is_regression=is_regressor(old))
    if target_accuracy is not None and wrapper is None:
        message = "{option} needs a calibrated model, and this one is not. Leave it out."
        raise InputError(message, option="target_accuracy")
    table = table_model_in(old)
    X = X if table is None else as_frame(X)
    texts = X if table is None else table.texts_of(X)
    inputs = Inputs.of(texts, read_texts_or_pairs(texts))
    task = REGRESSION if is_regressor(old) else "classification"
    target = Target.read(y, len(inputs), task, sample_weight).with_relative_weights()
    more = _unlabelled_for(old, unlabelled, inputs.digests)
    with config_context(transform_output="default"):
        held, new = None, recipe
        if wrapper is not None:
            cv = cv if time is None else in_time_order(cv, time, len(target))
            folds = without_leaks(
                split(cv, X, target, groups, 0), cv, target, groups, 0, inputs.digests
            )
            n_folds = np.searchsorted(np.cumsum([len(test) for _, test in folds]), _ENOUGH_ROWS) + 1
            scoring = make_scoring(None, True, target)
            evaluator = Evaluator(target, folds[:n_folds], scoring, verbose=verbose)
            with ignoring(*REPEATED_WARNINGS):
                new, held = _calibrated(recipe, wrapper, X, more, evaluator)
        fit_with_weights(new, X, target.as_given(target.y), target.sample_weight, more)
        if held is not None:
            with ignoring(*REPEATED_WARNINGS):
                add_rule(new, X, target, held, target_accuracy)
    prepare_for_serving(new)
    remember_training_rows(new, inputs.digests, cache)
    for name in ("scoring_", "positive_class_"):
        if hasattr(old, name) and (name == "scoring_" or len(new.classes_) == 2):
            setattr(new, name, getattr(old, name))
    return new


def _unlabelled_for(model: Any, unlabelled: Any, labelled: np.ndarray) -> Any:
    """Return them without the copies of labelled texts, which a fold may be tested on."""
    table = table_model_in(model)

    def read(X: Any) -> list[Text]:
        is_read = table is not None and is_table(X)
        texts = texts_of_table(X, table.text_, pairs=table.pairs) if is_read else X
        return read_texts_or_pairs(texts)

    if len(rows := read_unlabelled(unlabelled, read, labelled)[0]):
        return take(unlabelled, rows)
    if n_before := _n_unlabelled(model):
        message = (
            "The model learned from {n_before:,} unlabelled texts, and is likely to be much worse "
            "without any. Pass them as {option}."
        )
        warn(DataWarning(message, n_before=n_before, option="unlabelled"))
    return None


def _n_unlabelled(model: Any) -> int:
    parts = (part for part in vars(model).values() if hasattr(part, "get_params"))
    return getattr(model, "n_unlabelled_", 0) or sum(map(_n_unlabelled, parts))


def _recipe_of(model: Any, cache: Any) -> tuple[Any, Any]:
    """Return an unfitted copy without the calibration, and the step that held that, if any."""
    wrappers = CalibratedClassifier | AbstainingRegressor
    if isinstance(model, Pipeline) and isinstance(model[-1], wrappers):  # a layer search's winner
        name, wrapper = model.steps[-1]
        recipe = Pipeline([*model.steps[:-1], (name, wrapper.estimator)])
    elif isinstance(model, wrappers):
        recipe, wrapper = model.estimator, model
    else:
        recipe, wrapper = model, AbstainingRegressor(model) if is_regressor(model) else None
    recipe = clone(recipe)
    caches = [name for name in recipe.get_params() if name.rpartition("__")[2] == "cache"]
    return recipe.set_params(**dict.fromkeys(caches, cache)), wrapper


def _calibrated(
    recipe: Any, wrapper: Any, X: Any, unlabelled: Any, evaluator: Evaluator
) -> tuple[Any, HeldOut]:
    """Return the unfitted model with its new calibration, and what the folds gave."""
    by_fold = {train.tobytes(): unlabelled for train, _ in evaluator.folds}
    target, family = evaluator.target, Family(lambda: WholeModelFitter(recipe, X, by_fold))
    (results,) = evaluator.without_scores().run([family], "Calibrating")
    raw, distances = WholeModelFitter.split(RawOutputs.of(results))
    weights = [v for k, v in recipe.get_params().items() if k.endswith("class_weight") and v]
    class_weights = target.weight_of_each_class(weights[0] if weights else None)
    calibrator = Calibrator(True, getattr(wrapper, "thresholds", None) is not None, class_weights)
    scores = OutOfFoldScores(raw, calibrator, evaluator)
    held = HeldOut.of(scores, evaluator, distances)
    if target.is_regression:
        return AbstainingRegressor(recipe), held
    return CalibratedClassifier(recipe, **scores.fit_calibration(calibrator).parameters()), held
