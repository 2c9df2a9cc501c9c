import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbert import BertLayerFeaturizer, DiscriminabilityScorer, metrics
from skbert.exceptions import DataWarning
from tests.processes import run_python

FUNCTIONS = {
    "ratio": metrics.discriminability_score,
    "silhouette": metrics.silhouette_score,
    "knn": metrics.knn_score,
    "h_score": metrics.h_score,
    "logme": metrics.logme_score,
}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


@pytest.fixture
def planted():
    """Three layers, of which the middle one tells the classes apart."""
    y = np.array(["b", "a", "c"] * 50)
    X = np.random.default_rng(0).normal(size=(150, 3, 5))
    X[:, 1, :3] += 7 * (y[:, None] == ["a", "b", "c"])
    return X, y


@parametrize_with_checks(
    [*map(DiscriminabilityScorer, FUNCTIONS), DiscriminabilityScorer("logme", task="regression")]
)
@pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("criterion", FUNCTIONS)
def test_score_and_fit_give_the_functions_value(criterion, planted):
    X, y = planted
    expected = [FUNCTIONS[criterion](X[:, layer], y) for layer in range(3)]
    assert DiscriminabilityScorer(criterion).score(X[:, 2], y) == expected[2]
    for features in (X, X.reshape(150, -1)):
        scorer = DiscriminabilityScorer(criterion, layers=[4, 8, 12]).fit(features, y)
        assert_allclose(scorer.score_, expected)
        assert scorer.best_layer_ == scorer.summary().score.idxmax() == 8
        assert scorer.score(features, y) == max(expected)
    scorer.set_params(layers=None).fit(X[:, 0], y)
    assert scorer.score_ == expected[0]
    assert not hasattr(scorer, "best_layer_")


def test_class_means_and_the_distribution(planted):
    X, y = planted
    scorer = DiscriminabilityScorer().fit(X, y)
    samples = pd.DataFrame(scorer.sample_scores_)
    assert scorer.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(scorer.class_scores_, samples.groupby(y).mean())
    columns = ["min", "25%", "50%", "75%", "max"]
    assert_allclose(scorer.summary()[columns], samples.describe().T[columns])
    assert scorer.summary().above_neutral[1] == 1


def test_once_fitted_it_checks_the_width_of_layers_too(planted):
    X, y = planted
    with pytest.raises(ValueError, match="4 features"):
        DiscriminabilityScorer().fit(X, y).score(X[..., :4], y)


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("bare", [True, False])
def test_as_scoring_over_layers(bert, demo, bare, n_jobs):
    scorer, featurizer = DiscriminabilityScorer("h_score"), BertLayerFeaturizer(bert)
    before = pickle.dumps(scorer)
    pipe = Pipeline([("bert", featurizer), ("skip", "passthrough"), ("clf", RidgeClassifier())])
    estimator, name = (featurizer, "layer") if bare else (pipe, "bert__layer")
    search = GridSearchCV(estimator, {name: [0, 3]}, scoring=scorer, cv=FOLDS, n_jobs=n_jobs)
    search.fit(demo.text, demo.label)
    X = BertLayerFeaturizer(bert, layer=3).fit_transform(demo.text)
    folds = [metrics.h_score(X[rows], demo.label[rows]) for _, rows in FOLDS.split(X, demo.label)]
    assert search.cv_results_["mean_test_score"][1] == pytest.approx(np.mean(folds), abs=1e-5)
    assert pickle.dumps(scorer) == before


def test_a_final_predictor_is_left_out_even_if_it_transforms(planted):
    X, y = planted[0][:, 1], planted[1]
    scorer, pca = DiscriminabilityScorer(), PCA(3).fit(X)
    expected = scorer.score(pca.transform(X), y)
    for last in (LinearDiscriminantAnalysis(), make_pipeline(RidgeClassifier()), "passthrough"):
        assert scorer(make_pipeline(PCA(3), last).fit(X, y), X, y) == pytest.approx(expected)
    with pytest.raises(TypeError, match="RidgeClassifier has no transform"):
        scorer(RidgeClassifier().fit(X, y), X, y)


def test_in_a_dict_of_scorers_with_and_without_weights(planted):
    X, y = planted[0][:, 1], planted[1]
    scoring = {"accuracy": "accuracy", "knn": DiscriminabilityScorer("knn")}
    model = LinearDiscriminantAnalysis()
    found = cross_validate(make_pipeline(PCA(), model), X, y, scoring=scoring, cv=FOLDS)
    assert found["test_knn"].tolist() == [1, 1, 1]

    class Weighted(PCA):
        def fit(self, X, y=None, sample_weight=None):
            return super().fit(X)

    search = GridSearchCV(Weighted(), {}, scoring={"knn": scoring["knn"]}, refit="knn", cv=FOLDS)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert search.fit(X, y, sample_weight=np.ones(150)).best_score_ == 1


@pytest.mark.parametrize("criterion", FUNCTIONS)
def test_the_worst_sample_is_the_wrong_label(criterion, planted):
    X, y = planted
    y[17] = "a"
    texts = pd.Series([f"text {row}" for row in range(150)], index=range(150, 0, -1))
    table = DiscriminabilityScorer(criterion).fit(X, y).worst_samples(X, y, n=4, texts=texts)
    worst = table.iloc[0]
    assert (len(table), worst.row, worst.label, worst.other_label) == (4, 17, "a", "c")
    distances = np.linalg.norm(X[:, 1] - X[17, 1], axis=1)
    assert worst.other_distance == pytest.approx(distances[y != "a"].min())
    assert worst.same_distance == pytest.approx(distances[worst.same_row])
    assert (worst.text, worst.other_text) == ("text 17", f"text {worst.other_row}")


def test_a_regression_has_no_worst_samples():
    scorer = DiscriminabilityScorer("logme", task="regression")
    with pytest.raises(ValueError, match="needs classes"):
        scorer.worst_samples([[0], [1], [2]], [0.5, 1.5, 2.0])


def test_a_class_of_one_has_no_neighbour_of_its_own(planted):
    X, y = planted
    y[5] = "z"
    worst = DiscriminabilityScorer().worst_samples(X, y, layer=1, texts=y).iloc[0]
    assert worst.row == 5
    assert worst[["same_row", "same_distance", "same_text"]].isna().all()
    with pytest.raises(ValueError, match="Pass layer"):
        DiscriminabilityScorer().worst_samples(X, y)


def test_warnings_name_what_drives_the_score(planted):
    X, y = planted
    with pytest.warns(DataWarning, match="10 of 160 rows at layer 0 are duplicates") as caught:
        DiscriminabilityScorer().fit(np.concatenate([X, X[:10]]), [*y, *y[:10]])
    assert len(caught) == 1
    with pytest.warns(DataWarning, match="150 of 150 rows are the single member"):
        DiscriminabilityScorer().score(X, X[:, 0, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "F"},
        {"metric": "manhattan"},
        {"epsilon": -1},
        {"n_neighbors": 0},
        {"index": "auto"},
        {"task": "regression"},
        {"layers": [0, 1]},
        {"layers": "all"},
    ],
)
def test_bad_parameters(options, planted):
    with pytest.raises(ValueError, match=next(iter(options))):
        DiscriminabilityScorer(**options).fit(*planted)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "loaded"), [("faiss", "faiss"), ("numpy", "")])
def test_scoring_loads_neither_torch_nor_transformers(backend, loaded):
    code = """
        import sys
        from skbert import DiscriminabilityScorer
        DiscriminabilityScorer().fit([[0], [1], [2], [4]], list("aabb")).summary()
        print(*{"torch", "transformers", "faiss"} & set(sys.modules))
    """
    assert run_python(code, SKBERT_NEIGHBORS=backend) == loaded
