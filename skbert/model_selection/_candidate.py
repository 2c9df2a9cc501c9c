"""A candidate: one of the models that a search compares, and what is known about it."""

import math
from dataclasses import astuple, dataclass, field, replace
from enum import Enum
from typing import Any, Self

from skbert.model_selection._fold_results import CVResult


class Status(Enum):
    """Each value is the start of the text in the leaderboard's ``status`` column."""

    SCORED = "scored"
    OUT_OF_TIME = "out of time"
    DROPPED = "dropped"
    FAILED = "failed"
    NO_TIME_TO_REFIT = "scored, but out of time for a refit"
    REFIT_FAILED = "scored, but its refit failed"

    def as_text(self, reason: str) -> str:
        return f"{self.value}: {reason}" if reason else self.value

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(text.partition(":")[0])


@dataclass(frozen=True)
class Cost:
    """``work`` counts the arithmetic for one token, which is the same on any machine.

    ``fit_seconds`` is the time of a fit on all rows, and ``refit_seconds`` is the same with the
    help of what the cache holds by now.
    """

    work: float = 0.0
    latency_ms: float = math.nan
    size_mb: float = math.nan
    fit_seconds: float = math.nan
    refit_seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(eq=False)
class Candidate:
    """``estimator`` is unfitted and has no calibration. ``result`` is set once it is scored.

    In a model search, ``encoder`` is the one that it reads texts with, and ``parts`` are the
    candidates that it is made of.
    """

    name: str
    params: dict[str, Any]
    estimator: Any = None
    cost: Cost = field(default_factory=Cost)
    encoder: Any = None
    parts: tuple["Candidate", ...] = ()
    status: Status = Status.OUT_OF_TIME
    reason: str = ""
    result: Any = None
    distances: Any = None  # for each fold, those that a tuned model gave its test rows
    unlabelled: Any = None  # what a student's refit learns from

    @property
    def kind(self) -> str:
        return self.params["kind"]

    @property
    def layer(self) -> int:
        return self.params["layer"]

    @property
    def uses_columns(self) -> bool:
        """Whether it is the sum of two ``parts``: a model of the texts, and one of the columns."""
        return "column_model" in self.params

    @property
    def tuned_distances(self) -> Any:
        """Its own ``distances``, or those of the one tuned model among its parts."""
        return self.distances or next(filter(None, (p.tuned_distances for p in self.parts)), None)

    @property
    def all_unlabelled(self) -> Any:
        """Its own ``unlabelled``, or those of the one student among its parts."""
        return self.unlabelled or next(filter(None, (p.all_unlabelled for p in self.parts)), None)

    @property
    def n_folds(self) -> int:
        return 0 if self.result is None else len(self.result.folds)

    @property
    def score(self) -> float:
        return math.nan if self.result is None else self.result.score

    def set_result(self, result: CVResult) -> None:
        self.result = result
        self.set_status(Status.SCORED)

    def set_status(self, status: Status, reason: str = "") -> None:
        self.status, self.reason = status, reason

    def set_cost(self, **measured: float) -> None:
        self.cost = replace(self.cost, **measured)
