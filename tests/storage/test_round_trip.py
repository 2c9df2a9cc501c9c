"""What is loaded equals what was saved."""

import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, get_scorer, get_scorer_names, make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import skbert
from skbert import (
    BertFineTuneClassifier,
    BertLayerFeaturizer,
    BertMultitaskEstimator,
    BiLSTMClassifier,
    DiscriminabilityScorer,
    LayerMixTransformer,
    LayerSearchCV,
    ShallowClassifier,
    SiameseFeaturizer,
)
from skbert.datasets import stack_tasks
from skbert.utils.sklearn_versions import logistic_regression
from tests.models import FAMILIES, N_BLOCKS, TINY, reference_vectors, write_model
from tests.processes import run_python


def round_trip(estimator, folder, **options):
    skbert.save(estimator, folder / "model.skbert", **options)
    return skbert.load(folder / "model.skbert")


def holding(value):
    return FunctionTransformer(kw_args={"value": value})


def estimators(bert):
    frozen = BertLayerFeaturizer(bert, layer=2)
    every = BertLayerFeaturizer(bert, layer="all")
    linear = make_pipeline(frozen, LogisticRegression())
    return {
        "mix": make_pipeline(every, LayerMixTransformer(), ShallowClassifier(8, max_epochs=1)),
        "bilstm": make_pipeline(
            BertLayerFeaturizer(bert, layer=[0, 1], pooling=None),
            BiLSTMClassifier(4, mix="softmax", max_epochs=1, class_weight={False: 1, True: 3}),
        ),
        "union": make_pipeline(
            make_union(frozen, TfidfVectorizer(max_features=100)), SelectKBest(), RidgeClassifier()
        ),
        "grid": GridSearchCV(
            linear,
            {"bertlayerfeaturizer__layer": range(2), "bertlayerfeaturizer__pooling": ["max"]},
            cv=StratifiedKFold(2),
            scoring={"f": make_scorer(f1_score, average="macro"), "h": "accuracy"},
            refit="f",
        ),
        "search": LayerSearchCV(
            frozen,
            cv=ShuffleSplit(2, test_size=0.5, random_state=np.random.RandomState(0)),
            scoring=DiscriminabilityScorer("h_score"),
            baselines=False,
        ),
        "tuned search": LayerSearchCV(
            probe=BertFineTuneClassifier(bert, max_epochs=1), layers=[1], cv=2, baselines=False
        ),
        "votes": VotingClassifier([("a", linear), ("b", CalibratedClassifierCV(linear, cv=2))]),
    }


@pytest.mark.parametrize("name", estimators("unused"))
def test_composites_predict_the_same_without_trusted(name, bert, texts, tmp_path):
    fitted = estimators(bert)[name].fit(texts, np.arange(40) % 2 == 0)
    loaded = round_trip(fitted, tmp_path, include_encoder=True)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(fitted, method):
            expected = getattr(fitted, method)(texts)
            assert_allclose(getattr(loaded, method)(texts), expected, atol=1e-5)
    if hasattr(fitted, "cv_results_"):
        pd.testing.assert_frame_equal(*(pd.DataFrame(e.cv_results_) for e in (loaded, fitted)))
    if hasattr(fitted, "summary"):
        pd.testing.assert_frame_equal(loaded.summary(), fitted.summary())
        assert loaded.cv_predictions_.tolist() == fitted.cv_predictions_.tolist()
    assert loaded.score(texts, np.arange(40) < 20) == pytest.approx(
        fitted.score(texts, np.arange(40) < 20)
    )
    clone(loaded).fit(texts, np.arange(40) % 2 == 0)


def test_tables_and_pairs(bert, texts, labels, tmp_path):
    X = pd.DataFrame({"a": texts, "b": texts[::-1], "kind": labels})
    columns = make_column_transformer(
        (SiameseFeaturizer(BertLayerFeaturizer(Path(bert), layer=1)), X.columns[:2]),
        (OneHotEncoder(sparse_output=False), ["kind"]),
    ).set_output(transform="pandas")
    loaded = round_trip(columns.fit(X), tmp_path)
    pd.testing.assert_frame_equal(loaded.transform(X), columns.transform(X), atol=1e-5)


def test_multitask_with_any_task_names(bert, texts, labels, tmp_path):
    pairs = list(zip(texts, texts[::-1], strict=True))
    X, y = stack_tasks({1: (texts, labels), "1": (pairs, np.arange(40.0))})
    tasks = {1: "classification", "1": "similarity"}
    fitted = BertMultitaskEstimator(tasks, model=bert, layer=1, mix="free", max_epochs=1).fit(X, y)
    loaded = round_trip(fitted, tmp_path)
    assert loaded.score_tasks(X, y) == fitted.score_tasks(X, y)
    assert loaded.history_ == fitted.history_


def test_the_scorer_and_every_named_scorer(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3, 4))
    fitted = DiscriminabilityScorer().fit(X, np.array(list("abc") * 10, dtype=object))
    assert_array_equal(round_trip(fitted, tmp_path).sample_scores_, fitted.sample_scores_)
    scorers = [get_scorer(name) for name in get_scorer_names()]
    assert repr(round_trip(holding(scorers), tmp_path).kw_args["value"]) == repr(scorers)


@pytest.mark.parametrize(
    "value",
    [
        np.log1p,
        special.expit,
        str.lower,
        re.compile(r"\w+", re.IGNORECASE),
        OrderedDict({False: 9, True: 1}),
        Counter("aab"),
        defaultdict(int, {False: 2}),
        pd.Categorical(["b", None], ["b", "a"], ordered=True),
        pd.Series(pd.Categorical(["b"], ["b", "a"], ordered=True)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_that_parameters_hold(value, tmp_path):
    assert repr(round_trip(holding(value), tmp_path).kw_args["value"]) == repr(value)


def test_random_searches_and_routed_metadata(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    with config_context(enable_metadata_routing=True):
        probe = LogisticRegression().set_fit_request(sample_weight=True)
        spread = {"tol": stats.loguniform(1e-4, 1e-2), "max_iter": stats.randint(low=50, high=60)}
        options = {"n_iter": 2, "cv": 2, "random_state": 0}
        search = RandomizedSearchCV(probe.set_score_request(sample_weight=False), spread, **options)
        loaded = round_trip(search.fit(X, y, sample_weight=1 + y), tmp_path)
        again = clone(loaded).fit(X, y, sample_weight=1 + y)
    assert_array_equal(again.predict_proba(X), search.predict_proba(X))


KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.tuples(st.integers(), st.text())
VALUES = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.binary() | st.builds(range, st.integers(0, 9)),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS | st.just("skbert stand-in"), inner)
        | st.frozensets(KEYS)
        | st.lists(st.integers() | st.text(), min_size=33, max_size=35)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_plain_values_keep_their_types(tmp_path, value):
    found = round_trip(holding(value), tmp_path).kw_args["value"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_included_encoder_needs_nothing_else(family, model_folder, texts, tmp_path):
    folder = shutil.copytree(model_folder(family), tmp_path / "encoder")
    expected = reference_vectors(model_folder(family), texts[:4])
    for layer in (0, 2, -1):
        fitted = BertLayerFeaturizer(folder, layer=layer).fit(texts)
        skbert.save(fitted, tmp_path / f"{layer}.skbert", include_encoder=True)
    shutil.rmtree(folder)
    for layer in (0, 2, -1):
        found = skbert.load(tmp_path / f"{layer}.skbert").transform(texts[:4])
        assert_allclose(found, expected[:, layer], atol=1e-4)


def test_only_the_blocks_used_are_included(texts, tmp_path):
    folder = write_model(tmp_path / "encoder", intermediate_size=1000)
    search = LayerSearchCV(BertLayerFeaturizer(folder), layers=[1], cv=2, baselines=False)
    search.fit(texts, np.arange(40) % 2)
    skbert.save(search, tmp_path / "model", include_encoder=True)
    size = zipfile.ZipFile(tmp_path / "model").getinfo("encoder-0/model.safetensors").file_size
    assert 0 < size - 4 * search.summary().n_parameters[0] < 3000


@pytest.mark.slow
def test_a_model_with_its_encoder_can_be_stored_again_and_go_deeper(bert, texts, tmp_path):
    folder = Path(shutil.copytree(bert, tmp_path / "encoder"))
    expected = reference_vectors(bert, texts)
    fitted = BertLayerFeaturizer(folder, layer=2, n_jobs=2).fit(texts)
    loaded = round_trip(fitted, tmp_path, include_encoder=True)
    folder.rename(tmp_path / "away")
    again = round_trip(pickle.loads(pickle.dumps(loaded)), tmp_path, include_encoder=True)
    assert_allclose(again.set_params(layer=[0, 2]).transform(texts), expected[:, [0, 2]], atol=1e-4)
    with pytest.raises(OSError, match="holds the layers up to 2"):
        again.set_params(layer=3).transform(texts)
    (tmp_path / "away").rename(folder)
    deeper = again.set_params(layer=N_BLOCKS, n_jobs=None).transform(texts)
    assert_allclose(deeper, expected[:, -1], atol=1e-4)


def test_a_server_keeps_several_included_models_loaded(bert, texts, tmp_path, monkeypatch):
    fitted = [BertLayerFeaturizer(bert, layer=layer).fit(texts) for layer in (1, 2, 3)]
    models = [round_trip(one, tmp_path, include_encoder=True) for one in fitted]
    first = [model.transform(texts) for model in models]
    monkeypatch.setattr("skbert.backends._runners._load", None)
    assert_array_equal([model.transform(texts) for model in models], first)


@pytest.mark.slow
def test_a_new_process_predicts_offline_with_an_empty_model_cache(texts, labels, tmp_path):
    models = [
        make_pipeline(BertLayerFeaturizer(TINY, layer=1), logistic_regression(0.1)),
        BertFineTuneClassifier(TINY, layer=1, max_epochs=1),
    ]
    for number, model in enumerate(models):
        skbert.save(model.fit(texts, labels), tmp_path / f"{number}.skbert", include_encoder=True)
    skbert.save(models[0], tmp_path / "by-name.skbert")
    code = """
        import sys, numpy, pytest, skbert
        folder, *texts = sys.argv[1:]
        found = [skbert.load(f"{folder}/{number}.skbert").predict_proba(texts) for number in (0, 1)]
        numpy.save(f"{folder}/found", found)
        with pytest.raises(OSError, match="needs the encoder .* include_encoder=True"):
            skbert.load(f"{folder}/by-name.skbert")
    """
    run_python(code, tmp_path, *texts, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path / "empty")
    expected = [model.predict_proba(texts) for model in models]
    assert_allclose(np.load(tmp_path / "found.npy"), expected, atol=1e-5)
    assert_allclose(
        skbert.load(tmp_path / "by-name.skbert").predict_proba(texts), expected[0], 1e-4
    )


def test_no_folder_of_this_machine_is_stored(bert, texts, labels, tmp_path):
    private = tmp_path / "private-place"
    pipe = make_pipeline(
        BertLayerFeaturizer(bert, cache=private),
        ShallowClassifier(4, max_epochs=1, checkpoint=private),
        memory=str(private),
    ).fit(texts, labels)
    before = pickle.dumps(pipe)
    loaded = round_trip(pipe, tmp_path)
    assert pickle.dumps(pipe) == before
    with zipfile.ZipFile(tmp_path / "model.skbert") as archive:
        assert not any(b"private-place" in archive.read(name) for name in archive.namelist())
    assert (loaded.memory, loaded[0].cache, loaded[1].checkpoint) == (None, None, None)
    loaded = skbert.load(tmp_path / "model.skbert", cache=tmp_path / "new", device="cpu")
    loaded.predict(texts)
    assert skbert.cache_info(tmp_path / "new").entries
    assert [step.device for step in loaded] == ["cpu", "cpu"]


@pytest.mark.slow
def test_a_model_of_ngrams_predicts_without_torch(bert, demo, tmp_path):
    texts = [*demo.text[:20], "the train " * 3000, "<s> typed </s>"]
    model = make_pipeline(skbert.TokenNgramVectorizer(bert, max_length=50), LogisticRegression())
    skbert.save(model.fit(demo.text, demo.label), tmp_path / "model.skbert")
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "rows.csv", index=False)
    script = """
import sys, skbert.cli
assert skbert.cli.main(["predict", "model.skbert", "rows.csv", "--output", "out.csv"]) == 0
assert not {"torch", "transformers"} & set(sys.modules)
import sklearn.externals.array_api_compat.torch  # it was hidden only for a moment
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "out.csv").filter(like="probability")
    assert_allclose(found, model.predict_proba(texts), atol=1e-6)


def test_a_featurizer_loads_where_its_device_is_missing(bert, texts, tmp_path):
    featurizer = skbert.BertLayerFeaturizer(bert)
    expected = featurizer.fit_transform(texts)
    with pytest.warns(skbert.exceptions.SkbertWarning, match="runs on the CPU"):
        unpickled = pickle.loads(pickle.dumps(featurizer.set_params(device="cuda:99")))
    skbert.save(featurizer, tmp_path / "model.skbert")
    for loaded in (unpickled, skbert.load(tmp_path / "model.skbert")):
        assert_allclose(loaded.transform(texts), expected, atol=1e-6)
