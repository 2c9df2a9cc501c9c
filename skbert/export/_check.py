"""Hold an export to the answers of the estimator that it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.metrics import accuracy_score, f1_score, r2_score

from skbert.exceptions import InputError, TruncationWarning
from skbert.export._parts import leaves_of
from skbert.export._reading import Reading
from skbert.text import Text, WindowRules, make_windows
from skbert.utils.label_lists import as_matrix
from skbert.utils.target import CLASSES, MULTILABEL, REGRESSION, Target
from skbert.utils.warnings import ignoring

_TOLERANCE = 1e-4
_MAX_TOLERANCE_OF_FLOAT32_HEAD = 1e-2
_MAX_TEXTS_ALONE = 200
_AWKWARD = (
    "",
    " \t\n",
    "No.",
    "The parcel came two days late, and nobody would tell me why.",
    "What is the tallest building in town?",
    "So happy \N{GRINNING FACE}\N{THUMBS UP SIGN}\N{EMOJI MODIFIER FITZPATRICK TYPE-4} today!!!",
    "Caf\xe9 na\xefve, \u0417\u0434\u0440\u0430\u0432\u0441\u0442\u0432\u0443\u0439, \u6771\u4eac",
    "[CLS] one [SEP] two [PAD] [MASK] [UNK] <s> three </s> <pad> <mask> <|endoftext|> [SEP] </s>",
    "half an emoji \ud83d and a null \x00",
    "ha " * 9 + "x" * 150,
)


def awkward_texts(reading: Reading) -> list[Text]:
    long = "It rained all week, then it stopped. " * (reading.max_length // 6 + 1)
    parts = [*_AWKWARD, long, long[3:]]
    return list(zip(parts, parts[1:] + parts[:1], strict=True) if reading.pairs else zip(parts))


def without_refused(texts: Sequence[Text], reading: Reading) -> list[Text]:
    """Leave out the texts that long_texts="error" would raise for."""
    if reading.long_texts != "error":
        return list(texts)
    rules = WindowRules(reading.tokenizer, reading.prefix, reading.max_length, "truncate")
    kept = []
    for text in texts:
        sequences = list(zip(text)) if reading.pairs == "separate" else [text]
        if not any(found.too_long for found in make_windows(sequences, rules)):
            kept.append(text)
    return kept


def expected_outputs(model: Any, texts: Sequence[Text], config: dict[str, Any]) -> np.ndarray:
    """Return what the graph should give, as the estimator computes it."""
    X = [text if len(text) == 2 else text[0] for text in texts]
    method = {"embeddings": "transform", REGRESSION: "predict"}.get(config["task"])
    if method is None:
        method = "predict_proba" if config["output"] == "probabilities" else "decision_function"
    with (
        ignoring(TruncationWarning, "X does not have valid feature names"),
        config_context(transform_output="default"),
    ):
        outputs = np.asarray(getattr(model, method)(X), dtype=np.float64).reshape(len(X), -1)
    is_margin = config["task"] == CLASSES and outputs.shape[1] == 1
    return np.hstack([-outputs, outputs]) / 2 if is_margin else outputs


class Tolerance(NamedTuple):
    """How far off each column of the output may be, and what to do if one is further."""

    limits: np.ndarray
    advice: str = "A head with very large weights magnifies rounding: regularise it more"


def tolerance_for(model: Any, expected: np.ndarray, config: dict[str, Any]) -> Tolerance:
    """Follow the spread of the outputs, so that neither their unit nor their offset matters."""
    if config["output"] == "probabilities":
        return Tolerance(np.full(expected.shape[1], _TOLERANCE))
    if config["task"] != REGRESSION:
        spread = np.abs(expected - expected.mean()).max()
        return Tolerance(np.full(expected.shape[1], _TOLERANCE * spread))
    spreads, sizes = np.ptp(expected, axis=0), np.abs(expected).max(axis=0)
    limits = _TOLERANCE * spreads + 4 * np.spacing(sizes)
    if not any(
        step.coef_.dtype == np.float32 for step in leaves_of(model) if hasattr(step, "coef_")
    ):
        return Tolerance(limits)
    # Such an estimator rounds its own answers. Allow for that, unless it spoils them.
    rounding = np.spacing(sizes.astype(np.float32))
    most = _MAX_TOLERANCE_OF_FLOAT32_HEAD * spreads
    if (rounding <= most).all():
        return Tolerance(limits + rounding)
    return Tolerance(
        limits,
        "The linear model was fitted in float32, which is too coarse for values that vary so "
        "little beside their size: subtract the target's mean and fit it again",
    )


def equal_outputs(
    exported: Any, texts: Sequence[Text], expected: np.ndarray | None, tolerance: Tolerance
) -> np.ndarray:
    """Run the texts together and one by one. Raise unless those, and ``expected``, all agree."""
    together = exported.run(texts)
    alone = np.concatenate([exported.run([text]) for text in texts[:_MAX_TEXTS_ALONE]])
    whose = "its own in a batch" if expected is None else "the estimator's"
    expected = together if expected is None else expected
    for outputs in (together, alone):
        gaps = np.abs(outputs - expected[: len(outputs)])
        if not (gaps <= tolerance.limits).all():
            row, column = np.unravel_index((gaps - tolerance.limits).argmax(), gaps.shape)
            raise InputError(
                "For the text {text!r:.60}, the export's output is {difference:.2g} away from "
                "{whose}, and {limit:.2g} is allowed. Nothing was written. "
                f"{tolerance.advice}, or ship it with skbert.save.",
                text=texts[row][0],
                difference=float(gaps[row, column]),
                whose=whose,
                limit=float(tolerance.limits[column]),
            )
    return together


def agreement(exported: Any, outputs: np.ndarray, expected: np.ndarray) -> float:
    task = exported.config["task"]
    if task == REGRESSION:
        return float(r2_score(expected, outputs)) if len(outputs) > 1 else np.nan
    if task == "embeddings":
        norms = np.linalg.norm(outputs, axis=1) * np.linalg.norm(expected, axis=1)
        return float(np.mean(((outputs * expected).sum(axis=1) + 1e-30) / (norms + 1e-30)))
    is_same = _decided(exported, outputs) == _decided(exported, expected)
    return float(is_same.reshape(len(outputs), -1).all(axis=1).mean())


def score(exported: Any, outputs: np.ndarray, target: Target) -> tuple[str, float]:
    predicted, task = _decided(exported, outputs), exported.config["task"]
    if task == REGRESSION:
        return "r2", float(r2_score(target.y, predicted))
    if task == MULTILABEL:
        if target.label_names is not None:  # those that the model never saw come last
            predicted = np.pad(predicted, [(0, 0), (0, target.y.shape[1] - predicted.shape[1])])
        # A label that no row has may not have been marked at all, so it is left out.
        options = {"labels": np.flatnonzero(target.y.any(axis=0)), "zero_division": 0}
        return "f1_macro", float(f1_score(target.y, predicted, average="macro", **options))
    y = target.y
    if not {y.dtype.kind, predicted.dtype.kind} <= set("biuf"):  # a file's "1" is the class 1
        y, predicted = y.astype(str), predicted.astype(str)
    return "accuracy", float(accuracy_score(y, predicted))


def _decided(exported: Any, outputs: np.ndarray) -> np.ndarray:
    """Return the predictions; several labels as a 0/1 matrix."""
    names = np.array(exported.classes) if exported.config["label_lists"] else None
    return as_matrix(exported.decide(outputs), names)
