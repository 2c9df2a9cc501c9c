"""A real Dask cluster of separate processes gives the numbers of one process."""

import itertools
import os
import signal
import sys
from contextlib import suppress

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV, ShallowClassifier
from skbert.model_selection import _depths

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(warm_dask):
    environment = dict(os.environ)  # Dask sets its workers' thread counts in this process too
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options)
    with cluster, Client(cluster) as client:
        yield client
    os.environ.clear()
    os.environ.update(environment)


def watch_loading():
    from skbert.backends import _runners

    def counting(*arguments):
        counting.calls += 1
        return load(*arguments)

    load, _runners._load, counting.calls = _runners._load, counting, 0


def count_loading():
    from skbert.backends import _runners

    return _runners._load.calls


def test_encoding_loads_the_model_once_in_each_worker(client, bert, demo, work, tmp_path):
    client.run(watch_loading)
    texts = [f"{number} {text}" for number in range(4) for text in demo.text]
    featurizer = BertLayerFeaturizer(bert, layer="all", cache=tmp_path, n_jobs=-1)
    with parallel_config("dask"):
        clone(featurizer).set_params(layer=1, cache=None).fit_transform(texts)
        found = [featurizer.fit_transform(some) for some in (texts[:1200], texts[1200:])]
        grid = GridSearchCV(
            featurizer,
            {"layer": [1, 2, 3]},
            scoring=skbert.DiscriminabilityScorer("h_score"),
            cv=2,
            refit=False,
        )
        grid.fit(demo.text[:100], demo.label[:100])
    assert not work
    assert list(client.run(count_loading).values()) == [1, 1]
    expected = BertLayerFeaturizer(bert, layer="all", cache=None).fit_transform(texts)
    assert_allclose(np.concatenate(found), expected, atol=1e-5)


def jobs(bert, demo, cache):
    X, y = demo.text, demo.label
    frozen = BertLayerFeaturizer(bert, cache=cache)

    def search(featurizer, **options):
        search = LayerSearchCV(featurizer, cv=3, baselines=False, **options).fit(X, y)
        return search.cv_results_["mean_test_score"]

    def grid(estimator, values, rows):
        search = GridSearchCV(estimator, values, cv=2, scoring="neg_log_loss", refit=False)
        return search.fit(X[:rows], y[:rows]).cv_results_["mean_test_score"]

    return {
        "encoding": lambda: frozen.fit_transform([f"{k} {text}" for k in range(5) for text in X]),
        "search": lambda: search(frozen),
        "composite search": lambda: search(make_pipeline(frozen, StandardScaler()), probe="ridge"),
        "frozen grid": lambda: grid(
            make_pipeline(frozen, ShallowClassifier(8, max_epochs=2)),
            {"bertlayerfeaturizer__layer": range(4)},
            600,
        ),
        "tuned grid": lambda: grid(
            BertFineTuneClassifier(bert, learning_rate=1e-3, max_epochs=1), {"layer": [1, 2]}, 300
        ),
    }


def arm(mark, dask_worker):
    """The first worker to be given a second task is killed, and leaves the file ``mark``."""
    executor, given = dask_worker.executor, itertools.count()

    def dying(*arguments, **options):
        if next(given):
            with suppress(FileExistsError):
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return type(executor).submit(executor, *arguments, **options)

    executor.submit = dying


@pytest.mark.parametrize("name", ["composite search", "frozen grid"])
def test_the_same_numbers(client, name, bert, demo):
    with parallel_config("dask"):
        found = jobs(bert, demo, "auto")[name]()
    assert_allclose(found, jobs(bert, demo, "auto")[name](), atol=1e-4)


def test_a_model_search_trains_its_folds_on_the_workers(client, bert, demo, monkeypatch):
    search = skbert.ModelSearchCV([bert], kinds=["ngrams", "tuned"], cv=2, cache=None, n_jobs=-1)
    search.set_params(time_limit=None)
    X, y = demo.text[:200], demo.label[:200]
    with parallel_config("dask"), monkeypatch.context() as patch:
        patch.setattr(_depths, "outputs_by_depth", None)  # in this process only
        found = clone(search).fit(X, y).leaderboard().set_index("name")
    expected = search.set_params(n_jobs=None).fit(X, y).leaderboard().set_index("name")
    assert_allclose(found.score[expected.index], expected.score, atol=0.011)
    assert (found.status == "scored").all()


# skbert's own work survives on joblib's backend too. scikit-learn's grid does not.
@pytest.mark.parametrize("name", ["encoding", "search", "tuned grid"])
def test_the_same_numbers_when_a_worker_is_killed_midway(client, name, bert, demo, tmp_path):
    client.wait_for_workers(2)
    client.run(arm, tmp_path / "killed")
    with parallel_config(skbert.dask_backend() if "grid" in name else "dask"):
        found = jobs(bert, demo, tmp_path / "first")[name]()
    assert (tmp_path / "killed").exists()
    assert_allclose(found, jobs(bert, demo, tmp_path / "second")[name](), atol=1e-4)


def keys_on_workers(array):
    return list(get_worker().data)


def test_our_backend_leaves_no_argument_with_a_worker(client):
    def scattered(backend):
        with parallel_config(backend):
            (keys,) = Parallel()([delayed(keys_on_workers)(np.zeros(1000))])
        return [key for key in keys if "ndarray" in key]

    client.wait_for_workers(2)
    assert not scattered(skbert.dask_backend(client))
    assert scattered("dask")


def test_without_dask_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "dask\[distributed\]"'):
        skbert.dask_backend()
