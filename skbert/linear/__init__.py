"""Cross-validated linear solvers and the layer mix's fit, on arrays. Internal to skbert."""

from skbert.linear._logistic import logistic_folds
from skbert.linear._mix import fit_mix
from skbert.linear._ridge import ridge_folds

__all__ = ["fit_mix", "logistic_folds", "ridge_folds"]
