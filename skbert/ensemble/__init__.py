"""Estimators made of others: a weighted sum of their scores, and calibrated probabilities."""

from skbert.ensemble._abstaining import OFF_TOPIC, AbstainingRegressor
from skbert.ensemble._base import MetaEstimator
from skbert.ensemble._blend import BlendClassifier, BlendRegressor
from skbert.ensemble._calibrated import CalibratedClassifier
from skbert.ensemble._distance import (
    MAX_ROWS_MEASURED,
    distances_of,
    fit_geometry,
    groups_of,
    rows_to_measure,
    unit_rows,
)
from skbert.ensemble._label_names import (
    LabelSimilarityClassifier,
    check_described_labels,
    clone_for_matrix,
    similarity_weights,
    texts_of_labels,
)
from skbert.ensemble._named import NamedLabelsClassifier, taking_labels_of
from skbert.ensemble._scores import (
    FromScores,
    fit_with_weights,
    for_all_classes,
    proba_of,
    scores_of,
)
from skbert.ensemble._table import TableClassifier, TableRegressor, prior_of, table_model_in
from skbert.ensemble._trees import BoostedTreesClassifier, BoostedTreesRegressor

__all__ = [
    "AbstainingRegressor", "BlendClassifier", "BlendRegressor", "BoostedTreesClassifier",
    "BoostedTreesRegressor", "CalibratedClassifier", "LabelSimilarityClassifier",
    "NamedLabelsClassifier", "TableClassifier", "TableRegressor",
]  # fmt: skip
