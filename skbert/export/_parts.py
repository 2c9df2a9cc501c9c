"""Take an estimator apart, and refuse what cannot be exported before any work is done."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn import linear_model
from sklearn.decomposition import PCA
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils.validation import check_is_fitted

from skbert.backends import read_tokenizer
from skbert.export._reading import Reading

_LINEAR = (
    "ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "LogisticRegression",
    "LogisticRegressionCV", "Ridge", "RidgeClassifier", "RidgeClassifierCV", "RidgeCV",
)  # fmt: skip
# By exact type: a subclass may compute something else.
_FOREIGN = dict.fromkeys(
    (*(getattr(linear_model, k) for k in _LINEAR), LinearSVC, LinearSVR), "linear"
)
_FOREIGN |= {
    Pipeline: "pipeline",
    OneVsRestClassifier: "one_vs_rest",
    StandardScaler: "scaler",
    Normalizer: "normalizer",
    PCA: "pca",
}
_OWN = {
    "BertLayerFeaturizer": "frozen",
    "BertFineTuneClassifier": "tuned",
    "BertFineTuneRegressor": "tuned",
    "TokenNgramVectorizer": "ngrams",
    "SiameseFeaturizer": "siamese",
    "LayerMixTransformer": "mix",
    "ShallowClassifier": "shallow",
    "CalibratedClassifier": "calibrated",
    "Float64Ridge": "linear",
    "NamedLabelsClassifier": "named",
    "BlendClassifier": "blend",
    "BlendRegressor": "blend",
}
_READ_TEXTS = ("frozen", "tuned", "ngrams")


def winner_of(estimator: Any) -> Any:
    """Return a search's chosen model, and any other estimator as it is."""
    check_is_fitted(estimator)
    while hasattr(estimator, "best_estimator_"):
        estimator = estimator.best_estimator_
    return estimator


def kind_of(step: Any) -> str:
    name = type(step).__name__
    kind = _OWN.get(name) if type(step).__module__ == "skbert" else _FOREIGN.get(type(step))
    if kind is None:
        advice = "Fit it with refit=True" if hasattr(step, "refit") else "Replace or remove it"
        raise TypeError(
            f"{name} cannot be exported to ONNX. {advice}, or ship the model with skbert.save. "
            "The steps that export are listed under skbert.export_onnx."
        )
    return kind


def steps_of(estimator: Any) -> list[Any]:
    """Return the steps that run one after another, with no Pipeline or search left among them."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if kind_of(estimator) == "named":  # it only names the labels
        return steps_of(estimator.estimator_)
    if kind_of(estimator) == "pipeline":
        return [step for _, part in estimator.steps for step in steps_of(part)]
    return [estimator]


def inner_models(step: Any) -> list[Any]:
    """Return the fitted estimators to which a step hands its input."""
    names = {"siamese": ["transformer_"], "calibrated": ["estimator_"]}
    names["blend"] = ["first_", "second_"]
    if kind_of(step) == "one_vs_rest":  # a label that never varied has a stand-in, with y_
        return [part for part in step.estimators_ if not hasattr(part, "y_")]
    return [getattr(step, name) for name in names.get(kind_of(step), [])]


def leaves_of(estimator: Any) -> Iterator[Any]:
    for step in steps_of(estimator):
        yield step
        for part in inner_models(step):
            yield from leaves_of(part)


def reading_of(estimator: Any) -> Reading:
    """Check every step, and return the one way in which the estimator reads texts."""
    for step in leaves_of(estimator):
        _check_settings(step)
    first, *others = _readings(estimator)
    if not first.tokenizer.has_offsets:
        raise ValueError("This encoder's tokenizer has no tokenizer.json. Use another encoder.")
    if any(other != first or other.tokenizer_json != first.tokenizer_json for other in others):
        raise ValueError(
            "The two parts of this blend cut texts into tokens differently, and an export has one "
            "tokenizer. Give them the same model, prefix, pairs, max_length and long_texts."
        )
    return first


def _check_settings(step: Any) -> None:
    name, kind = type(step).__name__, kind_of(step)
    if kind == "frozen" and step.pooling is None:
        raise ValueError(f"{name} with pooling=None cannot be exported. Set pooling='mean'.")
    if (precision := getattr(step, "precision", "float32")) != "float32":
        raise ValueError(
            f"{name} has precision={precision!r}, and an export computes in float32. Fit it with "
            "precision='float32'."
        )
    if kind == "one_vs_rest" and any(kind_of(part) != "linear" for part in inner_models(step)):
        raise TypeError(f"{name} exports only around a linear model. Put other steps before it.")


def _readings(estimator: Any) -> list[Reading]:
    step, *rest = steps_of(estimator)
    kind = kind_of(step)
    if kind == "ngrams":
        after = {kind_of(leaf) for other in rest for leaf in leaves_of(other)} - {"scaler"}
        if not after or not after <= {"linear", "one_vs_rest", "calibrated", "blend"}:
            raise TypeError(
                "TokenNgramVectorizer exports only with a linear model after it, since its rows "
                "are sparse. Put it in a Pipeline with one, such as LinearSVC."
            )
    if kind in _READ_TEXTS:
        return [_own_reading(step)]
    if kind == "siamese":
        return [replace(found, pairs="separate") for found in _readings(step.transformer_)]
    if kind not in ("calibrated", "blend"):
        raise TypeError(
            f"This model begins with {type(step).__name__}, which takes numbers, and an export "
            "takes texts. Export a Pipeline that begins with the BertLayerFeaturizer."
        )
    return [found for part in inner_models(step) for found in _readings(part)]


def _own_reading(step: Any) -> Reading:
    state, _, encoder = step.__skbert_state__()
    if encoder is None:
        tokenizer = read_tokenizer(state.get("_files") or state["_architecture"]["files"])
        rules, is_pair = state["_window_rules"], state["_reads_pairs"]
    else:
        tokenizer, is_pair = encoder[0].tokenizer, step.pairs
        asks = is_pair and state["_asks_for_segments"] and encoder[0].hides_segments
        rules = state | {"asks_for_segments": asks}
    return Reading(
        tokenizer,
        str(rules["prefix"]),
        int(rules.get("max_length") or step.max_length_),
        str(rules["long_texts"]),
        "joint" if is_pair else None,
        bool(rules.get("asks_for_segments")),
    )
