"""Cross-validated linear solvers, calibration and the layer mix's fit, on arrays."""

from skbert.linear._calibration import fit_average, fit_logit_weights, fit_thresholds
from skbert.linear._class_means import ClassMeansClassifier
from skbert.linear._float64_ridge import Float64Ridge
from skbert.linear._logistic import logistic_folds, logistic_label_folds
from skbert.linear._mix import fit_mix
from skbert.linear._ridge import ridge_folds

__all__ = ["ClassMeansClassifier", "Float64Ridge"]
