"""A cut encoder that learns from the top candidate's answers to unlabelled texts.

Each fold has a teacher of its own, which is fitted on that fold's training rows, and one more is
fitted on all rows for the refit. They answer once, and all students learn from those answers.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.cache import scratch_cache
from skbert.ensemble import CalibratedClassifier, clone_for_matrix
from skbert.model_selection._abstention import WholeModelFitter
from skbert.model_selection._calibration import Calibrator
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._context import SearchContext
from skbert.model_selection._depths import with_deadline
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.model_selection.kinds._probed import Probed
from skbert.model_selection.kinds._tuned import Tuned
from skbert.neural import (
    DistilledClassifier,
    DistilledRegressor,
    RowsOnDisk,
    SoftLabels,
    answers_of,
    chunks_of,
    n_made_up,
)
from skbert.text import Text, as_input, made_up_rows
from skbert.utils.target import Target

# Other kinds leave at most this share of the time limit: if the teacher is too slow to win, or not.
_SHARE_IF_SLOW, _SHARE_OTHERWISE = 0.6, 0.3
# These shares of the time left go to the teachers and the first student, to more folds' teachers,
# and to any one student.
_SHARE_FOR_FIRST, _SHARE_FOR_FOLDS, _SHARE_FOR_STUDENT = 0.7, 0.1, 0.75
# Until they are timed: a student's seconds for each token, and a fit in units of a prediction.
_USUAL_SECONDS_PER_TOKEN, _PASSES_IN_A_FIT, _SECONDS_TO_START = 1e-4, 8, 5.0
_MARGIN_ON_LATENCY = 1.1


class Distilled(Tuned):
    name = "distilled"
    learns_from_unlabelled = True

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._teacher: Candidate | None = None
        self._students: list[Candidate] = []
        self._answers: list[SoftLabels] = []  # for each of the first folds, and last for the refit
        self._digest = ""
        self._n_texts = len(context.unlabelled) or n_made_up(context.n_trained)

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        texts = f"{params['n_texts']:,} {'made-up' if params['made_up'] else 'unlabelled'} texts"
        return f"{super().describe(params)} and taught by {params['teacher']} on {texts}"

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        return [Ngrams.name, Frozen.name] if asked == [cls.name] else []

    @property
    def most_folds(self) -> int:
        return len(self._answers) - 1

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        if self._teacher is None:
            yield from self._teaching_step(outlook)
        elif self._answers:
            yield from self.more_folds(outlook)
            for each in self._students:
                if each.status is Status.OUT_OF_TIME:
                    self._give_texts(each)
                    yield self._first_step(each, self._gain(each, outlook))

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        return *super().key_of(candidate), self._digest, len(candidate.unlabelled)

    def _fitter(self, candidate: Candidate) -> WholeModelFitter:
        folds, n_texts = self.context.evaluator.folds, len(candidate.unlabelled)
        pairs = zip(folds, self._answers[:-1], strict=False)
        unlabelled = {train.tobytes(): soft.first(n_texts) for (train, _), soft in pairs}
        estimator = clone(candidate.estimator).set_params(student__verbose=False)
        return WholeModelFitter(estimator, self.context.inputs.X, unlabelled)

    def _teaching_step(self, outlook: Outlook) -> Iterator[Step]:
        """It goes by the best teacher for which there is time to answer enough texts."""
        context, board = self.context, self.context.leaderboard
        if not (scored := [c for c in board.candidates.values() if c.n_folds]):
            return
        scored, spare = [each for each in scored if not each.uses_columns], outlook.spare_seconds
        least = {c: self._seconds(c, min(self._n_texts, context.n_trained)) for c in scored}
        in_time = [each for each in scored if least[each] < spare]
        teacher = board.best(in_time) if in_time else min(scored, key=least.__getitem__)
        share = _SHARE_IF_SLOW if board.is_slow(teacher) else _SHARE_OTHERWISE
        wanted = self._seconds(teacher, self._n_texts) / _SHARE_FOR_FIRST
        seconds = max(min(wanted, share * context.budget.limit, 0.95 * spare), least[teacher])
        first = self.new(encoder := self._encoder_for(teacher), _lowest(encoder))
        run = partial(self._teach, teacher)
        yield Step(first, run, math.inf, seconds, doing="asking a teacher for", is_last=True)

    def _seconds(self, teacher: Candidate, n_texts: int, n_folds: int = 0) -> float:
        """Return the time for the teachers of at least so many folds, and for the first student."""
        context, encoder = self.context, self._encoder_for(teacher)
        n_fits, n_rows = max(n_folds, self.least_folds) + 1, len(context.inputs)
        passes = sum(
            kind.pass_seconds(part)
            if isinstance(kind := context.kinds[part.kind], Probed)
            else n_fits * part.cost.fit_seconds / _PASSES_IN_A_FIT
            for part in teacher.parts or [teacher]
        )
        passes *= 1 if context.unlabelled else n_fits  # each fold makes up texts of its own
        if timer := self._timers.get(encoder):
            student = timer.refit_seconds(_lowest(encoder), n_texts)
        else:
            n_tokens = encoder.mean_tokens * (n_rows + n_texts)
            student = _SECONDS_TO_START + _USUAL_SECONDS_PER_TOKEN * n_tokens
        teachers = n_fits * teacher.cost.refit_seconds + passes * n_texts / n_rows
        return teachers + (self.least_folds + 1) * student

    def _teach(self, teacher: Candidate) -> None:
        context, n_texts, n_folds = self.context, self._n_texts, self.context.n_folds
        self._teacher = teacher
        context.leaderboard.stop_scoring_slow()
        self._add_students(teacher)
        if context.leaderboard.is_slow(first := self._students[0]):
            return
        end = math.inf
        with context.attempting(*self._students):
            if context.budget.is_limited:
                self._time(first)
                spare, seconds = context.spare_seconds(), partial(self._seconds, teacher)
                n_texts = bisect_left(range(n_texts), _SHARE_FOR_FIRST * spare, key=seconds)
                n_texts = max(n_texts, min(self._n_texts, context.n_trained))
                most = seconds(n_texts) + _SHARE_FOR_FOLDS * spare
                n_folds = sum(seconds(n_texts, k + 1) <= most for k in range(n_folds))
                student = self._timers[first.encoder].refit_seconds(first.layer, n_texts)
                end = time.time() + spare - (self.least_folds + 1) * student
            trains = [train for train, _ in context.evaluator.folds[:n_folds]]
            self._answers = self._ask([*trains, np.arange(len(context.inputs))], n_texts, end)
            self._digest = self._answers[-1].digest()

    def _ask(self, trains: list[np.ndarray], n_texts: int, end: float) -> list[SoftLabels]:
        """Teachers that share a frozen encoder answer side by side; any others one at a time."""
        assert self._teacher is not None
        context, found = self.context, []
        recipe = with_deadline(clone(self._students[0].estimator.teacher), end)
        kinds = [context.kinds[part.kind] for part in self._teacher.parts or [self._teacher]]
        is_shared = context.unlabelled and any(isinstance(kind, Probed) for kind in kinds)
        groups = [trains] if is_shared else [[train] for train in trains]
        for n_left, group in zip(range(len(groups), 0, -1), groups, strict=True):
            own_end = time.time() + (end - time.time()) / n_left
            fitted = [self._fitted(recipe, train) for train in group]
            texts = context.unlabelled[:n_texts] or self._made_up(group[0], n_texts)
            answers = [RowsOnDisk(target.n_outputs) for _, target in fitted]
            for rows in chunks_of(texts):
                with scratch_cache():
                    for (teacher, target), values in zip(fitted, answers, strict=True):
                        values.append(answers_of(teacher, as_input(texts[rows]), target))
                if time.time() > own_end:
                    break
            n_texts = len(answers[0])
            found += [SoftLabels(texts, values, not context.unlabelled) for values in answers]
            del fitted, teacher
        return [soft.first(n_texts) for soft in found]

    def _fitted(self, recipe: Any, train: np.ndarray) -> tuple[Any, Target]:
        """Return the target too, since the rows may lack a class."""
        rows, task = self.context.target.take(train), self.context.target.task
        X = as_input([self.context.inputs.texts[row] for row in train])
        target = Target.read(rows.y, len(rows), "classification") if task.is_single_label else rows
        return fit_weighted(clone_for_matrix(recipe, rows.label_names), X, rows), target

    def _made_up(self, train: np.ndarray, n_texts: int) -> list[Text]:
        used = train[self.context.target.weights[train] > 0]
        return made_up_rows([self.context.inputs.texts[row] for row in used], n_texts)[1]

    def _add_students(self, teacher: Candidate) -> None:
        """Add the two lowest depths, the deepest that is fast enough, and the teacher's own."""
        context, encoder = self.context, self._encoder_for(teacher)
        lowest, limit = _lowest(encoder), context.leaderboard.max_latency_ms
        low = [self._student(encoder, min(lowest + k, encoder.top)) for k in (0, 1)]
        if math.isfinite(limit):
            for each in low:
                self._check_latency(each)
            least, per_block = low[0].cost.latency_ms, np.ptp([c.cost.latency_ms for c in low])
            n_more = (limit / _MARGIN_ON_LATENCY - least) / max(per_block, 1e-9)
            self._student(encoder, int(np.clip(lowest + n_more, lowest, encoder.top)))
        own = teacher.params.get("layers", [teacher.layer])[0]
        if own is not None and own >= _lowest(teacher.encoder):
            self._student(teacher.encoder, own)

    def _student(self, encoder: Encoder, depth: int) -> Candidate:
        assert self._teacher is not None
        context, teacher = self.context, clone(self._teacher.estimator)
        teacher.set_params(**{k: False for k in teacher.get_params() if k.endswith("verbose")})
        student, wrapper = self._tuner(encoder, depth), DistilledRegressor
        if not context.target.is_regression:
            # Offsets and thresholds are left out: a fold or a later refit may have other classes.
            found = self._teacher.result.fit_calibration(Calibrator(fits_temperature=True))
            teacher = CalibratedClassifier(teacher, temperature=found.parameters()["temperature"])
            # The teacher's answers have the class weights in them already.
            student, wrapper = student.set_params(class_weight=None), DistilledClassifier
        estimator = wrapper(teacher, student, augment=not context.unlabelled)
        candidate = self._add_depth(encoder, depth, estimator)
        if candidate not in self._students:
            self._students.append(candidate)
        return candidate

    def _encoder_for(self, teacher: Candidate) -> Encoder:
        """Return the cheapest encoder, reading as much of a text as the teacher does if it can."""
        readings = self.context.readings
        own = [each for each in readings if each.whole is readings[0].whole]
        length = math.inf if teacher.kind == Ngrams.name else teacher.encoder.max_tokens
        return next((each for each in own if each.max_tokens >= length), own[-1])

    def _give_texts(self, student: Candidate) -> None:
        """Give it as many as leave time for its first folds and its refit."""
        assert self._teacher is not None
        soft, timer = self._answers[-1], self._timers.get(student.encoder)
        n_texts = len(soft)
        if timer:
            allowed = _SHARE_FOR_STUDENT * self.context.spare_seconds() / (self.least_folds + 1)
            seconds = partial(timer.refit_seconds, student.layer)
            n_texts = bisect_left(range(n_texts), allowed, key=seconds)
            n_texts = max(n_texts, min(len(soft), self.context.n_trained))
        student.unlabelled = soft.first(n_texts)
        student.params |= {"teacher": self._teacher.name, "n_texts": n_texts}
        student.params["made_up"] = soft.is_made_up

    def _gain(self, student: Candidate, outlook: Outlook) -> float:
        """Each block halves the gap to the teacher, and fewer texts widen it."""
        assert self._teacher is not None
        if student is (first := self._students[0]):
            return math.inf
        teacher = outlook.behind(self._teacher)
        gap = outlook.behind(first) - teacher if first.n_folds else 0.3
        gap = max(gap, 0) * 0.5 ** (student.layer - first.layer)
        fewer = 0.05 * math.log2(len(self._answers[-1]) / len(student.unlabelled))
        return outlook.gain(student, Forecast(teacher + gap + fewer - 0.03, 0.08))


def _lowest(encoder: Encoder) -> int:
    return int(encoder.checkpoint.needs_a_block)
