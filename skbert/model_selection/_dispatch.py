"""Send each layer's fits to joblib's workers, with few layers in memory at once."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from skbert._progress import progress_bar
from skbert.model_selection import _results
from skbert.model_selection._evaluation import Evaluation, Trial
from skbert.model_selection._folds import Fold

_BYTES_IN_FLIGHT = 2**29


def run_trials(
    source: Any, evaluation: Evaluation, folds: list[Fold], n_jobs: int | None, verbose: bool | str
) -> tuple[list[dict[str, Any]], list[list[Trial]]]:
    """Return the candidates in the order of their layers, and each one's trials by fold."""
    by_layer: dict[int, list[list[Trial]]] = defaultdict(list)
    total = len(source.layers) * len(folds)
    limit = _BYTES_IN_FLIGHT if effective_n_jobs(n_jobs) > 1 else 0
    bar = None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # see _rounds
        try:
            for layers, tasks in _rounds(source, evaluation, folds, limit):
                if bar is None:  # only now, so that the encoding is not counted in its time left
                    bar = progress_bar(verbose, total=total, description="Probing", unit="fold")
                parallel = Parallel(n_jobs if len(tasks) > 1 else 1, return_as="generator")
                for index, by_fold in enumerate(parallel(tasks)):
                    done = by_layer[layers[index]]
                    done.extend(by_fold)
                    if len(done) == len(folds):
                        _keep_best_predictions(done, evaluation)
                    bar.update(len(by_fold))
                del parallel
        finally:
            if bar is not None:
                bar.close()
    name, params, trials = evaluation.probe.strength_name, [], []
    for layer in source.layers:
        for position, strength in enumerate(evaluation.probe.strengths):
            params.append({"layer": layer} | ({name: strength} if name else {}))
            trials.append([fold[position] for fold in by_layer[layer]])
    return params, trials


def _rounds(
    source: Any, evaluation: Evaluation, folds: list[Fold], limit: int
) -> Iterator[tuple[list[int], list[Any]]]:
    """Yield tasks, and the layer of each, whenever their features pass ``limit`` bytes.

    Features are made here and not in joblib's own threads, because making them may use workers too.
    """
    layers: list[int] = []
    tasks: list[Any] = []
    size = 0
    for layer, features in source.features():
        run = replace(evaluation, probe=evaluation.probe.at_layer(layer)).run
        parts = [folds] if evaluation.solves_folds_together(features) else [[f] for f in folds]
        # Not as arguments: Dask would keep those on one worker only, and lose them if it died.
        tasks += [delayed(partial(run, features, some))() for some in parts]
        layers += [layer] * len(parts)
        size += features.nbytes if isinstance(features, np.ndarray) else 0
        del features
        if size >= limit:
            yield layers, tasks
            layers, size = [], 0
            tasks.clear()  # in place: the caller holds this list too
    if tasks:
        yield layers, tasks


def _keep_best_predictions(by_fold: list[list[Trial]], evaluation: Evaluation) -> None:
    """Only a layer's best strength can be chosen. All predictions would outweigh a layer."""
    by_strength = [list(trials) for trials in zip(*by_fold, strict=True)]
    scoring = evaluation.scoring
    results = _results.tabulate([{"layer": 0}] * len(by_strength), by_strength, scoring.selecting)
    (best,) = _results.best_of_each_layer(results, scoring.usual)
    for trials in by_fold:
        for position, trial in enumerate(trials):
            kept = _compact(trial.predicted) if position == best else None
            trials[position] = trial._replace(predicted=kept)


def _compact(predicted: np.ndarray) -> Any:
    are_strings = predicted.ndim == 1 and predicted.dtype.kind in "OU"
    return pd.Categorical(predicted) if are_strings else predicted
