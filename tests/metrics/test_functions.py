import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as sklearn_metrics

from skbert import DiscriminabilityScorer, metrics
from skbert.exceptions import DataWarning
from skbert.metrics import _neighbors, _points, _silhouette
from tests.metrics import brute_force

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
SCORES = [getattr(metrics, name) for name in metrics.__all__ if name.endswith("_score")]
SHAPES = {
    "noise": lambda rng, X, y: X,
    "separated": lambda rng, X, y: X + 3 * rng.normal(size=X.shape)[y % len(X)],
    "tight clusters": lambda rng, X, y: X * 1e-5 + rng.normal(size=X.shape)[y % 2],
    "duplicates": lambda rng, X, y: X[rng.integers(1 + len(X) // 5, size=len(X))],
    "near duplicates": lambda rng, X, y: X[rng.integers(2, size=len(X))] + 1e-9 * X,
    "identical": lambda rng, X, y: X[[0] * len(X)],
    "lattice": lambda rng, X, y: X.round(),
    "zero rows": lambda rng, X, y: X * (rng.random((len(X), 1)) < 0.7),
    "an outlier": lambda rng, X, y: X * np.where(np.arange(len(X)) == 0, 1e7, 1)[:, None],
}


@st.composite
def data_sets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**30)))
    n_rows, width = draw(st.integers(2, 90)), draw(st.sampled_from([1, 2, 7, 200]))
    y = rng.integers(draw(st.sampled_from([2, 5, 60])), size=n_rows)
    y[:2] = 0, 1
    X = SHAPES[draw(st.sampled_from(list(SHAPES)))](rng, rng.normal(size=(n_rows, width)), y)
    X = (X + draw(st.sampled_from([0, 0, 1000]))) * draw(st.sampled_from([1, 1e-6, 1e6]))
    return X.astype(draw(st.sampled_from([np.float32, np.float64]))), y


def assert_equals_brute_force(X, y, metric, k=10):
    D = brute_force.distances(X, metric)
    expected = {
        "ratio": brute_force.ratio(D, y),
        "silhouette": brute_force.silhouette(D, y),
        "knn": brute_force.knn(D, y, k),
    }
    for criterion, values in expected.items():
        scorer = DiscriminabilityScorer(criterion, metric=metric, n_neighbors=k).fit(X, y)
        assert_allclose(scorer.sample_scores_, values, atol=1e-5, rtol=0, err_msg=criterion)


@pytest.mark.parametrize("backend", ["faiss", "numpy"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@settings(max_examples=150)
@given(data=data_sets(), k=st.sampled_from([1, 4, 10]), block=st.sampled_from([16, 768]))
def test_each_sample_equals_brute_force(backend, metric, data, k, block):
    if metric == "cosine":
        # At angles under 1e-10, float64 unit vectors do not hold five digits of the answer.
        D = brute_force.distances(data[0], metric)
        assume(not ((D > 0) & (D < 1e-20)).any())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKBERT_NEIGHBORS", backend)
        patch.setattr(_points, "_BLOCK_ROWS", block)
        patch.setattr(_silhouette, "_SUMS_AT_ONCE", block**2)
        patch.setattr(_neighbors, "_DISTANCES_AT_ONCE", block**2)
        assert_equals_brute_force(*data, metric, k)


@pytest.mark.parametrize(
    ("shape", "n_classes"), [("separated", 3), ("tight clusters", 4), ("duplicates", 200)]
)
def test_at_a_size_where_faiss_multiplies_matrices(shape, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=1000)
    X = SHAPES[shape](rng, rng.normal(size=(1000, 384)), y) + 1000
    assert_equals_brute_force(X, y, "euclidean")


@pytest.fixture
def blobs():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 3
    return (rng.normal(size=(120, 6)) * 9 + 7 * np.eye(6)[y] + 60).round(), y


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_silhouette_is_scikit_learns(blobs, metric):
    X, y = blobs
    X[:2], y[-1] = 0, 9
    expected = sklearn_metrics.silhouette_samples(X, y, metric=metric)
    assert_allclose(metrics.silhouette_samples(X, labels=y, metric=metric), expected, atol=1e-5)
    options = {"metric": metric, "sample_size": 50, "random_state": 3}
    expected = sklearn_metrics.silhouette_score(X, y, **options)
    assert metrics.silhouette_score(X, y, **options) == pytest.approx(expected, abs=1e-6)


def test_a_sample_that_loses_a_class_warns(blobs):
    X, y = blobs
    y[0] = 9
    with pytest.warns(DataWarning, match="lacks 1 of the 4 classes"):
        metrics.silhouette_score(X, y, sample_size=30, random_state=0)


@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(60, 1), (60, 8), (20, 50), (2100, 5)]),
    shrinkage=st.sampled_from([None, 0, 0.3, 1]),
    scale=st.sampled_from([1, 1e-6, 1e6]),
    offset=st.sampled_from([0, 1000]),
)
def test_h_score_equals_the_dense_formula(seed, shape, shrinkage, scale, offset):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=shape[0])
    X = rng.normal(size=shape) * rng.uniform(0.1, 3, shape[1]) + rng.normal(size=(4, shape[1]))[y]
    found = metrics.h_score((X + offset) * scale, y, shrinkage=shrinkage)
    assert found == pytest.approx(brute_force.h_score(X, y, shrinkage), abs=1e-6)


@pytest.mark.parametrize("shape", [(40, 5), (15, 40), (20, 20)])
@pytest.mark.parametrize(("signal", "offset", "scale"), [(0, 0, 1), (2, 0, 1e-6), (1, 5, 1e6)])
def test_logme_equals_the_dense_formula(shape, signal, offset, scale):
    rng = np.random.default_rng(1)
    y = np.arange(shape[0]) % 3
    X = rng.normal(size=shape) + signal * rng.normal(size=(3, shape[1]))[y] + offset
    numbers = signal * X[:, :2] / 3 + rng.normal(size=(len(X), 2))
    found = metrics.logme_score(X * scale, y)
    assert found == pytest.approx(brute_force.logme(X, np.eye(3)[y]), abs=1e-5)
    found = metrics.logme_score(X * scale, numbers, task="regression")
    assert found == pytest.approx(brute_force.logme(X, numbers), abs=1e-5)


@pytest.mark.parametrize("value", [0, 0.1])
def test_identical_points_score_as_documented(value):
    X, y = np.full((3000, 4), value), np.arange(3000) % 3
    assert metrics.discriminability_score(X, y) == 0.5
    assert metrics.silhouette_score(X, y) == metrics.h_score(X, y) == 0
    assert metrics.knn_score(X, y) == pytest.approx(1 / 3, abs=0.002)
    variance = 2 / 9 if value else 1 / 3
    expected = -0.5 * np.log(2 * np.pi * np.e * variance)
    assert metrics.logme_score(X, y) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("score", SCORES)
def test_any_kind_of_array_scores_alike_and_is_left_alone(score, blobs, tmp_path):
    X, y = blobs
    expected = score(X, y)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    arrays = [X.astype(kind) for kind in (np.float16, np.float32, np.uint8, np.int64, object)]
    arrays += [np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X]
    arrays += [np.load(tmp_path / "X.npy", mmap_mode="r")]
    for array in arrays:
        assert score(array, y) == pytest.approx(expected, abs=1e-6)
        assert_array_equal(array, arrays[0])
    others = [X.tolist(), pd.DataFrame(X), pd.DataFrame(X).convert_dtypes(), sparse.csr_array(X)]
    for other in others:
        assert score(other, y) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    "names", ["cab", [0.5, -1.5, 2], [1, "1", b"1"], [(0, 1), (1, 0), (0, 0)], [True, False, "NA"]]
)
def test_labels_of_any_type(score, blobs, names):
    X, y = blobs
    labels = [names[code] for code in y]
    for container in (labels, pd.Series(labels, index=y), pd.Series(labels, dtype="category")):
        assert score(X, container) == pytest.approx(score(X, y), abs=1e-6)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.nan], [1]], [0, 1, 0], "NaN or infinity, first in row 1"),
        ([[0], [1], [np.inf]], [0, 1, 0], "first in row 2"),
        ([[0], [1]], ["a", "a"], "one class only"),
        ([[0], [1]], [0, 1, 0], "2 rows but y has 3"),
        ([[0], [1]], ["a", None], "label in row 1 is missing"),
        ([[0], [1]], [np.nan, 1], "label in row 0 is missing"),
        ([[0], [1]], pd.array(["a", None]), "label in row 1 is missing"),
        ([[0], [1]], [[0, 1], [1, 0]], "one label a row"),
        (["a text", "another"], [0, 1], "Encode the texts first"),
        (pd.Series(["a text", "another"]), [0, 1], "Encode the texts first"),
        (np.zeros((2, 3, 4)), [0, 1], r"DiscriminabilityScorer\(\).fit"),
        (sparse.eye_array(20000), [0, 1] * 10000, "sparse.*TruncatedSVD"),
    ],
)
def test_bad_input(score, X, y, message):
    with pytest.raises(ValueError, match=message):
        score(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [3, 100])
@pytest.mark.parametrize("separation", [0, 10])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_approximate_index_is_close_and_seeded(n_classes, separation, metric):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=7000)
    X = rng.normal(size=(7000, 5)) + separation * rng.normal(size=(n_classes, 5))[y]
    X = X @ rng.normal(size=(5, 24))
    options = {"metric": metric, "index": "approximate", "random_state": 0}
    found = metrics.discriminability_samples(X, y, **options)
    assert np.mean(abs(found - metrics.discriminability_samples(X, y, metric=metric)) < 0.01) > 0.95
    assert_array_equal(found, metrics.discriminability_samples(X, y, **options))
    exact = metrics.knn_score(X, y, metric=metric)
    assert metrics.knn_score(X, y, **options) == pytest.approx(exact, abs=0.01)


@given(data=data_sets())
def test_the_approximate_index_takes_degenerate_data(data):
    for score in (metrics.discriminability_score, metrics.knn_score):
        assert 0 <= score(*data, index="approximate", random_state=0) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("score", SCORES[:3] + SCORES[4:])
@pytest.mark.parametrize("n_classes", [2, 6000])
def test_no_score_holds_the_distance_matrix(score, n_classes, monkeypatch):
    monkeypatch.setattr(_silhouette, "_SUMS_AT_ONCE", 2**20)
    X = np.random.default_rng(0).normal(size=(12000, 16))
    tracemalloc.start()
    score(X, np.arange(len(X)) % n_classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2
