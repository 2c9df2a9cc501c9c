"""What a search measured, as a typed record that converts to plain data and back."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from skbert.model_selection.kinds import KINDS
from skbert.utils.label_lists import as_matrix
from skbert.utils.plain import to_plain
from skbert.utils.target import MULTILABEL, Target

Row = dict[str, Any]


@dataclass(kw_only=True)
class Result:
    """Every value is plain data, and a score that is not defined is None.

    A field that results of an earlier release lack has a default.
    """

    type: ClassVar[str]

    n_rows: int
    n_texts: int | None = None  # where the rows are spans
    task: str
    classes: list[Any] | None
    model: str | None = None
    scoring: str
    baselines: dict[str, Any]
    per_class: list[Row] = field(default_factory=list)
    cv_predictions: list[Any]
    # The model's rule for abstaining. A target that no confidence reaches has no min_confidence.
    target_accuracy: float | None = None
    min_confidence: float | None = None
    detects_off_topic: bool = False

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        names = {each.name for each in fields(cls)}
        return cls(**{name: to_plain(value) for name, value in values.items() if name in names})

    def to_plain(self) -> dict[str, Any]:
        return {"type": self.type} | vars(self)

    @property
    def is_multilabel(self) -> bool:
        return self.task == MULTILABEL

    def read_target(self, y: Any) -> Target:
        """Read the labels that were predicted here, with their columns in the same order."""
        rows = (row for row in self.cv_predictions if isinstance(row, list))
        has_names = any(str in map(type, row) for row in rows)
        names = np.array(self.classes) if has_names else None
        return Target.read(y, self.n_rows, self.task, may_be_constant=True, label_names=names)


@dataclass(kw_only=True)
class SearchResult(Result):
    revision: str | None = None
    cv: int
    by_time: bool = False
    tolerance: float | str
    n_candidates: int
    best_layer: int | None
    best_score: float
    best_params: dict[str, Any]
    warnings: list[Row]


@dataclass(kw_only=True)
class LayerSearchResult(SearchResult):
    type = "layer_search"

    n_blocks: int
    probe: str
    control: bool = False
    layers: list[Row]
    calibration: dict[str, Any] | None = None
    baseline_metric: str
    cv_results: dict[str, Any]

    def read_predictions(self, target: Target) -> np.ndarray:
        """Return ``cv_predictions`` in the form of ``target.y``. Untested rows are masked."""
        rows = self.cv_predictions
        if target.label_names is not None:
            flags = as_matrix(np.fromiter((row or [] for row in rows), object), target.label_names)
            untested = np.repeat([[row is None] for row in rows], flags.shape[1], axis=1)
            return np.ma.array(flags, mask=untested)
        cells = np.array(rows, dtype=object)
        untested = np.equal(cells, np.array(None))
        predicted = np.where(untested, target.y, cells).astype(target.y.dtype)
        return np.ma.array(predicted, mask=untested) if untested.any() else predicted


@dataclass(kw_only=True)
class ModelSearchResult(SearchResult):
    type = "model_search"

    time_limit: float | None
    max_latency_ms: float | None
    runtime: str
    seconds: float
    best_name: str
    best_description: str = ""
    beats_guessing: bool
    leaderboard: list[Row]
    held_out: dict[str, list[Any]]
    column_summary: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.best_description:  # an earlier release stored none
            self.best_description = KINDS[self.best_params["kind"]].describe(self.best_params)


def rule_of(model: Any) -> dict[str, Any]:
    """Return a result's fields about a model's rule for abstaining."""
    found = {name: getattr(model, name, None) for name in ("target_accuracy", "min_confidence")}
    return to_plain(found) | {"detects_off_topic": getattr(model, "off_topic", None) is not None}


def read_result(plain: dict[str, Any]) -> SearchResult:
    """Read what ``search.result()`` gave, in this release or an earlier one."""
    classes: dict[str, type[SearchResult]] = {
        each.type: each for each in (LayerSearchResult, ModelSearchResult)
    }
    # Results that were stored before they had a type.
    untyped = LayerSearchResult.type if "layers" in plain else ModelSearchResult.type
    try:
        return classes[plain.get("type", untyped)].of(plain)
    except (KeyError, TypeError) as error:
        raise ValueError(
            "This is not the whole result() of a search. Pass the search itself, or all that its "
            "result() returned."
        ) from error
