import json
import pickle
import tempfile
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer, BertSpanFeaturizer, LayerSearchCV
from skbert.cache import _spill
from skbert.encoder import _encoder
from skbert.exceptions import BaselineWarning, DataWarning, InputError
from skbert.model_selection import _words, make_scoring
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._span_folds import make_span_folds
from skbert.plot import LayerScoreDisplay
from skbert.utils.target import Target
from tests.corpus import tagged_words
from tests.models import N_BLOCKS, WIDTH, write_model

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
X, Y = tagged_words()
TEXT_IDS = X.text.factorize()[0]
WORDS = np.array([text[start:end] for text, start, end in X.itertuples(index=False)])
FOLDS = list(ms.GroupKFold(3).split(X, groups=TEXT_IDS))
TARGET = Target.read(Y, len(Y), "classification")


def ridge_search(featurizer, **options):
    return LayerSearchCV(featurizer, **{"probe": "ridge", "alphas": [1], "cv": FOLDS} | options)


@pytest.fixture(scope="module")
def search(bert):
    return ridge_search(BertSpanFeaturizer(bert), control=True, baselines=False).fit(X, Y)


def folds_of(cv, groups=None):
    return make_span_folds(cv, X, TARGET, groups, 0, TEXT_IDS)


class TestFolds:
    @pytest.mark.parametrize(
        "cv",
        [
            3,
            None,
            ms.KFold(4, shuffle=True, random_state=0),
            ms.StratifiedKFold(3),
            ms.ShuffleSplit(2, test_size=0.3, random_state=0),
            ms.GroupKFold(3),
            ms.PredefinedSplit(TEXT_IDS % 3),
        ],
        ids=lambda cv: type(cv).__name__,
    )
    def test_no_text_is_on_both_sides_and_no_row_is_lost(self, cv):
        for train, test in folds_of(cv):
            assert not set(X.text[train]) & set(X.text[test])
            assert sorted([*train, *test]) == list(range(len(X)))

    def test_the_search_groups_without_being_told(self, bert):
        def shared_texts(probe, features, y):
            return float(len(set(y) & set(probe.classes_)))

        options = {"cv": 3, "layers": [0], "scoring": shared_texts, "baselines": False}
        with pytest.warns(DataWarning, match="lacks a class"):
            found = ridge_search(BertSpanFeaturizer(bert), **options).fit(X, TEXT_IDS)
        assert found.best_score_ == 0

    def test_groups_are_kept_too_where_a_text_is_in_two(self):
        groups = TEXT_IDS // 10
        groups[0] = 3
        with pytest.warns(DataWarning, match="share their text with a test row") as caught:
            folds = folds_of(ms.LeaveOneGroupOut(), groups)
        assert caught[0].message.rows == np.flatnonzero(TEXT_IDS == 0).tolist()
        for train, test in folds:
            assert not set(X.text[train]) & set(X.text[test])
            assert not set(groups[train]) & set(groups[test])

    def test_splits_of_single_words_and_too_few_texts_are_refused(self):
        with pytest.raises(InputError, match="Split whole texts"):
            folds_of(list(ms.KFold(3, shuffle=True, random_state=0).split(X)))
        with pytest.raises(InputError, match=r"only 40 text.*cv=41"):
            folds_of(41)


def test_scores_control_and_selectivity_are_those_of_plain_cross_validation(bert, search):
    states = BertSpanFeaturizer(bert, layer="all").fit_transform(X)
    evaluator = Evaluator(TARGET, FOLDS, make_scoring(None, True, TARGET))
    control = _words.control_evaluator(evaluator, pd.factorize(WORDS)[0], 0).target.y
    real, fake = (
        np.array(
            [ms.cross_val_score(RidgeClassifier(), s, y, cv=FOLDS) for s in states.swapaxes(0, 1)]
        )
        for y in (Y, control)
    )
    expected = [
        real.mean(1),
        fake.mean(1),
        (real - fake).mean(1),
        (real - fake).std(1, ddof=1) / 3**0.5,
    ]
    found = search.summary()[["accuracy", "control", "selectivity", "selectivity_se"]]
    np.testing.assert_allclose(found.T, expected, atol=1e-9)
    plain = RidgeClassifier().fit(states[:, search.best_layer_], Y)
    assert (search.predict(X) == plain.predict(states[:, search.best_layer_])).all()


def test_the_control_gives_each_word_one_label_as_common_as_the_real_ones():
    rng = np.random.default_rng(0)
    types, y = rng.integers(4000, size=20_000), rng.choice(3, 20_000, p=[0.7, 0.2, 0.1])
    target = Target.read(y, len(y), "classification")
    evaluator = Evaluator(target, [], make_scoring(None, True, target))
    first, again, other = (
        _words.control_evaluator(evaluator, types, k).target.y for k in (0, 0, 1)
    )
    assert (pd.Series(first).groupby(types).nunique() == 1).all()
    np.testing.assert_allclose(np.bincount(first) / len(y), [0.7, 0.2, 0.1], atol=0.03)
    assert (first == again).all()
    assert (first != other).any()


def commonest(words, labels, weights, word):
    overall, own = Counter(), Counter()
    for other, label, weight in zip(words, labels, weights, strict=True):
        overall[label] += weight
        own[label] += weight * (other == word)
    return max(sorted(overall), key=lambda label: (own[label], overall[label]))


@given(
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from("abc"), st.integers(1, 3)), min_size=1)
)
def test_the_lookup_gives_each_words_commonest_label(rows):
    words, labels, weights = map(np.array, zip(*rows, strict=True))
    model = _words.PerWordClassifier().fit(words, labels, weights)
    expected = [commonest(words, labels, weights, word) for word in range(7)]
    assert model.predict(np.arange(7)).tolist() == expected
    np.testing.assert_allclose(model.predict_proba(np.arange(7)).sum(axis=1), 1)


def test_the_baselines_learn_from_the_training_fold_alone(bert):
    found = ridge_search(BertSpanFeaturizer(bert), layers=[0]).fit(X, Y).baselines_
    expected = {"majority": [], "per_word": []}
    for train, test in FOLDS:
        guesses = [commonest(WORDS[train], Y[train], train * 0 + 1, word) for word in WORDS[test]]
        expected["per_word"].append(np.mean(Y[test] == guesses))
        expected["majority"].append(np.mean(Y[test] == Y[train].mode()[0]))
    assert found == pytest.approx({name: np.mean(scores) for name, scores in expected.items()})


def test_labels_that_a_word_list_gives_are_reported(bert):
    y = np.isin(WORDS, [word for word, _ in Counter(WORDS).most_common(12)])
    with pytest.warns(BaselineWarning, match="no use of the context"):
        found = ridge_search(BertSpanFeaturizer(bert)).fit(X, y)
    assert "does not clearly beat a list of words" in skbert.report(found).recommendation


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (np.char.str_len(WORDS) + 0.5, {"task": "regression"}),
        (np.column_stack([Y == "LONG", X.start > 20]).astype(int), {"scoring": "f1_macro"}),
        (Y, {"probe": "logistic", "alphas": None, "Cs": [0.1], "scoring": "neg_log_loss"}),
        (Y, {"calibrate": True, "class_weight": "balanced", "n_jobs": 2}),
    ],
    ids=["numbers", "multilabel", "probabilities", "calibrated"],
)
def test_other_targets_and_options(bert, y, options):
    found = ridge_search(BertSpanFeaturizer(bert), layers=[0, 2], control=True, **options)
    table = found.fit(X, y, sample_weight=1 + TEXT_IDS % 2).summary()
    np.testing.assert_allclose(table.selectivity, table.score - table.control)
    assert found.baselines_.pop("per_word") > max(found.baselines_.values())
    assert found.predict(X[:3]).shape == np.shape(y[:3])


def test_a_featurizer_inside_other_steps(bert):
    columns = make_column_transformer((BertSpanFeaturizer(bert), ["text", "start", "end"]))
    steps, wider = make_pipeline(columns, PCA(8, random_state=0)), X.assign(author="a")
    found = ridge_search(steps, layers=[N_BLOCKS], control=True, cv=ms.GroupKFold(3)).fit(wider, Y)
    expected = ms.cross_val_score(make_pipeline(steps, RidgeClassifier()), wider, Y, cv=FOLDS)
    assert found.best_score_ == pytest.approx(expected.mean())
    assert set(found.baselines_) == {"majority", "per_word"}


def test_without_a_cache_the_search_control_and_refit_take_one_pass(
    bert, work, search, monkeypatch
):
    monkeypatch.setattr(_spill, "_MAX_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(_encoder, "batch_tokens", lambda device: 100)
    monkeypatch.setattr(_encoder, "_BATCH_BYTES", 1)
    featurizer = BertSpanFeaturizer(bert, cache=None)
    found = ridge_search(featurizer, control=True, calibrate=True, baselines=False).fit(X, Y)
    assert work == [N_BLOCKS] * 40
    pd.testing.assert_frame_equal(found.summary(), search.summary())


@pytest.mark.slow
def test_memory_holds_one_layer_and_not_all(tmp_path, monkeypatch):
    monkeypatch.setattr(_spill, "_MAX_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(_encoder, "batch_tokens", lambda device: 100)
    monkeypatch.setattr(_encoder, "_BATCH_BYTES", 1)
    featurizer = BertSpanFeaturizer(write_model(tmp_path, num_hidden_layers=23), cache=None)
    featurizer.fit_transform(X[:1])
    rows, y = pd.concat([X] * 12), np.tile(Y, 12)
    found = ridge_search(featurizer, cv=ms.GroupKFold(2), baselines=False)
    tracemalloc.start()
    try:
        found.fit(rows, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.5 * len(rows) * 24 * WIDTH * 4


def test_a_temporary_folder_that_cannot_be_written_is_named(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(_spill, "_MAX_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(OSError, match=r"gone.*TMPDIR"):
        ridge_search(BertSpanFeaturizer(bert, cache=None)).fit(X, Y)


def test_what_cannot_be_done_is_refused_before_encoding(bert, work):
    with pytest.raises(ValueError, match="rows must be words"):
        LayerSearchCV(BertLayerFeaturizer(bert), control=True).fit(X.text, Y)
    with pytest.raises(ValueError, match="bare BertLayerFeaturizer"):
        LayerSearchCV(BertSpanFeaturizer(bert), probe="fine-tune").fit(X, Y)
    one_word = [(f"bank {k}", 0, 4) for k in range(12)]
    with pytest.raises(InputError, match=r"1 word.*leave out control=True"):
        ridge_search(BertSpanFeaturizer(bert), control=True, cv=2).fit(one_word, [0, 1] * 6)
    assert work == []


def test_it_is_saved_pickled_and_restored(bert, search, tmp_path, work):
    plain = json.loads(json.dumps(search.result()))
    again = skbert.LayerSearchCV(**search.get_params(deep=False)).restore(plain, X, Y)
    assert work == [search.best_layer_] * 40
    skbert.save(search, tmp_path / "model", include_encoder=True)
    assert b"skbert." not in pickle.dumps(search)
    for other in (again, skbert.load(tmp_path / "model"), pickle.loads(pickle.dumps(search))):
        pd.testing.assert_frame_equal(other.summary(), search.summary())
        assert (other.predict(X) == search.predict(X)).all()


def test_the_plot_and_the_report_show_selectivity(search):
    from matplotlib.figure import Figure

    table = search.summary()
    display = LayerScoreDisplay.from_search(search, ax=Figure().subplots())
    lines = {line.get_gid(): line.get_ydata() for line in display.ax_.lines}
    np.testing.assert_allclose(lines["control task"], table.control)
    np.testing.assert_allclose(lines["selectivity"], table.selectivity)
    other = LayerScoreDisplay.from_search(
        search, metric="balanced_accuracy", ax=Figure().subplots()
    )
    assert other.control is None
    report = skbert.report(search)
    assert (
        f"its selectivity is {table.selectivity[search.best_layer_]:.3f}" in report.recommendation
    )
    assert f"{table.control[0]:.3f}        {table.selectivity[0]:.3f}" in str(report)


def test_a_scorer_named_selectivity_is_not_taken_for_the_control(bert):
    found = ridge_search(BertSpanFeaturizer(bert), scoring={"selectivity": "recall_macro"})
    assert "control" not in str(skbert.report(found.fit(X, Y)))
    with pytest.raises(ValueError, match="Rename that scorer"):
        found.set_params(control=True).fit(X, Y)
