"""skbert.report and a search's plain result, from Python. The page in a browser is in tests/cli."""

import html
import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer, DiscriminabilityScorer, LayerSearchCV, SiameseFeaturizer
from skbert.exceptions import CacheWarning, DataWarning, TruncationWarning
from skbert.model_selection._evaluator import Evaluator
from tests.model_selection.test_search import make_data
from tests.stored.samples import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


def page_of(report, tmp_path):
    report.write_html(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def through_json(result):
    return json.loads(json.dumps(result, allow_nan=False))


def sections(page):
    return re.findall("<h2>(.*?)</h2>", page)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("multiclass", {"scoring": "neg_log_loss", "tolerance": "one_se"}),
        ("multilabel", {"cv": ShuffleSplit(1, random_state=0)}),
        ("binary", {"scoring": DiscriminabilityScorer("h_score")}),
        ("several numbers", {"probe": "ridge", "task": "regression"}),
    ],
)
def test_a_stored_result_restores_the_search_without_scoring(target, options, monkeypatch):
    X, y = make_data(target)
    search = LayerSearchCV("precomputed", **{"cv": 3} | options).fit(X, y)
    monkeypatch.setattr(Evaluator, "run", None)
    restored = clone(search).restore(through_json(search.result()), X, y)
    pd.testing.assert_frame_equal(*(pd.DataFrame(s.cv_results_) for s in (restored, search)))
    pd.testing.assert_frame_equal(restored.summary(), search.summary())
    assert restored.cv_predictions_.tolist() == search.cv_predictions_.tolist()
    assert restored.result() == search.result()
    assert_array_equal(restored.predict(X), search.predict(X))
    assert skbert.report(through_json(search.result())).to_dict() == skbert.report(search).to_dict()
    with pytest.raises(ValueError, match="other rows, folds, metric or layers"):
        clone(search).set_params(layers=[1]).restore(search.result(), X, y)


def test_a_restored_search_warns_of_its_data_and_not_of_an_earlier_disk(bert, demo, tmp_path):
    table = demo.iloc[[*range(60), *range(20)]].copy()
    table.iloc[30, 0] *= 20
    (tmp_path / "skbert-cache.sqlite3").write_text("damaged" * 99)
    search = LayerSearchCV(BertLayerFeaturizer(bert, cache=tmp_path), cv=KFold(2))
    with warnings.catch_warnings(record=True) as first:
        warnings.simplefilter("always")
        result = through_json(search.fit(table.text, table.label).result())
    with warnings.catch_warnings(record=True) as second:
        warnings.simplefilter("always")
        search.set_params(refit=False).restore(result, table.text, table.label)
    assert {CacheWarning, DataWarning, TruncationWarning} <= {w.category for w in first}
    kept = {(w.category, str(w.message)) for w in first if w.category is not CacheWarning}
    assert sorted(map(repr, kept)) == sorted(repr((w.category, str(w.message))) for w in second)


def test_a_notebook_shows_the_page_in_a_frame(tmp_path):
    X, y = make_data()
    report = skbert.report(LayerSearchCV("precomputed", cv=3).fit(X, y), X, y)
    frame = re.fullmatch(
        r'<iframe sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>', report._repr_html_()
    )
    assert html.unescape(frame[1]) == page_of(report, tmp_path)
    assert report.recommendation.split("\n\n") == report.to_dict()["recommendation"]
    assert str(report).startswith("300 texts in 3 classes; 3 folds\n\nlayer  accuracy")


SCORES = ["Score by layer", "Score against cost", "Each class"]
MISTAKES, CODE = ["Confusion matrix", "Worst-placed examples"], ["Reproduce it in Python"]


@pytest.mark.parametrize("kind", ["result", "no rows", "pipeline", "pairs", "multilabel"])
def test_the_page_has_what_its_search_can_show(kind, bert, demo, tmp_path):
    X, y, frozen = demo.text[:90], demo.label[:90], BertLayerFeaturizer(bert)
    featurizer, expected = {
        "result": (frozen, SCORES + MISTAKES[:1]),
        "no rows": (frozen, SCORES + CODE),
        "pipeline": (make_pipeline(frozen, PCA(4)), SCORES + MISTAKES[:1] + CODE),
        "pairs": (SiameseFeaturizer(frozen), SCORES + MISTAKES[:1] + CODE),
        "multilabel": (frozen, [*SCORES[:2], "Each label", *CODE]),
    }[kind]
    X = list(zip(X, X[::-1], strict=True)) if kind == "pairs" else X
    y = pd.get_dummies(y).to_numpy(int) if kind == "multilabel" else y
    search = LayerSearchCV(featurizer, layers=[0, 2], cv=2, probe="ridge").fit(X, y)
    rows = () if kind == "no rows" else (X, y)
    page = page_of(skbert.report(search.result() if kind == "result" else search, *rows), tmp_path)
    assert sections(page) == [*expected, "Versions"]
    if kind != "result":
        names = {"X": X, "y": y}
        exec(html.unescape(re.search('<code id="code">(.*)</code>', page, re.S)[1]), names)
        assert_allclose(names["search"].summary().score, search.summary().score)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_search_from_the_first_release_can_be_reported():
    search = pickle.loads(Path(FOLDER, "dd8fdab/scored-search.pickle").read_bytes())
    found = skbert.report(search).to_dict()
    assert (found["best_score"], found["scoring"]) == (search.best_score_, "neg_log_loss")
    assert found["n_blocks"] == search.best_estimator_["features"].n_layers_ - 1


def test_what_cannot_be_reported():
    X, y = make_data()
    search = LayerSearchCV("precomputed", cv=2)
    with pytest.raises(ValueError, match="not fitted"):
        skbert.report(search)
    with pytest.raises(TypeError, match="takes a LayerSearchCV"):
        skbert.report(PCA())
    with pytest.raises(ValueError, match="y has 299 rows, but the search had 300"):
        skbert.report(search.fit(X, y), X, np.array(y[1:]))
