"""Say how far a classifier's probabilities can be trusted, from a result's ``held_out`` rows."""

from typing import Any

import numpy as np

from skbert.utils.confidence import calibration_error, threshold_for

_WANTED_ACCURACY = 0.95
_MIN_COVERAGE = 0.05


def calibration_errors(result: Any) -> dict[str, float | None]:
    """Return the calibration error of the confidence, and that of the worst class's probability."""
    worst = _worst_class(result)
    return {
        "calibration_error": calibration_error(*_rows(result)) if result.held_out else None,
        "worst_class_calibration_error": worst["calibration_error"] if worst else None,
    }


def on_confidence(result: Any, where: str) -> str:
    if not result.held_out:
        return ""
    level, coverage = threshold_for(_WANTED_ACCURACY, *_rows(result))
    text = f"{where}, its confidence is off by {calibration_error(*_rows(result)):.3f} on average."
    if worst := _worst_class(result):
        text += f" The probability of {worst['class']!r:.40} is off the most, by "
        text += f"{worst['calibration_error']:.3f}."
    if coverage == 1:
        return text
    if coverage < _MIN_COVERAGE:
        return f"{text} It is not {_WANTED_ACCURACY:.0%} right even where it is most confident."
    return (
        f"{text} To be right {_WANTED_ACCURACY:.0%} of the time, take only answers with a "
        f"confidence of {level:.3f} or more: that is {coverage:.0%} of the rows."
    )


def _rows(result: Any) -> list[np.ndarray]:
    return [np.asarray(result.held_out[name]) for name in ("confidence", "is_right", "weights")]


def _worst_class(result: Any) -> dict[str, Any] | None:
    measured = (row for row in result.per_class if row["calibration_error"] is not None)
    return max(measured, key=lambda row: row["calibration_error"], default=None)
