from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.backends import open_checkpoint
from skbert.encoder import Tokenized
from skbert.exceptions import DataWarning
from skbert.features import TextInputMixin
from skbert.neural import _tasks
from skbert.neural._auto import RANDOM_HEAD_RATE, auto_settings
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._offsets import fit_offsets
from skbert.neural._predictors import mean_and_scale
from skbert.neural._tasks import KINDS_OF_LABELS, KINDS_OF_PAIRS, Table
from skbert.neural._tuning import EncoderTuning
from skbert.text import read_texts
from skbert.utils.target import read_sample_weight, weigh_classes
from skbert.utils.warnings import warn

if TYPE_CHECKING:
    from skbert.training import Rows


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BertMultitaskEstimator(TextInputMixin, EncoderTuning):
    """Fine-tune one encoder on several tasks, each with a head and a layer mix of its own.

    ``X`` is a table with the columns ``task``, ``text_a`` and ``text_b``, and ``y`` holds each
    row's label: :func:`skbert.datasets.stack_tasks` makes both. With one task, ``X`` may also be
    its plain texts or pairs.

    Parameters
    ----------
    tasks : dict
        Each task's name and kind. "classification" and "regression" take texts or pairs.
        "paraphrase" takes pairs with one of two labels. "similarity" takes pairs with a number,
        which it gives as the cosine of the two texts, scaled to the labels' range.
    schedule : {"sum", "sequential", "proportional"}, default="sum"
        "sum" adds one batch's loss from each task in every step, and cycles the smaller tasks
        until the largest is used up. The others use each row once an epoch, one task a step:
        task after task, or shuffled.
    task_weights : dict or None, default=None
        A factor for a task's loss. One that is left out is 1.
    model : str or path, default="google-bert/bert-base-uncased"
    pooling : {"mean", "cls", "max", "last"}, default="mean"
    pairs : bool, default=False
        Encode a pair as one sequence, not each text alone. "similarity" never does.
    {encoder}
    head_learning_rate : float, "auto" or None, default="auto"
        "auto" is 0.003, and None is ``learning_rate``.
    batch_size : int, default=16
    max_epochs : int, default=6
    dropout : float, default=0.1
        Before the heads. The encoder keeps the rates of its configuration.
    max_grad_norm : float or None, default=None
        Clip the gradient to this length.
    {mix_rate}
    class_weight : "balanced", dict or None, default=None
        "balanced" for all tasks with labels, or a dict of such tasks' own ``class_weight``.
    {training}

    Attributes
    ----------
    classes_ : dict of ndarray
        The labels of each task that has any.
    proba_offsets_ : dict of ndarray, or None
        For each task with class weights, what ``predict_proba`` adds to the logits so that the
        probabilities follow the true rates. The weights move only ``predict``.
    mix_weights_ : dict of ndarray of shape (n_layers,)
        Set with ``mix``: each task's weights. Their sizes sum to 1.
    mix_gamma_ : dict of float
        The scales that multiply them.
    learning_rate_, head_learning_rate_ : float
        The values used, with "auto" resolved.
    {fitted_encoder}
    {fitted}

    Examples
    --------
    >>> from skbert import BertMultitaskEstimator
    >>> from skbert.datasets import stack_tasks
    >>> X, y = stack_tasks({
    ...     "mood": (["What a day!", "Never again."], ["glad", "cross"]),
    ...     "alike": ([("It rains.", "It is wet."), ("It rains.", "Two teas.")], [4.0, 0.0]),
    ... })
    >>> tasks = {"mood": "classification", "alike": "similarity"}
    >>> model = BertMultitaskEstimator(tasks, model="google/bert_uncased_L-2_H-128_A-2").fit(X, y)
    >>> list(model.score_tasks(X, y))
    ['mood', 'alike']
    >>> model.predict_proba(["Lovely."], task="mood").shape
    (1, 2)
    """

    __module__ = "skbert"
    _automatic = ("learning_rate", "head_learning_rate")
    _first_defaults: ClassVar[dict[str, Any]] = {
        "prefix": "",
        "learning_rate": 2**-17,
        "head_learning_rate": None,
        "lr_schedule": "constant",
        "warmup": 0.0,
    }

    tasks: dict[Any, str] = field(kw_only=False)
    schedule: str = "sum"
    task_weights: dict[Any, float] | None = None
    max_epochs: int = 6
    class_weight: Any = None

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        """Return each row's label or number. Rows of several tasks give an array of objects.

        With ``task``, ``X`` may be plain texts or pairs; of a table, only that task's rows count.
        """
        table = self._table(X, task)
        found = {code: self._decide(code, out) for code, out in self._by_task(table, task).items()}
        if len(found) == 1:
            (values,) = found.values()
            # Joined to another fold's numbers, an array of strings would turn them into text.
            may_be_joined = task is None and len(self._names) > 1 and values.dtype.kind == "U"
            return values.astype(object) if may_be_joined else values
        predicted = np.empty(len(table.codes), dtype=object)
        for code, values in found.items():
            predicted[table.rows_of(code)] = values
        return predicted

    def predict_proba(self, X: Any, task: Any = None) -> np.ndarray:
        """Return the probability of each of ``classes_[task]``, for that task's rows of ``X``.

        ``X`` may also be plain texts or pairs. ``task`` can be left out if ``X`` holds only one.
        """
        table = self._table(X, task)
        present = [self._names[code] for code in np.unique(table.codes)]
        if task is None and len(present) > 1:
            raise ValueError(f"X holds the tasks {present}. Choose one with task=.")
        task = present[0] if task is None else task
        if task not in self.classes_:
            raise ValueError(f"The task {task!r} gives numbers, not probabilities. Use predict.")
        (logits,) = self._by_task(table, task).values()
        return special.softmax(logits + (self.proba_offsets_ or {}).get(task, 0), axis=1)

    def embed(self, X: Any, task: Any = None) -> np.ndarray:
        """Return the tuned vector of each of some plain texts, through the mix of ``task``."""
        check_is_fitted(self)
        if task is None and len(self._names) > 1 and hasattr(self, "mix_weights_"):
            raise ValueError(f"Each task has its own mix. Choose one of {self._names} with task=.")
        code = 0 if task is None else self._table([""], task).codes[0]
        texts = read_texts(X, pairs=False)
        return self._run(self._inputs(np.full(len(texts), code), texts), embed=True)

    def score_tasks(self, X: Any, y: Any, sample_weight: Any = None) -> dict[Any, float]:
        """Score each task in ``X``: accuracy for labels, and Pearson's r for numbers.

        r is NaN, with a warning, if a task's true numbers are all equal.
        """
        table = self._table(X, None)
        y = _tasks.read_column(y, len(table.codes))
        weights = read_sample_weight(sample_weight, len(y))
        truths = {
            code: table.labels(y, code, self._heads[code]["kind"], self.classes_.get(name))
            for code, name in enumerate(self._names)
        }
        scores = {}
        for code, outputs in self._by_task(table, None).items():
            name, own = self._names[code], weights[table.rows_of(code)]
            truth, predicted = truths[code][own > 0], self._decide(code, outputs)[own > 0]
            if name not in self.classes_ and len(truth):
                scores[name] = _pearson(truth, predicted, own[own > 0], name)
            elif len(truth):
                scores[name] = float(np.average(truth == predicted, weights=own[own > 0]))
        return scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean of those of ``score_tasks`` that are defined."""
        scores = [s for s in self.score_tasks(X, y, sample_weight).values() if not np.isnan(s)]
        return float(np.mean(scores)) if scores else np.nan

    @property
    def _heads(self) -> list[dict[str, Any]]:
        return self._architecture["heads"]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _tasks.check_tasks(self.tasks, self.task_weights)
        if self.class_weight != "balanced":
            with_labels = [name for name, kind in self.tasks.items() if kind in KINDS_OF_LABELS]
            _tasks.check_by_task("class_weight", self.class_weight, with_labels)

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> "Rows":
        from skbert.training import TaskRows

        self._names, kinds = list(self.tasks), list(self.tasks.values())
        table = _tasks.read_table(X, self._names)
        y = _tasks.read_column(y, len(table.codes))
        weights = read_sample_weight(sample_weight, len(y)).copy()
        self._are_pairs = [
            k in KINDS_OF_PAIRS or table.has_second_texts(c) for c, k in enumerate(kinds)
        ]
        self.classes_: dict[Any, np.ndarray] = {}
        self._scales: dict[int, list[float]] = {}
        targets, strata, heads = np.zeros(len(y)), table.codes * len(y), []
        for code, (name, kind) in enumerate(self.tasks.items()):
            rows = table.rows_of(code)
            if not weights[rows].any():
                raise ValueError(f"The task {name!r} has no rows. Add some, or drop it from tasks.")
            labels = table.labels(y, code, kind)
            table.check_learnable(labels, weights[rows] > 0, code, kind)
            targets[rows], weights[rows] = self._encode_targets(code, kind, labels, weights[rows])
            strata[rows] += targets[rows].astype(int) * (name in self.classes_)
            is_siamese = self._are_pairs[code] and (kind == "similarity" or not self.pairs)
            n_outputs = len(self.classes_[name]) if kind == "classification" else 1
            heads.append({"kind": kind, "n_texts": 1 + is_siamese, "n_outputs": n_outputs})
        texts = self._texts(table, np.arange(len(y)))
        self._open_encoder([(part,) for text in texts for part in text])
        self._architecture["heads"] = heads
        inputs = self._inputs(table.codes, texts)
        found = TaskRows(inputs, np.column_stack([table.codes, targets]), weights, strata)
        found.schedule = self.schedule
        found.task_weights = np.array([(self.task_weights or {}).get(n, 1.0) for n in self._names])
        self._resolve_settings(int(np.bincount(table.codes[found.used()]).max()))
        return found

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        """``n_rows`` is the size of the largest task."""
        width = open_checkpoint(self.model, self.revision_).width
        rate = auto_settings(n_rows, 1, self.layer_, width)["learning_rate"]
        return {"learning_rate": rate, "head_learning_rate": RANDOM_HEAD_RATE}

    def _encode_targets(
        self, code: int, kind: str, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training targets and the weights of a task's rows."""
        name = self._names[code]
        if kind in KINDS_OF_LABELS:
            self.classes_[name], targets = np.unique(labels, return_inverse=True)
            return targets, weigh_classes(self._class_weight_of(name), labels, weights)
        mean, deviation = map(float, mean_and_scale(labels, weights))
        seen = labels[weights > 0]
        offset, span = (seen.min(), np.ptp(seen)) if kind == "similarity" else (mean, deviation)
        self._scales[code] = [float(offset), float(span), deviation]
        return (labels - offset) / span, weights

    def _class_weight_of(self, task: Any) -> Any:
        by_task = self.class_weight
        return by_task.get(task) if isinstance(by_task, dict) else by_task

    def _fit_proba_offsets(self, rows: "Rows", sample_weight: np.ndarray) -> None:
        (codes, targets), offsets = rows.y.T, {}
        for code, name in enumerate(self._names):
            if name in self.classes_ and self._class_weight_of(name) is not None:
                own = codes == code
                logits = self._run_by_task(codes[own].astype(int), rows.X[own])[code]
                offsets[name] = fit_offsets(logits, targets[own].astype(int), sample_weight[own])
        self.proba_offsets_ = offsets or None

    def _table(self, X: Any, task: Any) -> Table:
        check_is_fitted(self)
        return _tasks.read_table(X, self._names, task)

    def _texts(self, table: Table, rows: np.ndarray) -> list[Any]:
        return [table.text(row, is_pair=self._are_pairs[table.codes[row]]) for row in rows]

    def _inputs(self, codes: np.ndarray, texts: list[Any]) -> np.ndarray:
        """Return, for each row, its task's code and then its tokenised sequences."""
        sequences = [
            [(part,) for part in text] if self._heads[code]["n_texts"] == 2 else [text]
            for code, text in zip(codes, texts, strict=True)
        ]
        distinct = dict.fromkeys(sequence for row in sequences for sequence in row)
        spec = self._fitted_spec()
        tokens: dict[Any, Tokenized] = {}
        for n_parts in (1, 2):
            some = [sequence for sequence in distinct if len(sequence) == n_parts]
            tokens.update(zip(some, spec.tokenize(some) if some else (), strict=True))
        too_long = [any(tokens[sequence].too_long for sequence in row) for row in sequences]
        spec.report_long_texts(texts, too_long)
        rows = [(int(c), *map(tokens.get, row)) for c, row in zip(codes, sequences, strict=True)]
        return np.fromiter(rows, dtype=object, count=len(rows))

    def _by_task(self, table: Table, task: Any) -> dict[int, np.ndarray]:
        """Return each task's outputs: a logit for each class, or one number."""
        rows = (
            np.arange(len(table.codes)) if task is None else table.rows_of(self._names.index(task))
        )
        if len(rows) == 0:
            raise ValueError(f"X has no rows of the task {task!r}.")
        codes = table.codes[rows]
        return self._run_by_task(codes, self._inputs(codes, self._texts(table, rows)))

    def _run_by_task(self, codes: np.ndarray, inputs: np.ndarray) -> dict[int, np.ndarray]:
        outputs, found = self._run(inputs).astype(np.float64), {}
        for code in np.unique(codes).tolist():
            own = outputs[codes == code, : self._heads[code]["n_outputs"]]
            is_one_logit = self._heads[code]["kind"] == "paraphrase"
            found[code] = np.column_stack([np.zeros(len(own)), own]) if is_one_logit else own
        return found

    def _decide(self, code: int, outputs: np.ndarray) -> np.ndarray:
        kind = self._heads[code]["kind"]
        if kind in KINDS_OF_LABELS:
            return self.classes_[self._names[code]][outputs.argmax(axis=1)]
        offset, span, _ = self._scales[code]
        return offset + span * (outputs.clip(0, 1) if kind == "similarity" else outputs)[:, 0]

    def _module_class(self) -> type:
        from skbert.neural._multitask_net import MultitaskModule

        return MultitaskModule

    def _criterion(self) -> tuple[type, dict[str, Any]]:
        from skbert.neural._multitask_net import MultitaskLoss

        scales = [self._scales.get(code, [0, 1, 1]) for code in range(len(self._heads))]
        units = [deviation / span for _, span, deviation in scales]
        return MultitaskLoss, {"heads": self._heads, "units": units}

    def _describe_mix(self, module: Any) -> None:
        if self.mix is not None:
            mixes = {name: module.heads[k].mix.describe() for k, name in enumerate(self._names)}
            self.mix_weights_ = {name: np.array(weights) for name, (weights, _) in mixes.items()}
            self.mix_gamma_ = {name: gamma for name, (_, gamma) in mixes.items()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = False
        tags.target_tags.required = True
        return tags


def _pearson(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, name: Any) -> float:
    if np.ptp(truth) == 0:
        message = f"The {len(truth)} true number(s) of the task {name!r} are equal, so r is NaN."
        warn(DataWarning(message))
        return np.nan
    if np.ptp(predicted) == 0:
        return 0.0
    (variance, covariance), (_, other) = np.cov(truth, predicted, aweights=weights)
    return float(covariance / np.sqrt(variance * other))
