import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GroupKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)

import skbert
from skbert import BertLayerFeaturizer, ModelSearchCV
from skbert.datasets import load_demo
from skbert.exceptions import BaselineWarning, InputError, ModelError
from skbert.model_selection import _abstention, _encoders, _model_search
from skbert.model_selection._calibration import Calibration, Calibrator
from skbert.model_selection._evaluator import Evaluator
from tests.models import write_model
from tests.text_contract import TEXT_CHECKS

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
X, Y = (column.to_numpy()[:300] for column in load_demo(return_X_y=True))
CHEAP = ["ngrams", "frozen", "blend"]
lenient = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "small", num_hidden_layers=1)


@pytest.fixture(scope="module")
def search(small):
    return ModelSearchCV([small], time_limit=None, cv=FOLDS).fit(X, Y)


def make(model, **options):
    return ModelSearchCV([model], **{"time_limit": None, "cv": 3, "kinds": CHEAP} | options)


@lenient
@pytest.mark.parametrize("check", [c for c in TEXT_CHECKS if "containers" not in c.__name__])
def test_the_text_contract(check, small, texts, labels):
    check(make(small, kinds=["ngrams"], cv=2), texts, labels)


def test_every_row_is_a_plain_estimator_with_that_score(search, tmp_path):
    table = search.leaderboard()
    assert table.kind.value_counts().to_dict() == {"frozen": 2, "tuned": 2, "blend": 3, "ngrams": 1}
    assert (table.status == "scored").all()
    assert (table.n_scored == 300).all()
    assert table.score.is_monotonic_decreasing
    for row in table.itertuples():
        model = search.candidate(row.name)
        # A blend's own weights have seen all folds; those that scored it had not.
        slack = 0.03 if row.kind == "blend" else 0.004
        assert cross_val_score(model, X, Y, cv=FOLDS).mean() == pytest.approx(row.score, abs=slack)
        skbert.save(model.fit(X, Y), tmp_path / "model", include_encoder=True)
        assert_allclose(
            skbert.load(tmp_path / "model").predict_proba(X[:9]),
            model.predict_proba(X[:9]),
            atol=1e-4,
        )


def test_the_winner_is_the_cheapest_of_those_that_tie(search):
    table = search.leaderboard().set_index("name")
    assert table.tied_with_best[search.best_name_]
    tied = table[table.tied_with_best].assign(depth=table.layer.fillna(-1), n=table.kind == "blend")
    assert search.best_name_ == tied.sort_values(["depth", "n"], kind="stable").index[0]
    assert clone(search).set_params(tolerance=1).fit(X, Y).best_name_ == "ngrams/small"
    assert search.best_score_ == pytest.approx((search.cv_predictions_ == Y).mean())
    expected = cross_val_predict(search.candidate(search.best_name_), X, Y, cv=FOLDS)
    assert (search.cv_predictions_ == expected).mean() > 0.95  # a blend's weights differ by fold
    assert_allclose(
        search.predict_proba(X), search.candidate(search.best_name_).fit(X, Y).predict_proba(X)
    )
    error = math.sqrt(search.best_score_ * (1 - search.best_score_) / 300)
    assert table.std_error[search.best_name_] == pytest.approx(error, rel=0.4)
    for position, row in enumerate(table.itertuples()):
        assert row.on_frontier == (table.latency_ms[:position] > row.latency_ms).all()
    assert json.loads(json.dumps(search.result()))["best_name"] == search.best_name_


def test_the_confidence_holds_on_new_rows(search):
    new, truth = (column.to_numpy()[300:] for column in load_demo(return_X_y=True))
    confidence, is_right = search.predict_proba(new).max(axis=1), search.predict(new) == truth
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.06)
    level, coverage = search.threshold(0.7)
    assert 0.1 < coverage < 0.9
    assert is_right[confidence >= level].mean() == pytest.approx(0.7, abs=0.06)
    assert search.threshold(0.01).coverage == 1


@pytest.mark.parametrize(
    "cv", [FOLDS, ShuffleSplit(1, test_size=0.5, random_state=0), ShuffleSplit(3, random_state=0)]
)
@lenient
def test_no_calibration_sees_the_rows_that_it_predicts(small, monkeypatch, cv):
    """A row's weight tells which row it is, and the outputs are traced through the weights."""
    weights, fit, apply = 1 + np.arange(300) / 300, Calibrator.fit, Calibration.apply
    row_of, seen, applied = {}, {}, []

    def noting_fit(self, outputs, target):
        rows = np.rint((target.weights * weights.mean() - 1) * 300).astype(int)
        calibration = fit(self, outputs, target)
        row_of.update(zip(map(bytes, outputs[0]), rows, strict=True))
        seen[id(calibration)] = calibration, set(rows)
        return calibration

    def noting_apply(self, outputs):
        if len(outputs) == 2:  # a blend's, whose parts' outputs differ for every row
            applied.append((seen[id(self)][1], list(map(bytes, outputs[0]))))
        return apply(self, outputs)

    monkeypatch.setattr(Calibrator, "fit", noting_fit)
    monkeypatch.setattr(Calibration, "apply", noting_apply)
    monkeypatch.setattr(_model_search, "compare_with_guessing", lambda *_: ({"majority": 0}, True))
    blends = make(small, kinds=["blend"], scoring="neg_log_loss", cv=cv, label_names=None)
    blends.fit(X, Y, sample_weight=weights)
    tested = {row for _, test in cv.split(X, Y) for row in test}
    assert len(applied) >= 3
    for fitted_on, outputs in applied:
        predicted = {row_of[output] for output in outputs}
        assert predicted
        assert fitted_on == tested - predicted


def test_cv_results_has_the_leaderboard_s_rows_and_each_fold_s_score(search):
    results, table = pd.DataFrame(search.cv_results_), search.leaderboard()
    assert results.param_kind.tolist() == table.kind.tolist()
    assert_allclose(results.mean_test_score, table.score)
    assert results.rank_test_score.is_monotonic_increasing
    assert results.params[search.best_index_] == search.best_params_
    assert table.name[search.best_index_] == search.best_name_
    row = table.index[table.name == "frozen/small/1"][0]
    expected = cross_val_score(search.candidate("frozen/small/1"), X, Y, cv=FOLDS)
    assert_allclose(results.filter(regex=r"split\d_test_score").loc[row], expected, atol=0.011)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_chance_and_it_says_so(small, seed):
    with pytest.warns(BaselineWarning, match="found nothing"):
        search = make(small).fit(X, np.random.default_rng(seed).permutation(Y))
    assert search.best_score_ == pytest.approx(search.baselines_["majority"], abs=0.06)
    assert skbert.report(search).recommendation.startswith("The search found nothing")


@lenient
def test_several_labels_get_thresholds_that_raise_macro_f1(small, tmp_path):
    flags = np.column_stack([label == Y for label in np.unique(Y)[:4]] + [np.zeros(300)]).astype(
        int
    )
    with (
        pytest.warns(skbert.exceptions.DataWarning, match="fewer positives"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Label not")
        plain, search = (
            make(small, calibrate=on, kinds=["frozen"]).fit(X, flags) for on in (False, True)
        )
    assert search.best_score_ > plain.best_score_ + 0.05
    found = f1_score(flags, search.cv_predictions_, average="macro", zero_division=0)
    assert search.best_score_ == pytest.approx(found, abs=0.02)
    assert len(set(search.best_estimator_.thresholds)) == 5
    assert not search.predict(X)[:, -1].any()
    skbert.save(search, tmp_path / "model")
    assert_array_equal(skbert.load(tmp_path / "model").predict(X), search.predict(X))


@lenient
def test_numbers_of_pairs_with_groups_and_weights(small):
    pairs = [
        (a[:30], b[:30]) for a, b in zip(X, np.where(np.arange(300) % 2, X, X[::-1]), strict=True)
    ]
    y, groups = 1e3 + np.arange(300) % 2 + np.sin(np.arange(300)) / 9, np.arange(300) // 10
    weights, folds = 1 + np.arange(300) % 3, GroupKFold(3)
    search = make(small, kinds="all", task="regression", pairs=True, cv=folds)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skbert.exceptions.DataWarning)
        search.fit(pairs, y, groups=groups, sample_weight=weights)
    assert search.best_score_ > 0.6
    assert not hasattr(search, "predict_proba")
    table = search.leaderboard().set_index("name")
    for name in ("ngrams/small", "frozen/small/1", "tuned/small/1"):
        scores = []
        for train, test in folds.split(pairs, y, groups):
            model, key = (
                search.candidate(name),
                "sample_weight" if "tuned" in name else "probe__sample_weight",
            )
            model.fit([pairs[k] for k in train], y[train], **{key: weights[train] / 2})
            scores.append(
                model.score([pairs[k] for k in test], y[test], sample_weight=weights[test])
            )
        assert table.score[name] == pytest.approx(np.mean(scores), abs=2e-3)


def test_any_scorer_and_class_weights(small):
    def of_first_class(model, rows, y):
        return (
            model.predict_proba(rows)[y == model.classes_[0], 0].mean()
            - model.predict_proba(rows)[:, 0].mean()
        )

    search = make(
        small, scoring=of_first_class, class_weight="balanced", cv=FOLDS, kinds=["ngrams"]
    ).fit(X, Y)
    assert search.best_estimator_.estimator_["probe"].class_weight == "balanced"
    expected = cross_val_score(
        search.candidate(search.best_name_), X, Y, cv=FOLDS, scoring=of_first_class
    )
    assert search.best_score_ == pytest.approx(expected.mean(), abs=0.02)


@lenient
def test_a_failure_is_a_row_with_its_reason(small, tmp_path, monkeypatch):
    def diverges(estimator, *rows):
        raise ValueError("The loss turned NaN.")

    monkeypatch.setattr(_abstention, "fit_with_weights", diverges)
    featurizer = BertLayerFeaturizer(small, pooling="max")
    search = ModelSearchCV([small, featurizer], time_limit=None, cv=2, cache=None)
    with pytest.warns(FitFailedWarning, match="tuned/small/0 and 3 more failed.*turned NaN"):
        status = search.fit(X[:100], Y[:100]).leaderboard().set_index("name").status
    assert status["tuned/small/1"] == "failed: The loss turned NaN."
    assert status["frozen/small#2/1"] == "scored"
    assert search.candidate("frozen/small#2/1").estimator["features"].pooling == "max"
    with pytest.raises(ValueError, match="is not on the leaderboard"):
        search.candidate("ngrams/gone")


@lenient
def test_it_resumes_and_repeats_no_finished_fold(small, tmp_path, monkeypatch):
    fits, run, stop_at = [], Evaluator._fit, [None]

    def counting(self, fitter, *arguments):
        if self.computes_scores:  # it only scores outputs that are known
            return run(self, fitter, *arguments)
        if len(fits) == stop_at[0]:
            raise KeyboardInterrupt
        fits.append(type(fitter).__name__)
        return run(self, fitter, *arguments)

    monkeypatch.setattr(Evaluator, "_fit", counting)
    search = make(small, kinds="all", cv=2, cache=tmp_path / "whole")
    expected, everything = search.fit(X[:100], Y[:100]).leaderboard(), list(fits)
    fits.clear()
    search.set_params(cache=tmp_path / "killed")
    for stop_at[0] in (1, 3, 5):
        with pytest.raises(KeyboardInterrupt):
            clone(search).fit(X[:100], Y[:100])
        skbert.clear_cache()
    stop_at[0] = None
    found = clone(search).fit(X[:100], Y[:100]).leaderboard()
    assert fits == everything
    assert found[["name", "score"]].equals(expected[["name", "score"]])


@pytest.mark.slow
def test_workers_give_the_same_scores(search):
    found = clone(search).set_params(n_jobs=2, cache=None).fit(X, Y).leaderboard()
    both = found.merge(search.leaderboard(), on="name")
    assert len(both) >= 5
    assert_allclose(both.score_x, both.score_y, atol=0.011)


def test_if_nothing_is_fast_enough_the_error_gives_the_fastest(small):
    with pytest.raises(InputError, match=r"The fastest, \S+, takes [\d.]+ ms") as error:
        make(small, max_latency_ms=1e-4).fit(X, Y)
    assert error.value.option == "max_latency_ms"


def test_offline_auto_uses_what_is_there(small, monkeypatch, tmp_path):
    monkeypatch.setattr(_encoders, "ENGLISH", (str(tmp_path / "gone"),))
    monkeypatch.setattr(_encoders, "ENGLISH_SPARES", ("nobody/nothing", small))
    with pytest.warns(FitFailedWarning, match="ngrams/gone failed.*There is no folder"):
        search = ModelSearchCV(kinds=["ngrams"], cv=2).fit(X, Y)
    with pytest.raises(ValueError, match="is failed: There is no folder"):
        search.candidate("ngrams/gone")
    monkeypatch.setattr(_encoders, "ENGLISH_SPARES", ())
    monkeypatch.setattr(_encoders, "_is_here", lambda name, files: name.endswith("gone"))
    with pytest.raises(ModelError, match="There is no folder"):
        ModelSearchCV(kinds=["ngrams"], cv=2).fit(X, Y)
    assert search.leaderboard().name.tolist() == ["ngrams/small", "ngrams/gone"]


@pytest.mark.parametrize(
    "option",
    [
        {"kinds": ["trees"]}, {"kinds": []}, {"time_limit": 0}, {"max_latency_ms": "5"},
        {"tolerance": -1}, {"models": [3]}, {"scoring": ["f1"]}, {"class_weight": "even"},
        {"task": "ranking"}, {"scoring": "roc_auc"},
    ],
)  # fmt: skip
def test_a_bad_option_is_named_before_any_work(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        ModelSearchCV(["nowhere/"]).set_params(**option).fit(X, Y)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_shuffled_labels_are_nothing_in_macro_f1_too(small, is_multilabel):
    rng = np.random.default_rng(0)
    y = (rng.random((300, 4)) < 0.25).astype(int) if is_multilabel else rng.permutation(Y)
    with pytest.warns(BaselineWarning, match="found nothing"):
        search = make(small, scoring="f1_macro").fit(X, y)
    assert search.baselines_["majority"] + 0.08 < search.best_score_
    assert search.best_score_ == pytest.approx(search.baselines_["shuffled"], abs=0.05)


def test_a_class_without_weight_shifts_no_label(small):
    is_kept = np.unique(Y)[0] != Y
    search = make(small).fit(X, Y, sample_weight=is_kept * 1.0)
    model = search.candidate("ngrams/small").fit(X, Y, sample_weight=is_kept * 1.0)
    assert (search.leaderboard().status == "scored").all()
    assert model.score(X[is_kept], Y[is_kept]) > 0.95
    assert search.predict_proba(X).shape == (300, 6)


def test_class_weights_may_name_a_class_that_a_fold_lacks(small):
    with pytest.warns(skbert.exceptions.DataWarning, match="'rare' has 1"):
        search = make(small, kinds="all", cv=2, class_weight={"rare": 3}).fit(X, ["rare", *Y[1:]])
    assert (search.leaderboard().status == "scored").all()


def test_a_resumed_search_adds_the_missing_folds_and_its_winner_uses_no_disk(small, tmp_path):
    folds = list(FOLDS.split(X, Y))
    for n_folds in (1, 3):
        search = make(small, kinds=["frozen"], cv=folds[:n_folds], cache=tmp_path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BaselineWarning)
            assert (search.fit(X, Y).leaderboard().n_scored == 100 * n_folds).all()
    before = skbert.cache_info(tmp_path).entries
    search.predict(["A text that it has not seen."])
    assert skbert.cache_info(tmp_path).entries == before


@lenient
@pytest.mark.parametrize("kinds", [["tuned"], ["ngrams", "frozen"]])
def test_under_a_limit_every_encoder_gets_every_kind(small, kinds):
    models = [small, BertLayerFeaturizer(small, prefix="q ")]
    table = (
        ModelSearchCV(models, kinds=kinds, cv=2, time_limit=1e6).fit(X[:100], Y[:100]).leaderboard()
    )
    scored = {tuple(name.split("/")[:2]) for name in table.name[table.n_scored > 0]}
    expected = {(kind, name) for kind in kinds for name in ("small", "small#2")}
    assert scored == expected - {("ngrams", "small#2")}  # one vocabulary has one set of n-grams
