"""Say how far a classifier's probabilities can be trusted, from a result's ``held_out`` rows."""

from typing import Any

import numpy as np

from skbert.utils.confidence import (
    MIN_COVERAGE,
    SUGGESTED_ACCURACY,
    calibration_error,
    threshold_for,
)
from skbert.utils.per_class import list_classes
from skbert.utils.wording import OptionWording, fill_in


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
    text = f"{where}, its confidence is off by {calibration_error(*_rows(result)):.3f} on average."
    if worst := _worst_class(result):
        text += f" The probability of {worst['class']!r:.40} is off the most, by "
        text += f"{worst['calibration_error']:.3f}."
    return text


def on_abstaining(
    result: Any, word_option: OptionWording | None, n_off_topic: int | None = None
) -> str:
    """Describe the model's own rule, or else suggest one. Name any class that it never gives."""
    sentences = [_on_threshold(result, word_option)] if result.held_out else []
    silent = [row for row in result.per_class if row["support"] and row.get("n_answers") == 0]
    if silent and any(row["n_answers"] for row in result.per_class):
        sentences.append(
            f"None of those answers is {list_classes(silent)}, so no row would be routed there."
        )
    if n_off_topic is not None:
        sentences.append(f"It calls {n_off_topic:,} of the {result.n_rows:,} rows off topic.")
    elif result.detects_off_topic:
        sentences.append(
            "It calls a text off topic if it lies further out than 95% of the held-out ones."
        )
    return " ".join(filter(None, sentences))


def _on_threshold(result: Any, word_option: OptionWording | None) -> str:
    confidence, is_right, weights = _rows(result)
    wanted, least = result.target_accuracy, result.min_confidence
    if wanted is not None and least is None:
        problem = f"No confidence is enough to be {_percent(wanted)} right"
        return f"{problem}, so it calls every answer uncertain."
    if least is not None:
        kept = weights * np.asarray(result.held_out.get("is_answered", confidence >= least))
        aim = "" if wanted is None else f"To be {_percent(wanted)} right, it answers only"
        text = f"{aim or 'It answers only'} with a confidence of {least:.3f} or more"
        if not kept.any():
            return f"{text}, and so none of these rows."
        share, accuracy = kept.sum() / weights.sum(), kept @ is_right / kept.sum()
        return f"{text}: that is {share:.0%} of the rows, and {accuracy:.1%} of those are right."
    level, coverage = threshold_for(SUGGESTED_ACCURACY, confidence, is_right, weights)
    if coverage == 1:
        return ""
    if coverage < MIN_COVERAGE:
        return f"It is not surely {SUGGESTED_ACCURACY:.0%} right even where it is most confident."
    advice = (
        f"To be right {SUGGESTED_ACCURACY:.0%} of the time, take only answers with a confidence "
        f"of {level:.3f} or more: that is {coverage:.0%} of the rows. For a model that does so "
        f"itself, fit with {{option:{SUGGESTED_ACCURACY}}}."
    )
    return fill_in(advice, {"option": "target_accuracy"}, word_option)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _rows(result: Any) -> list[np.ndarray]:
    return [np.asarray(result.held_out[name]) for name in ("confidence", "is_right", "weights")]


def _worst_class(result: Any) -> dict[str, Any] | None:
    measured = (row for row in result.per_class if row["calibration_error"] is not None)
    return max(measured, key=lambda row: row["calibration_error"], default=None)
