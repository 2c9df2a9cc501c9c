"""Take an estimator apart, and refuse what cannot be exported before any work is done."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils.validation import check_is_fitted

from skbert.export._inputs import TextInput
from skbert.text import Spelling
from skbert.utils.export_steps import (
    Blend,
    Calibration,
    EncodedColumns,
    LabelSimilarity,
    LinearModel,
    MetaStep,
    Siamese,
    SideBySide,
    Table,
    TextStep,
    TokenNgrams,
    Trees,
    Wrapper,
)
from skbert.utils.private_api import was_fitted_on_several_labels
from skbert.utils.target import Task

_LINEAR = (
    "ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "LogisticRegression",
    "LogisticRegressionCV", "Ridge", "RidgeClassifier", "RidgeClassifierCV", "RidgeCV",
)  # fmt: skip
# Types are compared exactly, because a subclass may compute something else.
_LINEAR_TYPES = (*(getattr(linear_model, name) for name in _LINEAR), LinearSVC, LinearSVR)
_OTHER_TYPES = (OneVsRestClassifier, StandardScaler, Normalizer, PCA)


def best_estimator_of(estimator: Any) -> Any:
    """Return a search's chosen model, and any other estimator as it is."""
    check_is_fitted(estimator)
    while hasattr(estimator, "best_estimator_"):
        estimator = estimator.best_estimator_
    return estimator


def describe(estimator: Any) -> Any:
    """Return a ``Step``, or the estimator itself if it is one of ``_OTHER_TYPES``."""
    cls = type(estimator)
    if cls in _OTHER_TYPES:
        return estimator
    if cls is FeatureUnion and "passthrough" not in dict(estimator.transformer_list).values():
        kept = {name: part for name, part in estimator.transformer_list if part != "drop"}
        weights = estimator.transformer_weights or {}
        return SideBySide(list(kept.values()), [weights.get(name, 1.0) for name in kept])
    if cls in _LINEAR_TYPES:
        task = Task.of_classifier(was_fitted_on_several_labels(estimator))
        task = task if is_classifier(estimator) else Task.REGRESSION
        return LinearModel(task, estimator.coef_, estimator.intercept_, is_logistic(estimator))
    # A user's subclass of one of our estimators belongs to another module.
    if cls.__module__ == "skbert" and hasattr(cls, "__skbert_export__"):
        check_is_fitted(estimator)
        return estimator.__skbert_export__()
    advice = "Fit it with refit=True" if hasattr(estimator, "refit") else "Replace or remove it"
    raise TypeError(
        f"{cls.__name__} cannot be exported to ONNX. {advice}, or ship the model with "
        "skbert.save. The steps that export are listed under skbert.export_onnx."
    )


def is_logistic(estimator: Any) -> bool:
    return isinstance(
        estimator, linear_model.LogisticRegression | linear_model.LogisticRegressionCV
    )


def is_constant(label_model: Any) -> bool:
    """Tell the stand-in that ``OneVsRestClassifier`` has for a label that never varied."""
    return hasattr(label_model, "y_")


class Part(NamedTuple):
    name: str  # the estimator's class, for error messages
    step: Any


def parts_of(estimator: Any) -> list[Part]:
    """Return the steps that run one after another, with Pipelines and searches unpacked."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "best_estimator_"):
        return parts_of(estimator.best_estimator_)
    if type(estimator) is Pipeline:
        return [part for _, inner in estimator.steps for part in parts_of(inner)]
    step = describe(estimator)
    if isinstance(step, Wrapper):
        return parts_of(step.estimator)
    return [Part(type(estimator).__name__, step)]


def with_inner_parts(parts: list[Part]) -> Iterator[Part]:
    """Yield each part, and then all the parts inside it."""
    for part in parts:
        yield part
        if isinstance(part.step, MetaStep | OneVsRestClassifier):
            for estimator in _inner_estimators(part.step):
                yield from with_inner_parts(parts_of(estimator))


def table_of(estimator: Any) -> tuple[Table | None, EncodedColumns | None]:
    """Return the step that reads a table, and that which encodes its other columns, if any."""
    steps = [part.step for part in with_inner_parts(parts_of(estimator))]
    tables = [step for step in steps if isinstance(step, Table)]
    if len(tables) > 1:
        raise TypeError("Only one step of an export can read a table. Put the others inside it.")
    if not tables or tables[0].column_model is None:
        return next(iter(tables), None), None
    encoded, *rest = (part.step for part in parts_of(tables[0].column_model))
    is_model = [isinstance(step, LinearModel | OneVsRestClassifier | Trees) for step in rest]
    if not isinstance(encoded, EncodedColumns) or is_model != [True]:
        raise TypeError(
            "A column_model exports only as a Pipeline of a ColumnEncoder and a linear model or "
            "skbert's boosted trees. Change it, or ship the model with skbert.save."
        )
    if isinstance(rest[0], OneVsRestClassifier):
        _check_settings("OneVsRestClassifier", rest[0])
    return tables[0], encoded


def text_inputs_of(estimator: Any) -> list[TextInput]:
    """Check every step, and return the distinct ways in which the estimator reads texts."""
    for part in with_inner_parts(parts_of(estimator)):
        _check_settings(*part)
    table_of(estimator)
    distinct: list[TextInput] = []
    for found in _text_inputs(estimator):
        if not found.spec.tokenizer.has_offsets:
            raise ValueError("This encoder's tokenizer has no tokenizer.json. Use another encoder.")
        if not any(found.tokenizes_like(other) for other in distinct):
            distinct.append(replace(found, suffix=f"_{len(distinct) + 1}" if distinct else ""))
    return distinct


def _inner_estimators(step: Any) -> list[Any]:
    if isinstance(step, MetaStep):
        return step.estimators + ([step.probe] if isinstance(step, LabelSimilarity) else [])
    return [inner for inner in step.estimators_ if not is_constant(inner)]


def _check_settings(name: str, step: Any) -> None:
    if isinstance(step, TextStep) and step.spec.pooling is None:
        raise ValueError(f"{name} with pooling=None cannot be exported. Set pooling='mean'.")
    if isinstance(step, TextStep) and step.spec.precision != "float32":
        raise ValueError(
            f"{name} has precision={step.spec.precision!r}, and an export computes in float32. "
            "Fit it with precision='float32'."
        )
    if isinstance(step, Trees | EncodedColumns):
        raise TypeError(f"{name} exports only in the column_model of a model that takes a table.")
    if isinstance(step, OneVsRestClassifier) and not all(
        type(inner) is not Pipeline and isinstance(describe(inner), LinearModel)
        for inner in _inner_estimators(step)
    ):
        raise TypeError(f"{name} exports only around a linear model. Put other steps before it.")


def _text_inputs(estimator: Any) -> list[TextInput]:
    (name, step), *rest = parts_of(estimator)
    if isinstance(step, TokenNgrams):
        after = {type(part.step) for part in with_inner_parts(rest)} - {StandardScaler}
        if not after or not after <= {LinearModel, OneVsRestClassifier, Calibration, Blend}:
            raise TypeError(
                "TokenNgramVectorizer exports only with a linear model after it, since its rows "
                "are sparse. Put it in a Pipeline with one, such as LinearSVC."
            )
    if isinstance(step, TextStep):
        return [TextInput(step.spec)]
    if not isinstance(step, MetaStep):
        raise TypeError(
            f"This model begins with {name}, which takes numbers, and an export takes texts. "
            "Export a Pipeline that begins with the BertLayerFeaturizer."
        )
    found = [each for inner in step.estimators for each in _text_inputs(inner)]
    return (
        [replace(each, is_siamese=True) for each in found] if isinstance(step, Siamese) else found
    )


def spellings_of(estimator: Any) -> list[Spelling]:
    steps = (part.step for part in with_inner_parts(parts_of(estimator)))
    return [step.spelling for step in steps if isinstance(step, TextStep) and step.spelling]
