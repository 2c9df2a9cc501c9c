"""What a search says of failures and of guessing, and that its winner is on the frontier."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import FitFailedWarning

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, ModelSearchCV
from skbert.exceptions import BaselineWarning, ModelError

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
WORDS = np.array(["train", "door"])


def keyword_rows(n_rows):
    y = np.arange(n_rows) % 2
    return [f"{word} {'a ' * k}" for k, word in enumerate(WORDS[y])], y


@pytest.fixture
def without_weights(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "broken")
    (folder / "model.safetensors").write_bytes(b"cut short")
    return folder


@pytest.mark.parametrize("time_limit", [None, 600])
@pytest.mark.parametrize("fault", ["weights", "memory"])
def test_a_failure_is_reported_with_its_cause(
    fault, time_limit, bert, without_weights, monkeypatch
):
    def runs_out(*rows):
        raise MemoryError

    if fault == "memory":
        monkeypatch.setattr(BertFineTuneClassifier, "fit", runs_out)
    model, cause = (bert, "Out of memory") if fault == "memory" else (without_weights, "broken")
    search = ModelSearchCV([model], time_limit=time_limit, cv=2, cache=None)
    X, y = keyword_rows(40)
    y[:6] = 1 - y[:6]  # after a perfect score, nothing more would be tried
    with pytest.warns(FitFailedWarning, match=f"failed.*The cause: .*{cause}"):
        search.fit(X, y)
    words = skbert.report(search).recommendation
    assert cause in words.partition("The cause:")[2]
    assert "It has the top score" not in words
    assert "no time" not in words
    assert "out of time" not in set(search.leaderboard().status)
    with pytest.raises(MemoryError if fault == "memory" else OSError):
        search.set_params(error_score="raise").fit(X, y)


def test_a_failed_row_has_the_error_score_and_cannot_win(without_weights):
    search = ModelSearchCV([without_weights], kinds=["ngrams", "frozen"], cv=2, error_score=2)
    with pytest.warns(FitFailedWarning):
        table = search.fit(*keyword_rows(40)).leaderboard()
    assert set(table.score[table.kind == "frozen"]) == {2}
    scores = pd.DataFrame(search.cv_results_).filter(regex=r"(mean|split\d)_test_")
    assert (scores[table.kind == "frozen"] == 2).all(axis=None)
    assert search.best_name_ == "ngrams/broken"


def test_a_named_model_that_does_not_exist_is_reported_before_any_work(
    bert, tmp_path, work, capsys
):
    with pytest.raises((ModelError, FileNotFoundError), match="There is no folder"):
        ModelSearchCV([bert, tmp_path / "typo"], verbose=True).fit(*keyword_rows(40))
    assert (work, capsys.readouterr().err) == ([], "")


@pytest.mark.slow
def test_a_featurizer_keeps_its_own_device_and_cache(bert, tmp_path):
    models = [BertLayerFeaturizer(bert, device="cpu", cache=tmp_path), bert]
    search = ModelSearchCV(models, kinds=["frozen", "tuned"], cv=2, cache=None, time_limit=None)
    names = search.fit(*keyword_rows(20)).leaderboard().query("layer == 0").name.sort_values()
    found = [search.candidate(name).estimator.get_params() for name in names]
    settings = [
        (p.get("features__device", p.get("device")), p.get("features__cache")) for p in found
    ]
    assert settings == [("auto", None), ("cpu", tmp_path), ("auto", None), ("cpu", None)]


@pytest.mark.parametrize("seed", range(5))
def test_18_right_of_20_is_better_than_guessing(bert, seed):
    X, y = keyword_rows(20)
    y[:2] = 1 - y[:2]
    search = ModelSearchCV([bert], kinds=["ngrams"], random_state=seed).fit(X, y)
    assert search.best_score_ == pytest.approx(0.9)
    assert skbert.report(search).recommendation.startswith("Use ngrams")


def test_a_few_rows_that_are_all_right_prove_nothing(bert):
    with pytest.warns(BaselineWarning, match="found nothing"):
        search = ModelSearchCV([bert], kinds=["ngrams"], cv=3).fit(*keyword_rows(6))
    assert search.best_score_ == 1


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 400), st.sampled_from([None, 600]))
def test_no_row_is_both_better_and_faster_than_the_winner(bert, start, time_limit):
    X, y = (column[start : start + 150] for column in skbert.datasets.load_demo(return_X_y=True))
    kinds = ["ngrams", "frozen", "blend"]
    search = ModelSearchCV([bert], kinds=kinds, cv=2, time_limit=time_limit).fit(X, y)
    table = search.leaderboard().set_index("name")
    winner = table.loc[search.best_name_]
    assert winner.on_frontier
    assert table.query("score > @winner.score + 1e-9 and latency_ms <= @winner.latency_ms").empty


def test_a_saved_search_holds_no_cache_folder(bert, tmp_path):
    search = ModelSearchCV([bert], kinds=["ngrams"], cv=2, cache=str(tmp_path / "private"))
    skbert.save(search.fit(*keyword_rows(40)), tmp_path / "search")
    assert skbert.load(tmp_path / "search").cache is None
    assert skbert.load(tmp_path / "search", cache="auto").cache == "auto"
    with pytest.raises(ValueError, match="result of a model search"):
        skbert.LayerSearchCV().restore(search.result(), *keyword_rows(40))
