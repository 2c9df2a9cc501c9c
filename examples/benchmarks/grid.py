"""Time GridSearchCV over 13 layers from cold, against one pass and the same fits on arrays."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline
from timing import parser, race, read, timed

from skbert import BertLayerFeaturizer

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def pass_then_fits(df):
    seconds, states = timed(
        lambda: BertLayerFeaturizer(layer="all", cache=None).fit_transform(df.text)
    )
    layers = (np.ascontiguousarray(states[:, layer]) for layer in range(13))
    scores = [cross_val_score(RidgeClassifier(), X, df.label, cv=FOLDS).mean() for X in layers]
    return scores, f"the pass took {seconds:.1f} s"


def grid(df, n_jobs):
    pipe = Pipeline([("bert", BertLayerFeaturizer()), ("clf", RidgeClassifier())])
    search = GridSearchCV(pipe, {"bert__layer": range(13)}, cv=FOLDS, n_jobs=n_jobs)
    scores = search.fit(df.text, df.label).cv_results_["mean_test_score"]
    get_reusable_executor().shutdown()
    cached = timed(lambda: search.best_estimator_[0].transform(df.text))[0]
    own, worker = (
        resource.getrusage(who).ru_maxrss * 1024 / 1e9
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    note = f"peak {own:.2f} GB" + (f" and {worker:.2f} GB a worker" if n_jobs else "")
    return scores, f"{note}; a cached transform took {cached:.3f} s"


def from_cold(function, *arguments):
    """A new process pays for its imports, its model and its cache."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    options = parser(__doc__, repeats=3)
    options.add_argument("--rows", type=int, help="use only the first rows")
    arguments = options.parse_args()
    df = read(arguments.data, "emotion-8964")[: arguments.rows]
    contenders = {
        "one pass, then fits on arrays": partial(from_cold, pass_then_fits, df),
        "grid": partial(from_cold, grid, df, None),
        "grid, n_jobs=2": partial(from_cold, grid, df, 2),
    }
    for name, (scores, note) in race(contenders, arguments.repeats)[1].items():
        print(f"{name}: {note}\n ", *(f"{score:.4f}" for score in scores))
