from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def stack_tasks(tasks: Mapping[Any, tuple[Any, Any]]) -> tuple[pd.DataFrame, pd.Series]:
    """Put several tasks into the one long table that :class:`BertMultitaskEstimator` takes.

    The tasks are interleaved in proportion to their sizes, so any stretch of the table, such as a
    fold of a plain ``KFold``, holds its share of each. Within a task, rows keep their order.

    Parameters
    ----------
    tasks : dict
        Each task's name, and its ``(X, y)``. ``X`` is one column of texts, or two for pairs.

    Returns
    -------
    X : DataFrame
        The columns ``task``, ``text_a`` and ``text_b``, which is missing for single texts.
    y : Series
        Each row's label, in its own task's type.

    Examples
    --------
    >>> from skbert.datasets import stack_tasks
    >>> X, y = stack_tasks({
    ...     "mood": (["What a day!", "Never again."], ["glad", "cross"]),
    ...     "alike": ([("It rains.", "It is wet.")], [3.5]),
    ... })
    >>> X["task"].tolist(), y.tolist()
    (['mood', 'alike', 'mood'], ['glad', 3.5, 'cross'])
    """
    if not isinstance(tasks, Mapping) or not tasks:
        raise ValueError("tasks must be a dict that maps at least one name to its (X, y).")
    parts = [_read_task(name, data) for name, data in tasks.items()]
    places = np.concatenate([(np.arange(len(part)) + 0.5) / len(part) for part in parts])
    table = np.concatenate(parts)[np.argsort(places, kind="stable")]
    X = pd.DataFrame(table[:, :3], columns=["task", "text_a", "text_b"], dtype=object)
    y = pd.Series(table[:, 3], name="label", dtype=object)
    return X, y.infer_objects() if len(tasks) == 1 else y


def _read_task(name: Any, data: Any) -> np.ndarray:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(f"The task {name!r} must be given as (X, y); got {type(data).__name__}.")
    texts, labels = (np.asarray(part, dtype=object) for part in data)
    if texts.ndim == 1 and len(texts) and all(isinstance(row, tuple | list) for row in texts):
        texts = np.array(texts.tolist(), dtype=object)
    texts = texts[:, None] if texts.ndim == 1 else texts
    if texts.ndim != 2 or texts.shape[1] not in (1, 2) or len(texts) == 0:
        raise ValueError(
            f"X of the task {name!r} has the shape {texts.shape}. It must be some rows of one "
            "text each, or of two for pairs."
        )
    if labels.shape not in ((len(texts),), (len(texts), 1)):
        raise ValueError(
            f"The task {name!r} has {len(texts)} rows, but its y has the shape {labels.shape}. "
            "Give one label a row."
        )
    table = np.empty((len(texts), 4), dtype=object)
    table[:, 0].fill(name)
    table[:, 1 : 1 + texts.shape[1]] = texts
    table[:, 3] = labels.ravel()
    return table
