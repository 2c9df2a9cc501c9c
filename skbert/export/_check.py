"""Check that an export gives the same answers as its estimator."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.metrics import accuracy_score, f1_score, r2_score

from skbert.exceptions import InputError, TruncationWarning
from skbert.export._inputs import TextInput
from skbert.export._parts import parts_of, table_of, with_inner_parts
from skbert.text import Text, as_frame, check_has_columns, read_texts
from skbert.utils.export_steps import LinearModel
from skbert.utils.label_lists import as_matrix
from skbert.utils.labels import spelled_as
from skbert.utils.target import Target, Task
from skbert.utils.warnings import ignoring

_TOLERANCE = 1e-4
_MAX_TOLERANCE_OF_FLOAT32_HEAD = 1e-2
_TOLERANCE_OF_OFF_TOPIC = 0.02  # of a score whose threshold is 1
N_OFF_TOPIC_CHECKED = 100
_MAX_TEXTS_ALONE = 200
# A limit on the length is tested only up to here. N-grams have a far higher one.
_MAX_TOKENS = 10_000
_EDGE_CASES = (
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


def rows_to_check(model: Any, inputs: list[TextInput], X: Any) -> tuple[list[Any], list[Any]]:
    """Return built-in rows and those of ``X``, as both the model and its export take them."""
    (table, encoded), is_pair = table_of(model), inputs[0].takes_pairs
    texts = _built_in_texts(inputs)
    if table is None:
        own = [] if X is None else read_texts(X, pairs=is_pair)
        rows = [text if is_pair else text[0] for text in (*texts, *own)]
        return rows[: len(texts)], rows[len(texts) :]
    cells: dict[str, list[Any]] = {name: [None] for name in table.columns}
    for name, values in encoded.categories.items() if encoded else ():
        cells[name] += [*values[-3:], "-123456"]
    for name, knots in encoded.knots.items() if encoded else ():
        cells[name] += [*np.quantile([*knots, 0], [0, 0.3, 0.6]).tolist(), 1e300, "N/A", True]
    names = [table.text[0], table.text[-1]]
    built_in = [
        dict.fromkeys(table.text)
        | dict(zip(names, text, strict=False))
        | {name: values[row % len(values)] for name, values in cells.items()}
        for row, text in enumerate(texts)
    ]
    if X is None:
        return built_in, []
    check_has_columns(frame := as_frame(X), built_in[0])
    return built_in, frame[list(built_in[0])].to_dict("records")


def _built_in_texts(inputs: list[TextInput]) -> list[Text]:
    """Return the built-in test texts, without any that the model would refuse as too long."""
    lengths = [each.spec.max_length for each in inputs if each.spec.max_length <= _MAX_TOKENS]
    long = "It rained all week, then it stopped. " * (max(lengths, default=600) // 6 + 1)
    parts, takes_pairs = [*_EDGE_CASES, long, long[3:]], inputs[0].takes_pairs
    rows = list(zip(parts, parts[1:] + parts[:1], strict=True)) if takes_pairs else parts

    def is_refused(text: Text, reader: TextInput) -> bool:
        spec, sequences = reader.spec, list(zip(text)) if reader.is_siamese else [text]
        return spec.refuses_long_texts and any(spec.tokenize(sequences).too_long)

    texts = read_texts(rows, pairs=takes_pairs)
    return [text for text in texts if not any(is_refused(text, each) for each in inputs)]


def _task_of(config: dict[str, Any]) -> Task | None:
    """Return None if the export gives embeddings."""
    return None if config["output"] == "embeddings" else Task(config["task"])


def expected_outputs(model: Any, X: list[Any], config: dict[str, Any]) -> np.ndarray:
    """Return what the graph should give, as the estimator computes it."""
    task = _task_of(config)
    method = "predict_proba" if config["output"] == "probabilities" else "decision_function"
    if task is None or task.is_regression:
        method = "transform" if task is None else "predict"
    with (
        ignoring(TruncationWarning, "X does not have valid feature names"),
        config_context(transform_output="default"),
    ):
        outputs = np.asarray(getattr(model, method)(X), dtype=np.float64).reshape(len(X), -1)
    is_margin = task is Task.CLASSES and outputs.shape[1] == 1
    return np.hstack([-outputs, outputs]) / 2 if is_margin else outputs


class Tolerance(NamedTuple):
    """How far off each column of the output may be, and what to do if one is further."""

    limits: np.ndarray
    advice: str = "A head with very large weights magnifies rounding: regularise it more"


def tolerance_for(model: Any, expected: np.ndarray, config: dict[str, Any]) -> Tolerance:
    """Scale the limits by the outputs' spread, so that their unit and offset do not matter."""
    if config["output"] == "probabilities":
        return Tolerance(np.full(expected.shape[1], _TOLERANCE))
    if _task_of(config) is not Task.REGRESSION:
        spread = np.abs(expected - expected.mean()).max()
        return Tolerance(np.full(expected.shape[1], _TOLERANCE * spread))
    spreads, sizes = np.ptp(expected, axis=0), np.abs(expected).max(axis=0)
    limits = _TOLERANCE * spreads + 4 * np.spacing(sizes)
    steps = (part.step for part in with_inner_parts(parts_of(model)))
    if not any(isinstance(step, LinearModel) and step.coef.dtype == np.float32 for step in steps):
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
    exported: Any, texts: list[Any], expected: np.ndarray | None, tolerance: Tolerance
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
                text=texts[row],
                difference=float(gaps[row, column]),
                whose=whose,
                limit=float(tolerance.limits[column]),
            )
    return together


def check_off_topic_scores(exported: Any, model: Any, texts: list[Any]) -> None:
    if getattr(model, "off_topic", None) is None:
        return
    with ignoring(TruncationWarning, "X does not have valid feature names"):
        expected = model.off_topic_score(texts)
    gaps = np.abs(exported.judge(texts)[1] - expected) / np.maximum(np.abs(expected), 1)
    if not gaps.max() <= _TOLERANCE_OF_OFF_TOPIC:
        raise InputError(
            "For the text {text!r:.60}, the export's off-topic score is {difference:.2g} away from "
            "the estimator's. Nothing was written. Ship it with skbert.save.",
            text=texts[gaps.argmax()],
            difference=float(gaps.max()),
        )


def agreement(exported: Any, outputs: np.ndarray, expected: np.ndarray) -> float:
    task = _task_of(exported.config)
    if task is None:
        norms = np.linalg.norm(outputs, axis=1) * np.linalg.norm(expected, axis=1)
        return float(np.mean(((outputs * expected).sum(axis=1) + 1e-30) / (norms + 1e-30)))
    if task.is_regression:
        return float(r2_score(expected, outputs)) if len(outputs) > 1 else np.nan
    is_same = _decided(exported, outputs) == _decided(exported, expected)
    return float(is_same.reshape(len(outputs), -1).all(axis=1).mean())


def read_labels(exported: Any, labels: Any, n_texts: int) -> Target | None:
    if labels is None:
        return None
    task = "regression" if Task(exported.config["task"]).is_regression else "classification"
    return Target.read(labels, n_texts, task, may_be_constant=True, label_names=_names(exported))


def score(exported: Any, outputs: np.ndarray, target: Target) -> tuple[str, float]:
    predicted, task = _decided(exported, outputs), Task(exported.config["task"])
    if task.is_regression:
        return "r2", float(r2_score(target.y, predicted))
    if task.is_multilabel:
        if target.label_names is not None:  # those that the model never saw come last
            predicted = np.pad(predicted, [(0, 0), (0, target.y.shape[1] - predicted.shape[1])])
        # A label that no row has may not have been marked at all, so it is left out.
        options = {"labels": np.flatnonzero(target.y.any(axis=0)), "zero_division": 0}
        return "f1_macro", float(f1_score(target.y, predicted, average="macro", **options))
    y = target.y
    if not {y.dtype.kind, predicted.dtype.kind} <= set("biuf"):  # a file's "1" is the class 1
        y, predicted = np.array(spelled_as(y, exported.classes)), predicted.astype(str)
    return "accuracy", float(accuracy_score(y, predicted))


def _decided(exported: Any, outputs: np.ndarray) -> np.ndarray:
    """Return the predictions; several labels as a 0/1 matrix."""
    return as_matrix(exported.decide(outputs), _names(exported))


def _names(exported: Any) -> np.ndarray | None:
    return np.array(exported.classes) if exported.config["label_lists"] else None
