"""With ``time``, every fold tests on later rows than it trains on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

import skbert
from skbert.exceptions import DataWarning, InputError
from skbert.model_selection._time_folds import TimeFolds


@given(st.lists(st.integers(0, 30), min_size=2, max_size=80), st.integers(2, 10))
def test_each_fold_tests_on_later_times_and_the_latest_rows_come_first(times, n_folds):
    assume(len(set(times)) > 1)
    times = np.array(times)
    folds = list(TimeFolds.read(times, n_folds, len(times)).split(None, None, None))
    assert 1 <= len(folds) <= n_folds
    untested = set(range(len(times)))
    for train, test in folds:
        assert times[train].max() < times[test].min()
        assert {*train, *test} == untested
        untested -= set(test)


def test_the_folds_test_the_later_half_and_keep_groups_on_one_side():
    folds, groups = TimeFolds.read(np.arange(100), 5, 100), np.arange(100) // 4
    assert [len(train) for train, _ in folds.split(None, None, None)] == [90, 80, 70, 60, 50]
    assert [len(train) for train, _ in folds.split(None, None, groups)] == [88, 80, 68, 60, 48]
    with pytest.raises(InputError, match="shares its group"):
        list(folds.split(None, None, np.arange(100) % 2))


@pytest.fixture
def drifting():
    """A week's code word tells its label, and so says nothing about a later week."""
    rng = np.random.default_rng(0)
    words = [
        "train",
        "coffee",
        "door",
        "the",
        "my",
        "this",
        "your",
        "a",
        "is",
        "was",
        "not",
        "we",
        "you",
        "it",
        "to",
        "in",
        "of",
        "and",
        "for",
        "on",
    ]
    week = rng.permutation(np.arange(200) // 10)
    texts = [f"{words[w]} {'x' * (k % 50)} {k}" for k, w in enumerate(week)]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * week, "D")
    return texts, week % 2, pd.Series(dates.strftime("%d/%m/%Y"))


@pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")
def test_both_searches_score_and_calibrate_on_those_folds(bert, drifting):
    X, y, dates = drifting
    folds = list(TimeFolds.read(dates, 5, 200).split(None, None, None))
    search = skbert.ModelSearchCV([bert], kinds="ngrams", time_limit=None)
    assert search.fit(X, y).best_score_ > 0.9
    assert not search.result()["by_time"]
    assert search.fit(X, y, time=dates).best_score_ < 0.7
    slow = cross_val_score(search.candidate(search.best_name_), X, y, cv=folds)
    assert search.best_score_ == pytest.approx(slow.mean())
    later = np.sort(np.concatenate([test for _, test in folds]))
    assert_array_equal(search.result()["held_out"]["rows"], later)
    assert search.predict_proba(X).max(axis=1).mean() < 0.8
    assert search.threshold(0.95).coverage < 0.2
    assert "5 folds in time order" in str(skbert.report(search))

    layers = skbert.LayerSearchCV(skbert.BertLayerFeaturizer(bert), layers=[0], cv=5)
    by_time = layers.fit(X, y, time=dates).best_score_
    assert by_time == layers.set_params(cv=folds).fit(X, y).best_score_


@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_rows_without_a_time_are_in_no_fold_and_bad_times_are_refused(bert, drifting):
    X, y, dates = drifting
    search = skbert.ModelSearchCV([bert], kinds="ngrams", cv=2)
    with pytest.warns(DataWarning, match=r"1 row\(s\) have no time \(the first is row 7\)"):
        folds = TimeFolds.read(dates.mask(dates.index == 7), 2, 200).split(None, None, None)
    assert all(7 not in rows for fold in folds for rows in fold)
    for time, problem in [
        ("date", "a date or a number for each of the 200 rows"),
        (["2024-01-01"] * 200, "fewer than two distinct times"),
        (["01/02/2024", "02/03/2024"] * 100, "day or the month first.*pandas.to_datetime"),
    ]:
        with pytest.raises(ValueError, match=problem):
            search.fit(X, y, time=time)
    with pytest.raises(ValueError, match="cv must be a number"):
        search.set_params(cv=KFold()).fit(X, y, time=dates)
