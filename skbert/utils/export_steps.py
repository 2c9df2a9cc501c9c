"""The records by which a fitted estimator tells the ONNX exporter what it computes.

An estimator of skbert's can be exported if it has the method ``__skbert_export__(self) -> Step``.
The exporter reads that record and none of the estimator's attributes. It refuses a user's
subclass, which inherits the method but may compute something else.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skbert.utils.target import Task


class Step:
    """The base of all records."""


@dataclass
class TextStep(Step):
    """A step that reads texts."""

    spec: Any  # an encoder.ResolvedSpec, which this package may not import
    # A text.Spelling of its training texts. Models of earlier releases have none.
    spelling: Any = field(kw_only=True)


@dataclass
class MetaStep(Step):
    """A step that hands its input to other fitted estimators, which are described in turn."""

    estimators: list[Any]


class Head(NamedTuple):
    """A net's last layer: ``(x - center) / scale @ weight.T + bias``."""

    task: Task
    weight: np.ndarray
    bias: np.ndarray
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    proba_offsets: np.ndarray | None = None  # added to the logits for probabilities only
    target_mean: np.ndarray | None = None  # a regressor's outputs are in standard units
    target_scale: np.ndarray | None = None


@dataclass
class FrozenEncoder(TextStep):
    layers: list[int]
    has_layer_axis: bool
    normalize: bool
    dense: list[dict[str, Any]]  # as in ``backends.Declared``, for the model's last layer
    width: int  # of each layer's output


@dataclass
class FineTunedEncoder(TextStep):
    load_weights: Callable[[], dict[str, np.ndarray]]  # by transformers' names
    layer: int
    mix_weights: np.ndarray | None  # for layers 0 to ``layer``
    concat_embedding: bool
    head: Head


@dataclass
class TokenNgrams(TextStep):
    keys: np.ndarray
    idf: np.ndarray
    familiarity: np.ndarray  # what each n-gram takes off a text's distance


@dataclass
class LayerMix(Step):
    n_layers: int
    width: int
    weights: np.ndarray | None  # None puts the layers side by side
    layer_norm: bool
    concat_embedding: bool


@dataclass
class ShallowNet(Step):
    weight: np.ndarray
    bias: np.ndarray
    head: Head


@dataclass
class LinearModel(Step):
    task: Task
    coef: np.ndarray
    intercept: Any
    is_logistic: bool = False


@dataclass
class EncodedColumns(Step):
    """The fields are those of a ``ColumnEncoder``, in the order of its features."""

    knots: dict[str, np.ndarray]
    categories: dict[str, np.ndarray]


@dataclass
class Trees(Step):
    """``roots`` has a row for each output. The other arrays have an entry for each node."""

    task: Task
    roots: np.ndarray
    children: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    depth: int
    intercept: np.ndarray


@dataclass
class Wrapper(Step):
    """A step that computes just what ``estimator`` does."""

    estimator: Any


@dataclass
class Siamese(MetaStep):
    is_cosine: bool


@dataclass
class Calibration(MetaStep):
    classes: np.ndarray
    temperature: float
    offsets: Any
    thresholds: Any


@dataclass
class Blend(MetaStep):
    classes: np.ndarray | None
    weights: Any


@dataclass
class LabelSimilarity(MetaStep):
    """Its one estimator gives vectors. A linear function of them is added to the probe's scores."""

    probe: Any
    coef: np.ndarray
    intercept: np.ndarray
    weights: Any


@dataclass
class Table(MetaStep):
    """Its one estimator reads the ``text`` columns. A ``column_model`` may add to its scores."""

    classes: np.ndarray | None
    text: list[str]
    columns: list[str]
    column_model: Any
    weights: Any
    offsets: np.ndarray


@dataclass
class SideBySide(MetaStep):
    weights: list[float]


class Rule(NamedTuple):
    """What ``__skbert_rule__`` of the outermost model returns: when that model abstains.

    ``geometries`` and ``weights`` have an entry for each text step, in the order in which they run.
    """

    min_confidence: float | None
    geometries: Sequence[dict[str, np.ndarray] | None] = ()
    weights: Sequence[float] = ()
    confidence_weight: float = 0.0
    offset: float = 0.0
