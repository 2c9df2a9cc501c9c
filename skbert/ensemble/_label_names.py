import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.preprocessing import normalize

from skbert.ensemble._base import MetaEstimator, check_two_weights
from skbert.ensemble._scores import FromScores, fit_with_weights
from skbert.exceptions import InputError
from skbert.utils.export_steps import LabelSimilarity
from skbert.utils.labels import spelled_as

# A column whose spread is below this share of the median would only magnify rounding noise.
_MIN_SPREAD = 0.05


def texts_of_labels(label_names: Any, labels: Any) -> list[str]:
    """Return each label's description, or else its name as words."""
    is_auto = isinstance(label_names, str) and label_names == "auto"
    if not is_auto and not (
        isinstance(label_names, Mapping) and all(isinstance(v, str) for v in label_names.values())
    ):
        raise ValueError(
            "label_names must be 'auto', or a dict from labels to their descriptions; got "
            f"{label_names!r:.60}."
        )
    names = [str(label) for label in np.asarray(labels).tolist()]
    described = {} if is_auto else label_names
    given = dict(zip(spelled_as(described, names), described.values(), strict=True))
    return [given.get(name) or _as_words(name) for name in names]


def check_described_labels(label_names: Any, labels: Any) -> None:
    names = [str(label) for label in np.asarray(labels).tolist()]
    described = label_names if isinstance(label_names, Mapping) else ()
    if unknown := [label for label in spelled_as(described, names) if label not in names]:
        message = "{option} describes {label!r}, which no row has. The labels are {labels}."
        raise InputError(message, option="label_names", label=unknown[0], labels=f"{names!s:.200}")


def clone_for_matrix(estimator: Any, names: np.ndarray | None) -> Any:
    """Return a clone that will get labels with these ``names`` as the columns of a 0/1 matrix.

    A ``LabelSimilarityClassifier`` inside it is told what each column stands for.
    """
    blank = clone(estimator)
    for part in () if names is None else (blank, *blank.get_params().values()):
        if isinstance(part, LabelSimilarityClassifier):
            part.label_names = dict(enumerate(texts_of_labels(part.label_names, names)))
    return blank


def similarity_weights(X: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``coef`` and ``intercept`` that compare standardised rows with the names' vectors.

    What all the names have in common is taken out, since it only shows that they are short.
    """
    spreads = X.std(axis=0, dtype=np.float64)
    spreads = np.maximum(spreads, max(_MIN_SPREAD * np.median(spreads), 1e-4 * abs(X).max(), 1e-12))
    coef = normalize((names - names.mean(axis=0, dtype=np.float64)) / spreads) / spreads
    return coef, -coef @ X.mean(axis=0, dtype=np.float64)


def _as_words(name: str) -> str:
    words = re.sub(r"[_/.-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip()
    return words.lower() if words.isupper() else words


@dataclass(eq=False, repr=False)
class LabelSimilarityClassifier(FromScores, MetaEstimator):
    """A probe on a text's vector, helped by the text's similarity to each label's name.

    With few rows a class, a name such as "refund" or a description is strong evidence.
    :class:`ModelSearchCV` finds the weights on out-of-fold scores, and uses this class only where
    the names help.

    Parameters
    ----------
    featurizer : transformer
        Gives a dense vector for each text. It encodes the names too.
    probe : classifier
    label_names : "auto" or dict, default="auto"
        A description for some or all labels. Any other label stands for itself, and
        ``card_arrival`` or ``CardArrival`` is read as two words.
    weights : two floats, default=(1.0, 0.1)
        The weights of the probe's logits and of the similarities in their sum.

    Attributes
    ----------
    featurizer_, probe_ : the fitted parts
    name_coef_ : ndarray of shape (n_classes, n_features)
    name_intercept_ : ndarray of shape (n_classes,)
        The similarities are a linear function of a text's vector.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skbert import BertLayerFeaturizer, LabelSimilarityClassifier
    >>> bert = BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2")
    >>> model = LabelSimilarityClassifier(bert, LogisticRegression(), label_names={1: "weather"})
    >>> model.fit(["Book a table.", "Will it rain?"], [0, 1]).predict(["Will it snow?"]).tolist()
    [1]
    """

    __module__ = "skbert"
    _inner = "featurizer"

    featurizer: Any
    probe: Any
    _: KW_ONLY
    label_names: Any = "auto"
    weights: Any = (1.0, 0.1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit clones of the featurizer and of the probe. ``sample_weight`` goes to the probe."""
        check_two_weights(self.weights)
        y = self._read_target(X, y)
        names = texts_of_labels(self.label_names, self.classes_)
        self.featurizer_: Any = clone(self.featurizer).fit(X, y)
        vectors = self._vectors(X)
        self.probe_: Any = fit_with_weights(clone(self.probe), vectors, y, sample_weight)
        self.name_coef_, self.name_intercept_ = similarity_weights(vectors, self._vectors(names))
        return self

    def _vectors(self, X: Any) -> np.ndarray:
        with config_context(transform_output="default"):
            return np.asarray(self._fitted_inner().transform(X))

    def _logits(self, X: Any) -> np.ndarray:
        vectors = self._vectors(X)
        similarities = vectors @ self.name_coef_.T + self.name_intercept_
        return (
            self.weights[0] * self._scores_of(self.probe_, vectors) + self.weights[1] * similarities
        )

    def __skbert_export__(self) -> LabelSimilarity:
        linear = self.name_coef_, self.name_intercept_
        return LabelSimilarity([self.featurizer_], self.probe_, *linear, self.weights)
