"""A model search on a whole table: several texts, and other columns."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold

import skbert
from skbert.exceptions import DataWarning, InputError
from skbert.model_selection.kinds import KINDS, Columns
from tests.export.helpers import load
from tests.tickets import TEXT, inputs, tasks, tickets

pytestmark = [
    pytest.mark.filterwarnings("ignore::skbert.exceptions.NeverPredictedWarning"),
    pytest.mark.filterwarnings("ignore:Column 'urgent' alone gives"),
]
TABLE, NEW = tickets(), tickets(120, seed=1)
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def search_for(bert):
    usual = {"text": TEXT, "kinds": "ngrams", "cv": 3, "time_limit": None, "error_score": "raise"}
    return lambda **options: skbert.ModelSearchCV([bert], **usual | options)


@pytest.fixture(scope="module")
def search(search_for):
    return search_for().fit(inputs(TABLE), TABLE.team)


def test_the_columns_are_used_and_each_is_described(search):
    board = search.leaderboard()
    assert search.score(NEW, NEW.team) > 0.9
    assert board[~board.uses_columns].score.max() < 0.7
    assert set(board.kind) == {"ngrams"}
    summary = search.column_summary().set_index("column")
    assert summary.type.tolist() == ["text", "category", "number", "boolean"]
    assert summary.n_missing.tolist()[1:] == inputs(TABLE).isna().sum().tolist()[2:]
    assert (summary.importance[:3] > 3 * summary.std_error[:3]).all()
    assert abs(summary.importance["urgent"]) < 0.02


@pytest.mark.parametrize("task", tasks(TABLE))
def test_each_task_goes_through_saving_and_export(task, search_for, tmp_path):
    options, y = tasks(TABLE)[task]
    search = search_for(**options).fit(inputs(TABLE), y)
    assert search.score(NEW, tasks(NEW)[task][1]) > 0.85
    new = NEW.iloc[:, ::-1].assign(reporter=["new", None, *NEW.reporter[2:]])
    new.loc[3, TEXT], new.loc[4, "points"] = None, 1e9
    for name in search.leaderboard().name:
        model = search.candidate(name).fit(TABLE, y)
        skbert.save(model, tmp_path / "model")
        loaded = pickle.loads(pickle.dumps(skbert.load(tmp_path / "model")))
        assert b"skbert." not in pickle.dumps(loaded)
        skbert.export_onnx(loaded, tmp_path / "out", check_texts=NEW)
        exported = load(tmp_path / "out")
        for rows in (new, json.loads(new.to_json(orient="records"))):
            if options.get("task"):
                assert_allclose(exported.predict(rows), model.predict(new), atol=1e-4, rtol=0)
            else:
                assert_allclose(exported.predict_proba(rows), model.predict_proba(new), atol=1e-4)
                assert exported.predict(rows).tolist() == model.predict(new).tolist()


@pytest.mark.parametrize("task", ["classes", "labels", "number"])
def test_the_recorded_outputs_are_those_of_the_plain_estimator(task, search_for, monkeypatch):
    """So the encoders are fitted inside each fold, and the weights keep their meaning."""
    sums, score_sum = {}, Columns._score_sum
    monkeypatch.setattr(
        Columns, "_score_sum", lambda kind, c: (sums.update({c.name: c}), score_sum(kind, c))
    )
    options, y = tasks(TABLE)[task]
    search_for(kinds="blend", cv=FOLDS, **options).fit(inputs(TABLE), y)
    y = np.array([["rail" in r, "rush" in r] for r in y]).astype(int) if task == "labels" else y
    order = np.concatenate([test for _, test in FOLDS.split(TABLE)])
    assert len(sums) == 2
    for each in sums.values():
        weights, method = each.result.calibration.weights, "predict" if options else "_logits"
        fast = np.tensordot(weights / weights.sum(), np.hstack(each.result.raw.by_fold), 1)
        slow = np.concatenate(
            [
                getattr(clone(each.estimator).fit(TABLE.iloc[a], np.asarray(y)[a]), method)(
                    TABLE.iloc[b]
                )
                for a, b in FOLDS.split(TABLE)
            ]
        ).reshape(len(order), -1)
        if task == "classes":
            fast, slow = (x - x.mean(axis=1, keepdims=True) for x in (fast, slow))
        assert_allclose(fast, slow, atol=0.02, rtol=0)


@pytest.mark.slow
def test_the_leader_of_every_kind_is_tried_with_and_without_the_columns(bert, steady):
    search = skbert.ModelSearchCV([bert, steady], text=TEXT, cv=2, time_limit=None)
    board = search.fit(inputs(TABLE), TABLE.team, unlabelled=NEW).leaderboard()
    scores = board.groupby(["kind", "uses_columns"]).score.max().unstack()
    assert set(scores.index) == set(KINDS)
    assert (scores[True] > scores[False] + 0.15).all()


def test_trees_find_what_no_sum_of_columns_can(search_for):
    y = (TABLE.points.fillna(0) > 10) ^ TABLE.urgent
    search = search_for().fit(inputs(TABLE), y)
    assert search.best_name_.endswith("+trees")
    assert search.score(NEW, (NEW.points.fillna(0) > 10) ^ NEW.urgent) > 0.95


def test_whole_numbers_may_be_codes(search_for):
    rng, table = np.random.default_rng(0), tickets(600)
    shop = rng.integers(0, 100, 600)
    X, y = table[TEXT].assign(shop=shop), (rng.random(100) < 0.5)[shop] ^ (rng.random(600) < 0.1)
    assert search_for().fit(X, y).best_score_ > 0.78


@pytest.mark.parametrize("seed", range(3))
def test_useless_columns_change_nothing(search_for, demo, seed):
    rng = np.random.default_rng(seed)
    X = demo[["text"]].assign(who=rng.choice(list("abcdefgh"), 600), size=rng.normal(size=600))
    search = search_for(text="text").fit(X, demo.label)
    plain = search_for(text=None).fit(demo.text, demo.label)
    assert (search.best_name_, search.best_score_) == (plain.best_name_, plain.best_score_)
    assert_allclose(search.predict_proba(X), plain.predict_proba(demo.text))
    assert "does not use the other columns" in skbert.report(search).recommendation


@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_a_column_that_could_be_memorised_scores_chance(search_for):
    X = TABLE[TEXT].assign(id=np.arange(240), who=np.arange(240) % 100)
    y = np.random.default_rng(0).permutation(np.arange(240) % 2)
    assert search_for().fit(X, y).leaderboard().score.max() < 0.6


def test_stored_folds_are_not_reused_for_other_cells(search_for, tmp_path):
    search, X = search_for(cache=tmp_path), inputs(TABLE)
    before = search.fit(X, TABLE.team).best_score_
    X["reporter"] = X.reporter[::-1].tolist()
    assert search.fit(X, TABLE.team).best_score_ < before - 0.1


def test_texts_are_one_document_with_the_first_first(search_for):
    rows = pd.DataFrame({"b": ["two", None, "two", 404], "a": ["one", "one", " ", np.nan]})
    for pairs, expected in [
        (False, ["one\ntwo", "one", "two", "404"]),
        (True, [("one", "two"), ("one", ""), ("", "two"), ("", "404")]),
    ]:
        X = TABLE[TEXT].set_axis(["a", "b"], axis=1)
        search = search_for(text=["a", "b"], pairs=pairs).fit(X, TABLE.summary.str[-4:].tolist())
        assert search.best_estimator_.estimator_.texts_of(rows) == expected


def test_rows_without_any_text_are_not_duplicates_of_each_other(search_for):
    X = inputs(TABLE).assign(summary=TABLE.summary[:2], description=None)
    assert (
        search_for().fit(X, TABLE.reporter.eq("007").to_numpy() | (X.points > 9)).best_score_ > 0.9
    )


def test_a_missing_column_is_named(search, tmp_path):
    skbert.export_onnx(search, tmp_path)
    for model in (search, load(tmp_path)):
        for name in inputs(TABLE):
            with pytest.raises(ValueError, match=f"lacks the column.*'{name}'"):
                model.predict(NEW.drop(columns=name))
        with pytest.raises(ValueError, match=r"'points' .*row 1 .* 'many'"):
            model.predict(NEW.assign(points=[1, "many"] * 60))


def test_the_labels_own_column_is_refused(search_for):
    with pytest.raises(InputError, match=r"'team' holds the labels.*drop\(columns=\['team'\]\)"):
        search_for().fit(TABLE, TABLE.team)
    with pytest.warns(DataWarning, match="'team' alone gives the label away"):
        search_for(cv=2).fit(TABLE.drop(columns="date"), TABLE.team.str.upper())
    with pytest.raises(ValueError, match=r"give ModelSearchCV the texts' names as text="):
        search_for(text=None).fit(inputs(TABLE), TABLE.team)


@pytest.mark.parametrize(
    ("task", "cells", "said"),
    [
        ("classes", "code-" + TABLE.team, "alone gives the label away"),
        ("classes", pd.factorize(TABLE.team)[0] + np.arange(240) / 999, "alone gives the label"),
        ("number", np.log(tasks(TABLE)["number"][1]), "alone gives the label away"),
        ("classes", TABLE.date, "holds dates.*time="),
        ("classes", TABLE.summary + "!", "nearly all its values differ.*text="),
        ("classes", [*np.arange(239) % 7, "TBD"], "not read as numbers.*'TBD'"),
    ],
)
def test_a_column_that_needs_a_look_is_named(search_for, task, cells, said):
    options, y = tasks(TABLE)[task]
    with pytest.warns(DataWarning, match=f"Column 'extra' .*{said}") as raised:
        search_for(cv=2, **options).fit(inputs(TABLE).assign(extra=cells), y)
    assert len([each for each in raised if each.category is DataWarning]) == 1


def test_a_limit_on_latency_counts_the_columns(search, search_for):
    latencies = search.leaderboard().groupby("uses_columns").latency_ms
    assert latencies.min()[True] > latencies.max()[False]


def test_the_texts_alone_are_compared_on_the_same_rows(search_for):
    result = json.loads(json.dumps(search_for().fit(inputs(TABLE), TABLE.team).result()))
    rows = result["leaderboard"]
    alone = next(row for row in rows if not row["uses_columns"])
    rows.insert(rows.index(alone), alone | {"name": "one easy fold", "score": 0.9, "n_scored": 48})
    said = " ".join(skbert.report(result).recommendation.split())
    assert f"alone, the best model scores {alone['score']:.3f} on the same rows" in said


def test_the_report_and_the_evaluation_take_the_table(search_for, tmp_path):
    name = "<script>x</script>"
    X = inputs(TABLE).rename(columns={"reporter": name})
    search = search_for().fit(X, TABLE.team)
    for source in (search, json.loads(json.dumps(search.result()))):
        report = skbert.report(source, X, TABLE.team)
        assert "on the other columns" in report.recommendation
        assert report.to_dict()["column_summary"][1]["column"] == name
        report.write_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "&lt;script&gt;x" in page
        assert name not in page
    with pytest.warns(DataWarning, match="trained on 240 of these 240"):
        skbert.evaluate(search, X.iloc[:, ::-1], TABLE.team)
