"""What scikit-learn's checks would ask of an estimator that takes texts, which they skip."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import skbert


def _method(estimator):
    names = ("decision_function", "predict", "transform")
    return next(getattr(estimator, name) for name in names if hasattr(estimator, name))


def _output(estimator, X):
    found = _method(estimator)(X)
    return found.toarray() if hasattr(found, "toarray") else np.asarray(found)


def _fit_and_output(estimator, X, y):
    return _output(clone(estimator).fit(X, y), X)


def _same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


def check_constructor_only_stores(estimator, X, y):
    name = type(estimator).__name__
    estimator_checks.check_no_attributes_set_in_init(name, estimator)
    estimator_checks.check_get_params_invariance(name, estimator)
    estimator_checks.check_set_params(name, estimator)
    assert repr(clone(estimator)) == repr(estimator)


def check_unfitted_raises(estimator, X, y):
    with pytest.raises(NotFittedError):
        _output(clone(estimator), X)


def check_fit_changes_neither_parameters_nor_data(estimator, X, y):
    estimator, before = clone(estimator), pickle.dumps((X, y))
    parameters = pickle.dumps(estimator.get_params())
    public = set(vars(estimator))
    assert estimator.fit(X, y) is estimator
    assert pickle.dumps(estimator.get_params()) == parameters
    assert pickle.dumps((X, y)) == before
    assert all(name[0] == "_" or name[-1] == "_" for name in set(vars(estimator)) - public)


def check_containers_agree(estimator, X, y):
    expected = _fit_and_output(estimator, X, y)
    gaps = np.arange(len(X))[::-1] * 3
    table = pd.DataFrame(X, index=gaps).add_prefix("text")
    containers = [tuple(X), np.array(X), np.array(X, dtype=object), table, table.astype("string")]
    containers += [pd.Series(X, index=gaps), table.astype("category")]
    for container in containers:
        _same(_fit_and_output(estimator, container, pd.Series(y, index=gaps)), expected)


def check_rows_are_independent(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    expected = _output(fitted, X)
    _same(_output(fitted, X[::-1]), expected[::-1])
    _same(_output(fitted, X[3:4]), expected[3:4])


def check_refit_forgets(estimator, X, y):
    refitted = clone(estimator).fit(X[::2], y[::2]).fit(X, y)
    _same(_output(refitted, X), _fit_and_output(estimator, X, y))


def check_pickle(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    stored = pickle.dumps(fitted)
    _same(_output(pickle.loads(stored), X), _output(fitted, X))
    assert len(stored) < 1_000_000
    assert b"skbert." not in stored, "a pickle must name classes by their public path"


def check_save_and_load(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        for include_encoder in (False, True):
            skbert.save(fitted, f"{folder}/model", include_encoder=include_encoder)
            loaded = skbert.load(f"{folder}/model")
            _same(_output(loaded, X), _output(fitted, X))
            assert set(vars(loaded)) - {"_included"} == set(vars(fitted))
            assert b"skbert." not in pickle.dumps(loaded)


def check_workers_agree(estimator, X, y):
    tasks = [delayed(_fit_and_output)(estimator, X, y)] * 2
    for found in Parallel(n_jobs=2)(tasks):
        _same(found, _fit_and_output(estimator, X, y))


def check_missing_text_names_its_row(estimator, X, y):
    X = list(X)
    X[7] = (X[7][0], None) if isinstance(X[7], tuple) else None
    with pytest.raises(ValueError, match=r"row 7.* is missing"):
        clone(estimator).fit(X, y)


TEXT_CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
