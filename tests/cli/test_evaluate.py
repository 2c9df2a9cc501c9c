"""evaluate scores what fit learned, in fit's metric, and says how each class fares."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import skbert
from skbert.exceptions import NeverPredictedWarning
from tests.data import INPUTS
from tests.export.helpers import load
from tests.models import TINY

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.fixture
def fit(command):
    options = "--model", TINY, "--kinds", "ngrams", "--cv", 3, "--save", "model"
    return lambda file, *more: command("fit", file, *options, *more)


def test_the_label_column_is_the_one_that_fit_used(fit, command):
    fit(INPUTS / "other-label-train.csv", "--label", "outdoors")
    table = pd.read_csv(test := INPUTS / "other-label-test.csv")
    expected = skbert.load("model").score(table.text, table.outdoors)
    assert expected > 0.8
    assert command("evaluate", "model", test, "--json").json["scores"]["accuracy"] == expected
    assert (
        command("export", "model", "out", "--check", test, "--json").json["original_score"]
        == expected
    )
    table.drop(columns="outdoors").to_csv("lacking.csv", index=False)
    assert "in 'outdoors', which this file lacks" in command("evaluate", "model", "lacking.csv").err
    table[["text", "outdoors"]].set_axis(["text", "class"], axis=1).to_csv(
        "renamed.csv", index=False
    )
    assert (
        command("evaluate", "model", "renamed.csv", "--json").json["scores"]["accuracy"] == expected
    )


def test_a_label_whose_column_is_missing_is_named_and_not_scored(fit, command):
    fit(INPUTS / "flags-train.csv")
    table = pd.read_csv(test := INPUTS / "flags-test-lacks-one.csv")
    outcome = command("evaluate", "model", test, "--json", "--report", "page.html")
    said = [
        [k in row for k in ("bike", "garden")] for row in skbert.load("model").predict(table.text)
    ]
    expected = metrics.f1_score(table[["bike", "garden"]], said, average="macro")
    assert next(iter(outcome.json["scores"].items())) == ("f1_macro", pytest.approx(expected))
    assert (outcome.json["classes"], outcome.json["unscored_labels"]) == (
        ["bike", "garden"],
        ["weekend"],
    )
    assert "label(s) 'weekend'" in outcome.err
    checked = command("export", "model", "out", "--check", test, "--json").json
    assert checked["original_score"] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scoring", "guess"),
    [
        ("accuracy", 0.914),
        ("balanced_accuracy", 0.5),
        ("matthews_corrcoef", 0),
        ("roc_auc", 0.5),
        ("average_precision", 0.086),
    ],
)
def test_it_leads_with_the_metric_that_chose_the_model(fit, command, scoring, guess):
    fit(INPUTS / "rare-train.csv", "--scoring", scoring, "--positive", "fault")
    table, model = pd.read_csv(test := INPUTS / "rare-test.csv"), skbert.load("model")
    found = command("evaluate", "model", test, "--json").json
    expected = (
        metrics.average_precision_score(
            table.label == "fault", model.predict_proba(table.text)[:, 0]
        )
        if scoring == "average_precision"
        else metrics.get_scorer(scoring)(model, table.text, table.label)
    )
    assert next(iter(found["scores"].items())) == (scoring, pytest.approx(expected))
    assert max(found["baselines"].values()) == pytest.approx(guess, abs=0.02)
    assert f"{scoring} is {expected:.3f}" in found["recommendation"][0]
    assert f"Guessing scores {max(found['baselines'].values()):.3f}" in found["recommendation"][0]


@pytest.fixture
def tickets():
    """Nothing in a text tells that it is a task. The keyword is repeated to outweigh the filler."""
    labels = np.array(["bug"] * 50 + ["story"] * 109, dtype=object)
    labels[56::12] = "task"
    words = np.where(labels == "bug", "crash", "feature")
    table = pd.DataFrame(
        {"text": [f"{w} " * 50 + "a " * k for k, w in enumerate(words)], "label": labels}
    )
    table.to_csv("tickets.csv", index=False)
    table.assign(text=table.text + "too").to_csv("new.csv", index=False)


def test_a_class_that_is_never_predicted_is_named_with_the_remedy(command, fit, bert, tickets):
    for run in (
        lambda *more: fit("tickets.csv", *more),
        lambda *more: command("evaluate", "model", "new.csv", *more),
        lambda *more: command(
            "search", "tickets.csv", "--model", TINY, "--layers", 0, "--cv", 3, *more
        ),
    ):
        text = " ".join(run("--report", "page.html").out.split())
        assert re.search(r"task - 0.000 0.000 (0.000 - )?9 never predicted", text)
        assert "never predicts 'task', though that is the label of 9 row(s)" in text
        assert "--scoring balanced_accuracy and --class-weight balanced" in text
        with open("page.html") as page:  # noqa: PTH123
            assert "<td>9</td><td>never predicted</td>" in page.read()
        rows = run("--json").json["per_class"]
        assert [(row["class"], row["support"], row["recall"]) for row in rows] == [
            ("bug", 50, 1),
            ("story", 100, 1),
            ("task", 9, 0),
        ]
        assert rows[1]["precision"] == pytest.approx(100 / 109)
    with pytest.warns(NeverPredictedWarning, match="scoring='balanced_accuracy'") as caught:
        skbert.ModelSearchCV([TINY], kinds=["ngrams"], cv=3).fit(
            *pd.read_csv("tickets.csv").T.to_numpy()
        )
    assert caught.pop(NeverPredictedWarning).message.classes == ["task"]


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_each_class_has_scikit_learn_s_scores_and_only_the_worst_are_printed(is_multilabel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 1, 20)), rng.integers(20, size=600)
    X[np.arange(600), 0, y] += 3
    y, weights = np.eye(20, dtype=int)[y] if is_multilabel else y, rng.random(600)
    search = skbert.LayerSearchCV("precomputed", cv=2, Cs=[1]).fit(X, y, sample_weight=weights)
    rows = pd.DataFrame((report := skbert.report(search)).to_dict()["per_class"])
    expected = metrics.precision_recall_fscore_support(
        y, search.cv_predictions_, average=None, sample_weight=weights
    )
    assert_allclose(rows[["precision", "recall", "f1"]].T, expected[:3])
    printed = str(report).split("\n\n")[3].splitlines()
    assert [line.split()[0] for line in printed[1:-1]] == rows.sort_values("f1")["class"][
        :12
    ].tolist()
    assert printed[-1] == "These are the 12 of 20 with the lowest F1."


SAMPLES = INPUTS.parent / "tables/inputs"


@pytest.mark.parametrize(
    ("train", "test", "classes"),
    [
        ("codes-mixed.csv", "codes-test-float.csv", [0, 1, 2]),
        ("bool-train.jsonl", "bool-test.csv", [False, True]),
    ],
)
def test_labels_keep_their_value_and_type(fit, command, tmp_path, train, test, classes):
    fit(SAMPLES / train)
    table = pd.read_csv(SAMPLES / test)
    expected = skbert.load("model").score(table.text, table.label)
    scores = command("evaluate", "model", SAMPLES / test, "--json").json["scores"]
    checked = command("export", "model", "out", "--check", SAMPLES / test, "--json").json
    assert scores["accuracy"] == checked["exported_score"] == expected > 0.7
    command("predict", "model", SAMPLES / test, "--output", "out.jsonl")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert repr(sorted({row["prediction"] for row in written})) == repr(classes)
    assert repr(sorted(set(load(tmp_path / "out").predict(table.text).tolist()))) == repr(classes)


def test_a_model_whose_classes_are_strings_is_matched_by_value():
    table = pd.read_csv(SAMPLES / "codes-test-float.csv", dtype=str)
    model = DummyClassifier(strategy="constant", constant="1.0").fit(table.text, table.label)
    found = skbert.evaluate(model, table.text, table.label.str[0]).to_dict()
    assert (found["unseen_labels"], found["scores"]["accuracy"]) == (
        [],
        (table.label == "1.0").mean(),
    )


def test_a_model_remembers_the_missing_label_and_the_nested_columns(fit, command):
    refused = fit(SAMPLES / "minus-one.csv")
    assert "--missing-label -1 or --task classification" in refused.err
    fit(SAMPLES / "minus-one.csv", "--missing-label", "-1")
    assert command("evaluate", "model", SAMPLES / "minus-one.csv", "--json").json["n_rows"] == 30
    fit(SAMPLES / "nested-tasks.json")
    for name in ("nested-tasks.json", "chat.jsonl", "class-names.parquet", "file-a-class"):
        assert (
            command("evaluate", "model", SAMPLES / name, "--json").json["scores"]["accuracy"] > 0.9
        )
    header = command("predict", "model", SAMPLES / "nested-tasks.json").out.partition("\n")[0]
    assert header.startswith("id,annotations,data,project,prediction")
    fit(SAMPLES / "codes-train.csv")
    found = command("evaluate", "model", SAMPLES / "class-names.parquet", "--json").json
    assert found["scores"]["accuracy"] > 0.9
