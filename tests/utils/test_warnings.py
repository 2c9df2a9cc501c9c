"""Warnings are recorded and ignored without touching what other threads see."""

import threading
import warnings

import joblib
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline

import skbert
from skbert.exceptions import DataWarning
from skbert.utils.warnings import ignoring


def with_a_rare_class(seed):
    y = np.r_[np.arange(58) % 2, 2, 2]
    return np.random.default_rng(seed).normal(size=(60, 2, 4)) + y[:, None, None], y


def test_searches_in_threads_leave_the_process_as_it_was_and_keep_their_own_findings():
    X, y = with_a_rare_class(0)
    search = skbert.LayerSearchCV("precomputed", cv=5, scoring="f1_macro")
    folds = [(np.arange(58 + 2 * (k % 2)), np.arange(10)) for k in range(8)]
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        before = warnings.showwarning
        with joblib.parallel_config("threading"):
            fitted = cross_validate(search, X, y, cv=folds, n_jobs=4, return_estimator=True)
        assert warnings.showwarning is before
        shown.clear()
        warnings.warn("The least populated class is mine to warn of.", DataWarning, stacklevel=1)
        assert len(shown) == 1
    found = [str(skbert.report(one).to_dict()["warnings"]) for one in fitted["estimator"]]
    assert ["'2' has 2" in text for text in found] == [False, True] * 4


@pytest.mark.parametrize("is_of_layers", [True, False])
def test_the_report_keeps_its_findings_when_warnings_are_ignored(is_of_layers, bert, demo):
    search = (
        skbert.LayerSearchCV(skbert.BertLayerFeaturizer(bert), layers=[0], cv=3)
        if is_of_layers
        else skbert.ModelSearchCV([bert], kinds=["ngrams"], cv=3)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        search.fit(demo.text[:200], ["rare", *demo.label[1:200]])
    assert "'rare' has 1" in skbert.report(search).to_dict()["warnings"][0]


@pytest.mark.parametrize("ignored", [RuntimeWarning, "Mind"])
def test_ignoring_holds_in_its_own_thread_only(ignored):
    def say():
        warnings.warn("Mind the step.", RuntimeWarning, stacklevel=1)

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with ignoring(ignored):
            say()
            assert not shown
            (other := threading.Thread(target=say)).start()
            other.join()
            warnings.warn("Something else.", FutureWarning, stacklevel=1)
        assert [w.category for w in shown] == [RuntimeWarning, FutureWarning]
        assert warnings.filters == before


def test_a_length_that_the_user_set_raises_no_warning(bert, texts, labels, recwarn):
    model = make_pipeline(skbert.BertLayerFeaturizer(bert, max_length=6), RidgeClassifier())
    GridSearchCV(model, {"bertlayerfeaturizer__layer": [0, 1]}, cv=KFold(2)).fit(texts, labels)
    skbert.TokenNgramVectorizer(bert, max_length=6).fit_transform(texts)
    skbert.BertFineTuneRegressor(bert, layer=1, max_length=6, max_epochs=1).fit(texts, range(40))
    assert not recwarn
    with pytest.raises(ValueError, match="longer than 6 tokens"):
        skbert.BertLayerFeaturizer(bert, max_length=6, long_texts="error").fit_transform(texts)


def test_a_warning_points_at_the_users_line_through_scikit_learn():
    X, y = with_a_rare_class(0)
    with pytest.warns(DataWarning, match="'2' has 2") as shown:
        make_pipeline(skbert.LayerSearchCV("precomputed", cv=5)).fit(X, y)
    assert {warning.filename for warning in shown} == {__file__}
