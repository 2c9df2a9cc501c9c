"""No result depends on the scale of the weights, or on the target's scale or offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import r2_score

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV, ModelSearchCV
from tests.data import read
from tests.model_selection.test_search import make_data
from tests.models import TINY

(X, Y), (X_NEW, Y_NEW) = read("offset-train"), read("offset-test")
pytestmark = [
    pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning"),
    pytest.mark.filterwarnings("ignore:The model was trained on"),
]


def make(which, **options):
    if which == "layers":
        probe = "ridge" if "task" in options else "logistic"
        return LayerSearchCV(BertLayerFeaturizer(TINY), probe=probe, cv=2, **options)
    return ModelSearchCV([TINY], kinds=[which], time_limit=None, cv=2, **options)


def table_of(search):
    return search.summary() if hasattr(search, "summary") else search.leaderboard()


EACH = pytest.mark.parametrize("which", ["layers", "ngrams", "frozen", "blend", "tuned"])


@pytest.mark.slow
@EACH
def test_the_scale_of_the_weights_does_not_matter(which, demo):
    texts, y, weights = demo.text[:60].str[:40], demo.label[:60], 1 + np.arange(60) % 3
    by_class = dict(zip(np.unique(y), [1, 2, 1, 3, 1, 1], strict=True))
    expected = make(which, class_weight=by_class).fit(texts, y, sample_weight=weights)
    found = make(which, class_weight={label: w / 64 for label, w in by_class.items()})
    found.fit(texts, y, sample_weight=weights / weights.sum())
    assert_allclose(table_of(found).score, table_of(expected).score, atol=1e-6)
    assert_allclose(*(s.predict_proba(demo.text[120:200]) for s in (found, expected)), atol=2e-3)


@pytest.mark.slow
@EACH
def test_the_target_s_scale_and_offset_do_not_matter(which, tmp_path):
    plain, truth = Y - 1.7e9, Y_NEW - 1.7e9
    options = {"task": "regression", "scoring": "neg_mean_squared_error"}
    expected = make(which, **options).fit(X, plain)
    assert r2_score(truth, expected.predict(X_NEW)) > 0.6
    for scale, offset in ((1, 1.7e9), (1e-7, 0)):
        found = make(which, **options).fit(X, scale * plain + offset)
        for name in ("layer", "alpha"):
            assert found.best_params_.get(name) == expected.best_params_.get(name)
        assert_allclose(table_of(found).score / scale**2, table_of(expected).score, rtol=1e-3)
        assert table_of(found).tied_with_best.equals(table_of(expected).tied_with_best)
        skbert.save(found.best_estimator_, tmp_path / "model")
        loaded = skbert.load(tmp_path / "model")
        for model in (loaded, clone(loaded).fit(X, scale * plain + offset)):
            assert_allclose(
                (model.predict(X_NEW) - offset) / scale, expected.predict(X_NEW), atol=2e-3
            )


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-7, 0), (1e7, 0)])
def test_a_mix_of_layers_ignores_them_too(scale, offset):
    X, y = make_data("regression")
    found, expected = (
        skbert.LayerMixTransformer(task="regression").fit(X, each).weights_
        for each in (scale * y + offset, y)
    )
    assert_allclose(found, expected, atol=0.01)
