"""Candidates, the evaluator, and the search over an encoder's layers."""

from skbert.model_selection._candidates import Candidate, Family, ProbeFitter
from skbert.model_selection._depths import TunedFitter, tuner_like
from skbert.model_selection._evaluator import Evaluator, Scored
from skbert.model_selection._folds import Fold, split, without_leaks
from skbert.model_selection._links import (
    Link,
    LinkRule,
    Recording,
    Replay,
    recorded_model,
    split_rows,
)
from skbert.model_selection._outputs import FoldOutputs, Journal, raw_outputs, settings_of
from skbert.model_selection._plain import task_of
from skbert.model_selection._probes import Probe, fit_weighted, make_probe
from skbert.model_selection._results import ROUNDING, out_of_fold
from skbert.model_selection._scoring import Scoring, make_scoring, read_for_scoring
from skbert.model_selection._search import LayerSearchCV
from skbert.model_selection._training_rows import find_training_rows, remember_training_rows

__all__ = ["LayerSearchCV"]
