"""Each private name of another library still means what skbert takes it to mean."""

import ast
import pkgutil
import warnings
from pydoc import locate

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
from joblib import Parallel, delayed
from joblib.externals.loky import process_executor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.preprocessing import StandardScaler

from skbert.utils import private_api
from tests.processes import ROOT

X, Y = np.array([[0.0], [1], [2], [3]]), np.array(["a", "a", "a", "b"])


@pytest.mark.parametrize("name", private_api.SKLEARN_HELPERS)
def test_each_trusted_helper_exists_under_its_name(name):
    found = pkgutil.resolve_name(name)
    assert f"{found.__module__}.{found.__name__}" == name


def test_take():
    assert private_api.take(["a", "b", "c"], np.array([2, 0])) == ["c", "a"]
    assert private_api.take(pd.DataFrame({"u": [1], "v": [2]}), "v", axis=1).tolist() == [2]


def test_the_insides_of_scorers():
    def own(model, X, y):
        return 0.0

    methods = [private_api.response_methods(get_scorer(s)) for s in ("f1", "roc_auc", own)]
    assert methods == [["predict"], ["decision_function", "predict_proba"], []]
    assert private_api.metric_of(make_scorer(f1_score)) is f1_score
    assert private_api.metric_of(own) is None
    private_api.set_positive_class(scorer := get_scorer("precision"), "a")
    assert scorer(LogisticRegression().fit(0 * X, Y), X, Y) == 0.75


def test_metadata_requests():
    request = RidgeClassifier().get_metadata_routing()
    assert private_api.is_metadata_request(request)
    assert private_api.is_metadata_request(request.fit)


def test_ridge_tells_whether_it_had_several_labels():
    assert private_api.was_fitted_on_several_labels(RidgeClassifier().fit(X, np.eye(4)))
    assert not private_api.was_fitted_on_several_labels(RidgeClassifier().fit(X, Y))


def test_the_nodes_of_boosted_trees():
    booster = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1).fit(X, [0, 0, 0, 4])
    ((first, _),), intercepts = private_api.boosted_trees(booster)
    assert intercepts.tolist() == [1]
    assert first["num_threshold"][0] == 2.5
    assert first["value"][first["right"][0]] == pytest.approx(0.3)


def test_the_output_setting():
    assert private_api.output_setting(StandardScaler()) is None
    assert private_api.output_setting(StandardScaler().set_output(transform="pandas")) == "pandas"


def test_the_skops_protocol():
    assert private_api.skops_protocol() >= 2


def test_sparse_rows():
    table = torch.nn.Embedding(5, 2, sparse=True)
    table(torch.tensor([3, 1, 3])).sum().backward()
    rows, values = private_api.sparse_rows(table.weight.grad)
    assert (rows.tolist(), values.tolist()) == ([3, 1, 3], [[1, 1]] * 3)


def test_the_active_filters_are_those_that_python_asks():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        private_api.active_warning_filters().insert(0, ("ignore", None, FutureWarning, None, 0))
        for category in (FutureWarning, UserWarning):
            warnings.warn("A test.", category, stacklevel=1)
    assert [warning.category for warning in caught] == [UserWarning]


def test_joblib_still_limits_the_growth_of_a_worker_by_that_name():
    assert "_MAX_MEMORY_LEAK_SIZE" in process_executor._process_worker.__code__.co_names


class _Witness:
    def __reduce__(self):
        return bool, (private_api.is_pickling_for_worker(),)


def test_pickling_for_a_worker_is_recognised():
    assert Parallel(2)(delayed(bool)(_Witness()) for _ in range(2)) == [True, True]
    assert not private_api.is_pickling_for_worker()


def test_joblib_still_keeps_scattered_arguments_under_that_name():
    backend = locate("joblib._dask.DaskDistributedBackend")
    assert "call_data_futures" in backend.start_call.__code__.co_names


@pytest.mark.parametrize("name", ["_set_training", "_get_predict_nonlinearity"])
def test_skorch_has_the_private_methods_that_our_net_overrides(name):
    assert callable(getattr(skorch.NeuralNet, name))


def foreign_private_names(source, own):
    """Yield private imports from other libraries, and private attributes that are not ``own``."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and not node.module.startswith("skbert"):
            names = [*node.module.split("."), *(alias.name for alias in node.names)]
        elif isinstance(node, ast.Attribute):
            names = {node.attr} - own
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr"):
            names = {str(getattr(node.args[1], "value", ""))} - own
        else:
            continue
        yield from (name for name in names if name.startswith("_") and not name.endswith("__"))


def defined_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "id", None) or getattr(node, "attr", None)


def test_no_other_module_uses_a_private_name_of_another_library():
    sources = {path: path.read_text() for path in ROOT.glob("skbert/**/*.py")}
    of_private_api = sources.pop(ROOT / "skbert/utils/private_api.py")
    own = {name for source in sources.values() for name in defined_names(source)}
    own |= {"_replace", "_asdict", "_fields"}  # the documented methods of named tuples
    found = {path.name: set(foreign_private_names(text, own)) for path, text in sources.items()}
    assert {name: used for name, used in found.items() if used} == {}
    assert {"_dask", "_score_func", "_label_binarizer"} <= set(
        foreign_private_names(of_private_api, own)
    )
