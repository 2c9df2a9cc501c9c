"""The two scores that follow from the spectrum of the features: the H-score and LogME."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from skbert.metrics._points import Points, squared_norms

_ROWS_PER_CHUNK = 2048


class _Spectrum(NamedTuple):
    """Of X = U S Vᵀ and targets Y: the non-zero S², the squares of Uᵀ Y, and Σ |x|⁴."""

    eigenvalues: np.ndarray
    explained: np.ndarray
    fourth_powers: float


def one_hot(codes: np.ndarray) -> Any:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def shrunk_h_score(points: Points, codes: np.ndarray, shrinkage: float | None) -> float:
    """Return (1 - λ) tr(Σ_λ⁻¹ Σ_B), where Σ_λ = (1 - λ) Σ + λ (tr Σ / d) I.

    In the eigenvectors of Σ this is a sum over directions: the share of each one's variance that
    lies between the classes, times the share of its shrunk variance that is its own.
    """
    n_rows, width = points.X.shape
    spectrum = _spectrum(points, one_hot(codes), centre=True)
    variances = spectrum.eigenvalues / n_rows
    if len(variances) == 0:
        return 0.0
    mean_variance = variances.sum() / width
    if shrinkage is None:  # Ledoit and Wolf's estimate
        dispersion = (variances**2).sum() - width * mean_variance**2
        noise = (spectrum.fourth_powers / n_rows - (variances**2).sum()) / n_rows
        is_spherical = dispersion <= 1e-12 * mean_variance**2
        shrinkage = 0.0 if is_spherical else float(np.clip(noise / dispersion, 0, 1))
    between = (spectrum.explained / np.bincount(codes)).sum(axis=1)
    kept = (1 - shrinkage) * variances
    return float((between * kept / (kept + shrinkage * mean_variance)).sum())


def log_evidence(points: Points, targets: Any) -> float:
    """Return LogME: the maximum log evidence per sample, averaged over the targets.

    With t the ratio of the prior's precision to the noise's, the noise has a closed form, and
    -2 log evidence = n log(2πe r / n) + Σ log(1 + s²/t), where r = |y|² - Σ (uᵀy)² s²/(s² + t).
    A coarse-to-fine grid over t finds the maximum. The usual fixed-point iteration can stall.
    """
    n_rows = len(points)
    eigenvalues, explained, _ = _spectrum(points, targets, centre=False)
    total = np.asarray((targets * targets).sum(axis=0))
    outside = np.maximum(total - explained.sum(axis=0), 0) * (len(eigenvalues) < n_rows)
    low, high = np.log(eigenvalues[[0, -1]]) if len(eigenvalues) else (0, 0)

    def deviance(log_ratios: np.ndarray, columns: Any) -> np.ndarray:
        gains = eigenvalues / np.exp(log_ratios)[:, None]
        residual = outside[columns] + (1 / (1 + gains)) @ explained[:, columns]
        fit = np.log(2 * np.pi * np.e * residual / n_rows)
        return fit + np.log1p(gains).sum(axis=1, keepdims=True) / n_rows

    spacing = 0.25
    grid = np.arange(low - 20, high + 20, spacing)
    best = []
    for column, start in enumerate(grid[deviance(grid, slice(None)).argmin(axis=0)]):
        for reach in spacing / 5 ** np.arange(4):
            near = start + np.linspace(-reach, reach, 11)
            values = deviance(near, [column])[:, 0]
            start = near[values.argmin()]
        best.append(values.min())
    return float(-0.5 * np.mean(best))


def _spectrum(points: Points, targets: Any, *, centre: bool) -> _Spectrum:
    """Decompose XᵀX, built in chunks, or XXᵀ where that is the smaller."""
    n_rows, width = points.X.shape
    chunks = np.array_split(np.arange(n_rows), -(-n_rows // _ROWS_PER_CHUNK))
    origin = mean = np.zeros(width)
    if centre:
        # Subtract the first row and then the mean, so that identical rows become exact zeros.
        origin = points.vectors(chunks[0][:1])[0]
        mean = sum((points.vectors(rows) - origin).sum(axis=0) for rows in chunks) / n_rows
    if n_rows <= width:
        X = points.vectors(np.arange(n_rows)) - origin - mean
        gram, products, fourth_powers = X @ X.T, targets, (squared_norms(X) ** 2).sum()
    else:
        gram, products = np.zeros((width, width)), np.zeros((width, targets.shape[1]))
        fourth_powers = 0.0
        for rows in chunks:
            X = points.vectors(rows) - origin - mean
            gram += X.T @ X
            products += (targets[rows].T @ X).T
            fourth_powers += (squared_norms(X) ** 2).sum()
    eigenvalues, basis = linalg.eigh(gram, driver="evd", check_finite=False)
    is_nonzero = eigenvalues > 32 * np.finfo(float).eps * eigenvalues[-1]
    eigenvalues, explained = eigenvalues[is_nonzero], (products.T @ basis[:, is_nonzero]).T ** 2
    if n_rows > width:
        explained /= eigenvalues[:, None]
    return _Spectrum(eigenvalues, explained, float(fourth_powers))
