import weakref
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from skbert import BertLayerFeaturizer, LayerSearchCV, SiameseFeaturizer
from skbert.exceptions import BaselineWarning, CacheWarning, DataWarning
from skbert.model_selection import _sources
from tests.models import N_BLOCKS, TINY, load_reference
from tests.text_contract import TEXT_CHECKS

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
quiet_baselines = pytest.mark.filterwarnings("ignore:(TF-IDF|Always guessing)")


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_text_contract(check, texts):
    search = LayerSearchCV(BertLayerFeaturizer(TINY), cv=2, Cs=[0.01], baselines=False)
    check(search, texts, np.arange(40) % 3)


def first_of_the_best(results):
    """GridSearchCV would break a tie by the rounding in its means."""
    return int(results["mean_test_score"].round(12).argmax())


def shape_of(name, model, demo):
    """Return a featurizer, the name of its layer parameter, and its input."""
    bert, pairs = BertLayerFeaturizer(model), list(pairwise([*demo.text, ""]))
    table = demo.assign(size=demo.text.str.len())
    whitened = Pipeline([("bert", bert), ("pca", PCA(8, whiten=True, svd_solver="full"))])
    columns = ColumnTransformer([("bert", bert, ["text"]), ("size", StandardScaler(), ["size"])])
    union = FeatureUnion([("words", TfidfVectorizer()), ("bert", bert)])
    return {
        "bare": (bert, "layer", demo.text),
        "pipeline": (whitened, "bert__layer", demo.text),
        "columns": (columns, "bert__layer", table),
        "union": (union, "bert__layer", demo.text),
        "joint": (BertLayerFeaturizer(model, pairs=True, long_texts="chunk"), "layer", pairs),
        "siamese": (SiameseFeaturizer(bert), "transformer__layer", pairs),
        "whitened siamese": (SiameseFeaturizer(whitened), "transformer__bert__layer", pairs),
    }[name]


@quiet_baselines
@pytest.mark.parametrize(
    "shape", ["bare", "pipeline", "columns", "union", "joint", "siamese", "whitened siamese"]
)
def test_it_gives_what_grid_search_gives_for_one_pass(shape, bert, demo, work):
    demo = demo[:150]
    featurizer, name, X = shape_of(shape, bert, demo)
    search = LayerSearchCV(featurizer, probe="ridge", alphas=[1], cv=FOLDS).fit(X, demo.label)
    if shape != "joint":  # some of those are two windows
        assert sum(work) == N_BLOCKS * (150 + ("siamese" in shape))
    pipe = Pipeline([("features", featurizer), ("probe", RidgeClassifier())])
    layers = {f"features__{name}": range(N_BLOCKS + 1)}
    grid = GridSearchCV(pipe, layers, cv=FOLDS, refit=first_of_the_best).fit(X, demo.label)
    assert search.best_layer_ == grid.best_index_
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (search, grid)))
    assert search.best_estimator_.get_params()[f"features__{name}"] == search.best_layer_
    assert (search.predict(X) == grid.predict(X)).all()
    # Even where the table holds the label, the baseline reads the texts alone.
    assert search.baselines_["majority"] < search.baselines_["tfidf"] < 0.8


@pytest.mark.parametrize("cache", [None, "auto", "folder"])
def test_one_pass_and_then_only_the_blocks_needed(bert, demo, work, cache, tmp_path):
    featurizer = BertLayerFeaturizer(bert, cache=tmp_path if cache == "folder" else cache)
    search = LayerSearchCV(featurizer, layers=[3, 1], tolerance=1, baselines=False, cv=3)
    search.fit(demo.text, demo.label)
    assert sum(work) == (3 + (cache is None)) * len(demo)  # with no cache, the refit encodes too
    work.clear()
    search.predict(["a new text"])
    assert work == [1]
    model = load_reference(bert)[1]
    parts = [model.embeddings, *model.encoder.layer]
    sizes = np.cumsum([sum(p.numel() for p in part.parameters()) for part in parts])
    assert search.summary().n_parameters.tolist() == sizes[[1, 3]].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["logistic", "ridge", RidgeClassifier()])
def test_with_a_folder_one_layer_is_held_at_a_time(bert, demo, probe, tmp_path, monkeypatch):
    as_array, made = _sources._as_array, []

    def watched(transformer, X):
        assert all(earlier() is None for earlier in made)
        features = as_array(transformer, X)
        made.append(weakref.ref(features))
        return features

    def search(cache):
        options = {"probe": probe, "cv": 3, "baselines": False}
        return LayerSearchCV(BertLayerFeaturizer(bert, cache=cache), **options).fit(*demo.T.values)

    expected = search(None)
    monkeypatch.setattr(_sources, "_as_array", watched)
    found = search(tmp_path)
    assert len(made) == N_BLOCKS + 1
    assert_allclose(found.summary().score, expected.summary().score)
    assert found.cv_predictions_.tolist() == expected.cv_predictions_.tolist()


class Spy(TransformerMixin, BaseEstimator):
    fits = []  # noqa: RUF012

    def fit(self, X, y=None):
        self.seen_ = set(X)
        self.fits.append(self.seen_)
        return self

    def transform(self, X):
        return X


@quiet_baselines
def test_a_step_that_learns_never_sees_a_test_row(bert, demo):
    Spy.fits.clear()
    featurizer = make_pipeline(Spy(), BertLayerFeaturizer(bert))
    LayerSearchCV(featurizer, layers=[0, 1], cv=FOLDS, refit=False).fit(demo.text, demo.label)
    trains = [set(demo.text[train]) for train, _ in FOLDS.split(demo, demo.label)]
    assert Spy.fits == trains[:1] + trains * 3  # the check of the texts, two layers, the baseline


@quiet_baselines
def test_a_logistic_probe_beside_tfidf(bert, demo):
    featurizer, _, X = shape_of("union", bert, demo[:150])
    search = LayerSearchCV(featurizer, layers=[1], Cs=[0.01], cv=FOLDS).fit(X, demo.label[:150])
    expected = cross_val_score(search.best_estimator_, X, demo.label[:150], cv=FOLDS)
    assert search.best_score_ == pytest.approx(expected.mean())


def test_a_probe_can_take_token_states(bert, demo):
    pool = FunctionTransformer(lambda states: np.array([item.mean(axis=0) for item in states]))
    options = {"cv": FOLDS, "baselines": False, "layers": [0, 2]}
    tokens = BertLayerFeaturizer(bert, pooling=None)
    found = LayerSearchCV(tokens, probe=make_pipeline(pool, RidgeClassifier()), **options)
    expected = LayerSearchCV(BertLayerFeaturizer(bert), probe="ridge", alphas=[1], **options)
    assert_allclose(*(s.fit(demo.text, demo.label).summary().score for s in (found, expected)))
    with pytest.raises(ValueError, match="pooling='mean'"):
        LayerSearchCV(tokens, **options).fit(demo.text, demo.label)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_user_is_told_when_tfidf_wins(bert, demo, class_weight):
    labels = demo.label.replace({"praise": "other", "warning": "other", "request": "other"})
    search = LayerSearchCV(BertLayerFeaturizer(bert), cv=FOLDS, class_weight=class_weight)
    with pytest.warns(BaselineWarning, match="TF-IDF with a linear model scores.*Try"):
        search.fit(demo.text, labels)
    tfidf = make_pipeline(TfidfVectorizer(), LinearSVC(class_weight=class_weight))
    expected = cross_val_score(tfidf, demo.text, labels, cv=FOLDS).mean()
    assert search.baselines_ == pytest.approx({"majority": 0.5, "tfidf": expected})


@quiet_baselines
@pytest.mark.parametrize(
    "options", [{"scoring": "neg_log_loss"}, {"task": "regression", "probe": "ridge"}]
)
def test_baselines_in_other_metrics(bert, demo, options):
    y = demo.text.str.count("you") if "task" in options else demo.label
    search = LayerSearchCV(BertLayerFeaturizer(bert), cv=3, layers=[0], **options)
    guess, tfidf = search.fit(demo.text, y).baselines_.values()
    assert guess < tfidf


def test_texts_with_no_words_cost_only_the_baseline(bert):
    X = ["!" * (1 + row // 2) if row % 2 else "?" * (1 + row // 2) for row in range(20)]
    with pytest.warns(BaselineWarning, match="'tfidf' could not be scored: empty vocabulary"):
        search = LayerSearchCV(BertLayerFeaturizer(bert), cv=2).fit(X, np.arange(20) % 2)
    assert np.isnan(search.baselines_["tfidf"])


@pytest.mark.parametrize("shape", ["bare", "columns", "selected", "siamese"])
def test_duplicates_across_folds_are_reported_for_a_splitter_that_is_passed(bert, demo, shape):
    demo = demo.iloc[[*range(90), *range(90)]]
    featurizer, _, X = shape_of(shape.replace("selected", "columns"), bert, demo)
    X = X.assign(size=range(180)) if hasattr(X, "assign") else X
    if shape == "selected":
        featurizer = make_pipeline(FunctionTransformer(lambda X: X.text), BertLayerFeaturizer(bert))
    search = LayerSearchCV(featurizer, layers=[0], cv=3, baselines=False)
    with pytest.warns(DataWarning, match="of 180 rows are tested on while a duplicate"):
        clone(search).set_params(cv=FOLDS).fit(X, demo.label)
    predicted = search.fit(X, demo.label).cv_predictions_
    assert shape == "columns" or (predicted[:89] == predicted[90:179]).all()
    search.fit(X, demo.label, groups=X if shape == "siamese" else demo.text)


@pytest.mark.parametrize("bad", [None, "word " * 99])
def test_a_bad_text_inside_a_pipeline_is_named_by_its_own_row(bert, demo, bad, work):
    featurizer = make_pipeline(BertLayerFeaturizer(bert, long_texts="error"), PCA(4))
    with pytest.raises(ValueError, match="row 500 "):
        LayerSearchCV(featurizer).fit([*demo.text[:500], bad, *demo.text[501:]], demo.label)
    assert not work


def test_the_default_featurizer_takes_parameters():
    assert LayerSearchCV().set_params(featurizer__pooling="max").featurizer.pooling == "max"


def test_a_pipeline_with_no_cache_warns(bert, demo):
    featurizer = make_pipeline(BertLayerFeaturizer(bert, cache=None))
    with pytest.warns(CacheWarning, match="many times"):
        LayerSearchCV(featurizer, layers=[0], cv=2, baselines=False).fit(demo.text, demo.label)


def test_bad_featurizers_and_labels_fail_before_encoding(bert, texts, labels, work):
    two = FeatureUnion([(name, BertLayerFeaturizer(bert)) for name in "ab"])
    for featurizer, y, message in [
        (two, labels, "it holds 2"),
        (TfidfVectorizer(), labels, "it holds 0"),
        (make_pipeline(BertLayerFeaturizer(bert), LinearSVC()), labels, "a transformer that"),
        (TINY, labels, r"BertLayerFeaturizer\(name\)"),
        (BertLayerFeaturizer(bert), labels[1:], "40 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            LayerSearchCV(featurizer).fit(texts, y)
    assert not work
