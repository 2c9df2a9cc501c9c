"""Tell from a fitted model's structure what it takes and predicts, without running it."""

from contextlib import suppress
from typing import Any

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from skbert.ensemble import table_model_in
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.label_lists import label_names_of

# Where meta-estimators keep the estimators to which they pass X unchanged.
_INNER = (
    "best_estimator_", "calibrated_classifiers_", "estimators_", "estimator_", "regressor_",
    "first_", "student_", "estimator",
)  # fmt: skip


def input_kind_of(model: Any) -> str | None:
    """Return "texts", "pairs", "spans" or "table", or None if the model does not show which."""
    if table_model_in(model) is not None:
        return "table"
    step, parts = _first_step(model), []
    with suppress(AttributeError):  # a user's own class may not follow scikit-learn's API
        parts = list(model.get_params().values())
    if any(_is_a(part, "BertSpanFeaturizer") for part in [step, *parts]):
        return "spans"
    if _is_a(step, "SiameseFeaturizer"):
        return "pairs"
    if isinstance(step, CountVectorizer | HashingVectorizer):
        return "texts"
    if isinstance(step, VersionedEstimator) and not _is_a(step, "BertMultitaskEstimator"):
        return {False: "texts", True: "pairs", None: None}[getattr(step, "pairs", None)]
    takes_any_columns = isinstance(step, ColumnTransformer | FunctionTransformer | SimpleImputer)
    if _is_from_libraries(step) and not takes_any_columns:
        return None
    return {1: "texts", 2: "pairs"}.get(getattr(step, "n_features_in_", 0))


def task_of(model: Any) -> str | None:
    """Return the ``task`` with which ``read_table`` gives labels in the form of its predictions."""
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    if isinstance(model, VersionedEstimator) and label_names_of(model) is not None:
        return "multilabel"
    if not isinstance(model, BaseEstimator):  # it may have no tags
        return None
    if is_regressor(model):
        return "regression"
    return "classification" if is_classifier(model) else None


def _first_step(model: Any) -> Any:
    """Return the innermost estimator that is known to get the model's X unchanged."""
    inner = []
    if isinstance(model, Pipeline):
        inner = [step for _, step in model.steps]
    elif isinstance(model, FeatureUnion):
        inner = [step for _, step in model.transformer_list]
    elif _is_from_libraries(model):
        found = next((getattr(model, name) for name in _INNER if hasattr(model, name)), None)
        inner = found if isinstance(found, list) else [found]
    inner = [step for step in inner if not isinstance(step, str | None)]  # such as "passthrough"
    return _first_step(inner[0]) if inner else model


def _is_from_libraries(item: Any) -> bool:
    return type(item).__module__.partition(".")[0] in ("sklearn", "skbert")


def _is_a(item: Any, name: str) -> bool:
    """Test for one of skbert's classes by name, because importing it could load torch."""
    return any((cls.__module__, cls.__name__) == ("skbert", name) for cls in type(item).__mro__)
