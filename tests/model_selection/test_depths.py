import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.model_selection import _depths
from skbert.plot import LayerCostDisplay, LayerScoreDisplay

FOLDS = StratifiedKFold(2, shuffle=True, random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.fixture
def rows(demo):
    return demo.text[:96].tolist(), demo.label[:96].to_numpy()


@pytest.fixture
def runs(monkeypatch):
    """List the depths of each training run."""
    found, run = [], _depths.outputs_by_depth
    skbert.clear_cache()
    monkeypatch.setattr(
        _depths, "outputs_by_depth", lambda m, d, *a: found.append(d) or run(m, d, *a)
    )
    return found


def make(bert, cache="auto", **options):
    featurizer = BertLayerFeaturizer(bert, cache=cache, prefix="x ")
    return LayerSearchCV(featurizer, probe="fine-tune", cv=FOLDS, **{"verbose": False} | options)


def test_own_figures_are_those_of_the_plain_estimator_and_the_choice_is_one(bert, rows, runs):
    search = make(bert, scoring="neg_log_loss").fit(*rows)
    table = search.summary()
    assert runs[:2] == [[1, 2, 3, 4]] * 2
    assert table.layer[table.run == "own"].tolist() == sorted({depth for (depth,) in runs[2:]})
    assert table.run[table.score.idxmax()] == table.run[search.best_layer_] == "own"
    assert_array_equal(search.cv_results_["run"], table.run)
    for row in table[table.run == "own"].itertuples():
        plain = BertFineTuneClassifier(bert, layer=row.layer, prefix="x ")
        assert row.score == pytest.approx(
            cross_val_score(plain, *rows, cv=FOLDS, scoring="neg_log_loss").mean(), abs=1e-5
        )
    plain.set_params(layer=search.best_layer_).fit(*rows)
    assert_allclose(
        search.best_estimator_["probe"].estimator_.predict_proba(rows[0]),
        plain.predict_proba(rows[0]),
        atol=1e-6,
    )
    assert_allclose(LayerScoreDisplay.from_search(search).line_.get_ydata(), table.score)
    assert LayerCostDisplay.from_search(search).chosen_layer == search.best_layer_
    result = json.loads(json.dumps(search.result()))
    assert make(bert, scoring="neg_log_loss").restore(result, *rows).summary().equals(table)
    assert "fine-tuned" in skbert.report(search, *rows)._page


@pytest.mark.parametrize(
    ("own", "tolerance", "finished", "chosen"),
    [
        ({0: 0.5, 2: 0.92, 3: 0.91}, 0.0, [0, 2, 3], 2),  # the shared run understated layer 2
        ({0: 0.5, 1: 0.88, 3: 0.91}, 0.04, [0, 1, 3], 1),
        ({0: 0.5, 2: 0.80, 3: 0.80, 4: 0.90}, 0.0, [0, 2, 3, 4], 4),  # both fell behind layer 4
    ],
)
def test_which_depths_are_finished(bert, monkeypatch, own, tolerance, finished, chosen):
    shared, asked = {1: 0.86, 2: 0.89, 3: 0.90, 4: 0.89}, []
    X, y = [f"text {k}" for k in range(200)], np.arange(200) % 2

    def planted(estimator, depths, X_train, y_train, weights, X_test):
        asked.extend(depths if len(depths) == 1 else [])
        truth = np.array([int(text.split()[1]) % 2 for text in X_test])
        accuracies = [(own if len(depths) == 1 else shared)[depth] for depth in depths]
        return np.array(
            [np.eye(2)[truth ^ (np.arange(100) >= round(100 * a))] for a in accuracies]
        ), [0, 1]

    monkeypatch.setattr(_depths, "outputs_by_depth", planted)
    search = make(bert, None, tolerance=tolerance, refit=False, baselines=False).fit(X, y)
    assert (sorted(set(asked)), search.best_layer_) == (finished, chosen)
    assert_allclose(search.summary().score, [(shared | own)[layer] for layer in range(5)])


def test_it_resumes_from_a_folder_and_repeats_no_run(bert, rows, runs, tmp_path, monkeypatch):
    expected = make(bert, None, refit=False).fit(*rows).summary()
    everything, run = list(runs), _depths.outputs_by_depth
    runs.clear()

    def dies(*arguments):
        if len(runs) == 3:
            raise KeyboardInterrupt
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_depths, "outputs_by_depth", dies)
        make(bert, tmp_path).fit(*rows)
    skbert.clear_cache()
    assert make(bert, tmp_path, refit=False).fit(*rows).summary().equals(expected)
    assert runs == everything
    make(bert, tmp_path, refit=False, layers=[0]).fit(rows[0], rows[1][::-1])
    assert len(runs) == len(everything) + 2, "other labels are other work"


def test_it_says_the_cost_before_the_first_run(bert, rows, capsys, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(_depths, "outputs_by_depth", stop)
    with pytest.raises(KeyboardInterrupt):
        make(bert, None, verbose=True).fit(*rows)
    assert "Fine-tuning 5 depth(s) on 2 fold(s) will take about" in capsys.readouterr().err


def test_numbers_and_several_labels(bert, rows):
    X, y = rows
    lengths = np.array([1000.0 + len(text) for text in X])
    for target, task, kind in [
        (lengths, "regression", skbert.BertFineTuneRegressor),
        (
            np.column_stack([y == y[0], lengths > 1060]).astype(int),
            "classification",
            BertFineTuneClassifier,
        ),
    ]:
        folds = list(FOLDS.split(X, y))
        search = make(bert, task=task, layers=[1, 2, 3]).set_params(cv=folds).fit(X, target)
        plain = kind(bert, layer=search.best_layer_, prefix="x ")
        assert search.best_score_ == pytest.approx(
            cross_val_score(plain, X, target, cv=folds).mean()
        )


def test_it_needs_a_bare_featurizer(rows):
    with pytest.raises(ValueError, match="bare BertLayerFeaturizer"):
        LayerSearchCV("precomputed", probe="fine-tune").fit(*rows)
