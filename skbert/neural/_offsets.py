"""Take the effect of class weights back out of a net's probabilities."""

import numpy as np
from scipy import optimize, special

# Keeps an offset finite where the rows leave it open, as for a label that none of them has.
_PENALTY = 0.01


def fit_offsets(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the number to add to each logit, so that the mean probabilities are the true rates.

    This refits the intercepts without the class weights. ``y`` holds the codes of classes, or a
    0/1 matrix of labels. The textbook offset, -log(class weight), goes too far for a net: the
    closer it fits its training rows, the less the weights have moved its logits.
    """
    weights = weights / weights[weights > 0].mean()
    logits, is_multilabel = logits.astype(np.float64), y.ndim == 2
    counts = weights @ y if is_multilabel else np.bincount(y, weights, logits.shape[1])

    def loss_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        shifted = logits + offsets
        if is_multilabel:
            log_totals = np.logaddexp(0, shifted)
        else:
            log_totals = special.logsumexp(shifted, axis=1, keepdims=True)
        loss = (weights @ log_totals).sum() - counts @ offsets + _PENALTY * offsets @ offsets / 2
        return loss, weights @ np.exp(shifted - log_totals) - counts + _PENALTY * offsets

    start = np.zeros(logits.shape[1])
    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-12).x
