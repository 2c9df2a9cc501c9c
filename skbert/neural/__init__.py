"""The estimators that skorch trains. torch loads when one is fitted or unpickled, not before."""

from skbert.neural._bilstm import BiLSTMClassifier
from skbert.neural._depths import Pace, measure_pace, outputs_by_depth
from skbert.neural._distilled import DistilledClassifier, DistilledRegressor, n_made_up
from skbert.neural._fine_tune import BertFineTuneClassifier, BertFineTuneRegressor
from skbert.neural._multitask import BertMultitaskEstimator
from skbert.neural._shallow import ShallowClassifier
from skbert.neural._soft_labels import RowsOnDisk, SoftLabels, answers_of, chunks_of

__all__ = [
    "BertFineTuneClassifier",
    "BertFineTuneRegressor",
    "BertMultitaskEstimator",
    "BiLSTMClassifier",
    "DistilledClassifier",
    "DistilledRegressor",
    "ShallowClassifier",
]
