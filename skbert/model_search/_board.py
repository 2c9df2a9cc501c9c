"""The rows of the leaderboard: score them, compare them on the same rows, and choose."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.ensemble import CalibratedClassifier, taking_labels_of
from skbert.model_search._encoders import Model
from skbert.model_selection import (
    ROUNDING,
    Candidate,
    Evaluator,
    Family,
    Link,
    LinkRule,
    Probe,
    Recording,
    Replay,
    Scored,
    recorded_model,
    split_rows,
)

KINDS = ("ngrams", "frozen", "blend", "tuned")
SCORED, OUT_OF_TIME, FAILED = "scored", "out of time", "failed"
_JACKKNIFE_PARTS = 20
_MAX_JACKKNIFE_ROWS = 4000
# Latencies this close are the same but for noise.
_SAME_LATENCY = 1.1


@dataclass(eq=False)
class Entry:
    """A candidate, and what has been measured of it. ``estimator`` is unfitted, with no link."""

    name: str
    kind: str
    model: Model | None = None
    layer: int | None = None
    estimator: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    status: str = OUT_OF_TIME
    latency_ms: float = math.nan
    size_mb: float = math.nan
    work: float = 0.0
    fit_seconds: float = math.nan  # of a fit on all rows, from what the folds took
    refit_seconds: float = 0.0  # the same, with what the cache holds by now
    solver_seconds: float = 0.0  # of a frozen layer's fold, at all strengths
    needs_seconds: float = math.inf  # what it lacked, if it is out of time
    # Set once it is scored.
    recording: Any = None
    replay: Any = None
    link: Any = None
    scored: Any = None
    scores: dict[int, float] = field(default_factory=dict)  # by the number of first folds
    jackknives: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def n_folds(self) -> int:
        return 0 if self.recording is None else len(self.recording.by_fold)

    @property
    def score(self) -> float:
        return self.scores.get(self.n_folds, math.nan)


@dataclass
class Board:
    evaluator: Evaluator
    groups: Any
    kinds: tuple[str, ...]
    calibrate: bool
    max_latency_ms: float
    tolerance: float
    is_timed: bool
    class_weights: np.ndarray | None = None
    entries: dict[str, Entry] = field(default_factory=dict)

    def add(self, entry: Entry) -> Entry:
        return self.entries.setdefault(entry.name, entry)

    def scored(self, kind: str | None = None, model: Model | None = None) -> list[Entry]:
        """Return the scored entries of a kind; by default, of the kinds that may win."""
        kinds = self.kinds if kind is None else (kind,)
        found = (entry for entry in self.entries.values() if entry.n_folds and entry.kind in kinds)
        return [entry for entry in found if model in (None, entry.model)]

    def rule_for(self, entry: Entry) -> LinkRule:
        if entry.kind == "guess":
            return LinkRule()
        # An SVM's margins are no probabilities until they have a temperature.
        calibrates = self.calibrate or entry.kind == "ngrams"
        # A threshold for F1 would lower the share of rows that are right.
        with_thresholds = self.calibrate and self.evaluator.scoring.selecting != "accuracy"
        return LinkRule(calibrates, with_thresholds, self.class_weights)

    def record(self, entry: Entry, options: list[Recording]) -> int:
        """Score an entry at each of its strengths. Keep the best, and return its position."""
        target, folds = self.evaluator.target, self.evaluator.folds
        rule = self.rule_for(entry)
        # A temperature alone changes no prediction.
        skip_calibration = (
            target.is_single_label
            and self.class_weights is None
            and self.evaluator.scoring.needs_only_predictions
        )
        replayed = LinkRule() if skip_calibration else rule
        best: Any = None
        for position, recording in enumerate(options):
            replay = recording.replay(replayed, target, folds, self.groups)
            scored = self._evaluate(entry, replay, len(recording.by_fold))
            if best is None or self.evaluator.best_of([best[0], scored]) is scored:
                best = scored, replay, position
        scored, replay, position = best
        score = scored.mean(self.evaluator.scoring.selecting)
        if not math.isfinite(score):
            raise ValueError("its score is not defined on these folds")
        entry.scored, entry.replay, entry.recording = scored, replay, options[position]
        entry.link = entry.recording.link(rule, target, folds)
        entry.status, entry.scores, entry.jackknives = SCORED, {entry.n_folds: score}, {}
        return position

    def build(self, entry: Entry) -> Any:
        """Return the plain, unfitted estimator, with the link that was fitted for it."""
        estimator, link = clone(entry.estimator), entry.link or Link(np.ones(1))
        if len(link.weights) > 1:
            estimator.set_params(weights=tuple((link.weights / link.weights.sum()).tolist()))
        is_bare = entry.kind in ("frozen", "tuned") and not self.calibrate
        target = self.evaluator.target
        if is_bare or target.is_regression:
            return taking_labels_of(target, estimator)
        return CalibratedClassifier(estimator, **link.parameters())

    def top(self, entries: list[Entry]) -> Entry:
        """Those with fewer folds challenge the best of those with more, on their own rows."""
        first, *others = sorted(entries, key=lambda entry: (-entry.n_folds, -entry.score))
        for entry in others:
            first = entry if self.gap(first, entry) < 0 else first
        return first

    def gap(self, ahead: Entry, behind: Entry) -> float:
        """Return the difference of two scores on the folds that both entries have."""
        n_folds = min(ahead.n_folds, behind.n_folds)
        for entry in (ahead, behind):
            if n_folds not in entry.scores:
                scored = self._evaluate(entry, entry.replay, n_folds)
                entry.scores[n_folds] = scored.mean(self.evaluator.scoring.selecting)
        return ahead.scores[n_folds] - behind.scores[n_folds]

    def error(self, entry: Entry, other: Entry | None = None) -> float:
        """Return the standard error of a score, or of its paired difference from another."""
        n_folds = min(entry.n_folds, (other or entry).n_folds)
        values = self._jackknife(entry, n_folds) - (self._jackknife(other, n_folds) if other else 0)
        values = values[np.isfinite(values)]
        return float(values.std() * math.sqrt(len(values) - 1)) if len(values) else 0.0

    def is_within(self, entry: Entry, top: Entry, n_errors: float = 1) -> bool:
        return self.gap(top, entry) <= n_errors * self.error(entry, top) + ROUNDING * abs(top.score)

    def fast_enough(self) -> list[Entry]:
        return [entry for entry in self.scored() if not entry.latency_ms > self.max_latency_ms]

    def choose(self, entries: list[Entry], n_errors: int = 1) -> Entry:
        """Return the cheapest that ties with the top score, or is within the tolerance of it.

        Each tie is judged by its own standard error, so a better and faster entry may fail to tie
        where a worse one does. That entry is taken instead, which keeps the choice on the frontier.
        """
        top = self.top(entries)
        near = [
            entry
            for entry in entries
            if self.gap(top, entry) <= self.tolerance + ROUNDING * abs(top.score)
            or self.is_within(entry, top, n_errors)
        ]
        cheapest, ranking = self.cheapest(near), [e for e in self.ranking() if e in entries]
        return min(ranking[: ranking.index(cheapest) + 1], key=lambda entry: entry.latency_ms)

    def ranking(self) -> list[Entry]:
        """Return the scored entries by their paired gap to the top one."""
        top = self.top(scored := self.scored())
        return sorted(
            scored, key=lambda entry: (entry is not top, self.gap(top, entry), entry.work)
        )

    def cheapest(self, entries: list[Entry]) -> Entry:
        """Counted arithmetic decides close calls, and all where every machine must agree."""
        if self.is_timed:
            limit = _SAME_LATENCY * min(entry.latency_ms for entry in entries)
            entries = [entry for entry in entries if entry.latency_ms <= limit]
        least = min(entry.work for entry in entries)
        return self.top([entry for entry in entries if entry.work == least])

    def rows_of(self, n_folds: int) -> np.ndarray:
        return np.concatenate([test for _, test in self.evaluator.folds[:n_folds]])

    def on_folds(self, start: int, stop: int) -> Evaluator:
        return replace(self.evaluator, folds=self.evaluator.folds[start:stop])

    def _evaluate(self, entry: Entry, replay: Replay, n_folds: int) -> Scored:
        candidate = Candidate(entry.name, {}, {}, "passthrough", Probe(entry.estimator, [None]))
        return self.on_folds(0, n_folds).quietly().run([Family([candidate], replay)], 1, "")[0]

    def _jackknife(self, entry: Entry, n_folds: int) -> np.ndarray:
        """Return the score without each part of the rows. All entries get the same parts."""
        if n_folds not in entry.jackknives:
            # Repeated folds test a row again, which is no new evidence.
            rows, places = np.unique(self.rows_of(n_folds), return_index=True)
            some = np.random.default_rng(0).permutation(len(rows))[:_MAX_JACKKNIFE_ROWS]
            inputs = np.concatenate(entry.replay.inputs[:n_folds])[places[some]]
            target, scoring = self.evaluator.target.take(rows[some]), self.evaluator.scoring
            parts, model = (
                split_rows(rows[some], self.groups, _JACKKNIFE_PARTS),
                recorded_model(target),
            )
            scores = [
                scoring.try_selecting(model, inputs[parts != part], target.take(parts != part))
                for part in np.unique(parts)
            ]
            entry.jackknives[n_folds] = np.array(scores) * math.sqrt(len(some) / len(rows))
        return entry.jackknives[n_folds]
