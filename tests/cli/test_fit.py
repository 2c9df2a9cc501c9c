import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer

import skbert
from skbert.cli._fit import _label_names
from skbert.model_selection import _encoders
from skbert.model_selection.kinds._ngrams import NgramFitter
from tests.model_selection.test_few_labels import FEW, TOPICS
from tests.models import TINY

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")


@pytest.fixture
def fit(command, bert, demo):
    demo[:400].to_csv("train.csv", index=False)
    demo[400:].to_csv("held.csv", index=False)
    return lambda *options, file="train.csv": command(
        "fit", file, "--model", bert, "--cv", 3, "--kinds", "ngrams", *options
    )


def test_fit_gives_the_library_s_result_and_a_repeat_fits_no_fold(fit, bert, demo, monkeypatch):
    options = "--kinds", "ngrams,frozen,blend", "--time-limit", "none"
    outcome = fit(*options, "--save", "my model.skbert")
    search = skbert.ModelSearchCV([bert], kinds=options[1].split(","), time_limit=None, cv=3)
    search.fit(demo.text[:400], demo.label[:400])
    assert f"Use {search.best_name_}:" in outcome.out
    assert outcome.out.endswith(
        "Next: skbert predict 'my model.skbert' new.csv --output predictions.csv\n"
    )
    assert (
        outcome.err.index("ngrams/")
        < outcome.err.index("frozen/")
        < outcome.err.index("on all rows")
    )
    assert_allclose(
        skbert.load("my model.skbert").predict_proba(demo.text),
        search.predict_proba(demo.text),
        atol=1e-4,
    )
    monkeypatch.setattr(NgramFitter, "fit_folds", None)
    result = fit(*options, "--json", "--quiet").json
    assert (result["best_name"], result["n_rows"], result["cv"]) == (search.best_name_, 400, 3)
    assert_allclose(
        [row["score"] for row in result["leaderboard"]], search.leaderboard().score, atol=0.003
    )


def test_evaluate_gives_scikit_learn_s_scores(fit, command, demo):
    fit("--save", "model.skbert")
    outcome = command("evaluate", "model.skbert", "held.csv", "--json")
    model, held = skbert.load("model.skbert"), demo[400:]
    assert (
        outcome.json["n_rows"],
        outcome.json["n_rows_trained_on"],
        outcome.json["warnings"],
    ) == (200, 0, [])
    assert len(outcome.json["scores"]) == 5
    for name, score in outcome.json["scores"].items():
        assert score == pytest.approx(get_scorer(name)(model, held.text, held.label))


@pytest.mark.parametrize("maker", ["fit", "search"])
def test_evaluate_names_new_labels_and_rows_that_were_trained_on(fit, command, bert, demo, maker):
    if maker == "fit":
        fit("--save", "model.skbert")
    else:
        command(
            "search",
            "train.csv",
            "--model",
            bert,
            "--layers",
            0,
            "--cv",
            2,
            "--save",
            "model.skbert",
        )
    table = demo.iloc[[*range(400, 420), 7, 8]].copy()
    table.iloc[:3, 1] = "brand new"
    table.to_csv("mixed.csv", index=False)
    outcome = command("evaluate", "model.skbert", "mixed.csv", "--json")
    assert (outcome.json["unseen_labels"], outcome.json["n_rows_trained_on"]) == (["brand new"], 2)
    assert "never saw the label(s) 'brand new'. Their 3 row(s)" in outcome.err
    assert "trained on 2 of these 22 texts (the first is on line 22)" in outcome.err
    expected = (skbert.load("model.skbert").predict(table.text) == table.label).mean()
    assert outcome.json["scores"]["accuracy"] == pytest.approx(expected)
    table.assign(label="other").to_csv("other.csv", index=False)
    assert "knows none of these labels" in command("evaluate", "model.skbert", "other.csv").err


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_numbers_as_labels_are_matched_by_evaluate(fit, command, demo, task):
    table = pd.DataFrame({"body": demo.text, "stars": demo.text.str.count("e").clip(3, 6)})
    table[:400].to_csv("stars.csv", index=False)
    table[400:].assign(text=demo.text[:200].to_numpy()).to_csv("more.csv", index=False)
    fit("--save", "model.skbert", "--task", task, file="stars.csv")
    scores = command("evaluate", "model.skbert", "more.csv", "--label", "stars", "--json").json[
        "scores"
    ]
    expected = skbert.load("model.skbert").score(table.body[400:], table.stars[400:])
    assert next(iter(scores.values())) == pytest.approx(expected)


def test_predict_gives_the_top_classes_and_withholds_unsure_answers(fit, command, demo):
    fit("--save", "model.skbert")
    outcome = command("predict", "model.skbert", "held.csv", "--top", 2, "--min-confidence", 0.5)
    table, model = pd.read_csv(io.StringIO(outcome.out)), skbert.load("model.skbert")
    chances = model.predict_proba(demo.text[400:])
    assert list(table)[2:] == [
        "prediction",
        "confidence",
        "top_1",
        "top_1_probability",
        "top_2",
        "top_2_probability",
        "abstain_reason",
    ]
    assert_allclose(
        table[["top_2_probability", "top_1_probability"]], np.sort(chances)[:, -2:], atol=1e-7
    )
    assert table.top_2.tolist() == model.classes_[chances.argsort()[:, -2]].tolist()
    is_sure = chances.max(axis=1) >= 0.5
    assert 20 < is_sure.sum() < 180
    assert table.prediction.fillna("").tolist() == np.where(is_sure, table.top_1, "").tolist()
    assert f"{(~is_sure).sum()} row(s) are under that confidence" in outcome.err


def test_search_can_fine_tune_and_calibrate(search, command, bert, data):
    options = "--probe", "fine-tune", "--layers", "0,1", "--cv", 2, "--calibrate"
    outcome = search(*options, "--save", "model.skbert", "--json")
    assert "Fine-tuning 2 depth(s) on 2 fold(s) will take about" in outcome.err
    assert [row["run"] for row in outcome.json["layers"]] == ["own", "own"]
    plain = skbert.BertFineTuneClassifier(bert, layer=outcome.json["best_layer"])
    table = pd.read_csv(io.StringIO(command("predict", "model.skbert", "data.csv").out))
    assert table.prediction.tolist() == plain.fit(data.text, data.label).predict(data.text).tolist()
    assert skbert.load("model.skbert")["probe"].temperature != 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-latency", "0.0001"], "Set --max-latency "),
        (["--time-limit", "0.001"], "set --time-limit "),
        (["--time-limit", "soon"], "expected a number, or none"),
        (["--kinds", "trees"], "kinds must be"),
        (["--scoring", "acuracy"], "Try accuracy"),
        (["--save", "train.csv"], "would be overwritten"),
    ],
)
def test_a_mistake_is_named_in_the_command_s_words(fit, options, message):
    outcome = fit(*options)
    assert outcome.status in (1, 2)
    assert message in outcome.err.splitlines()[-1]


def test_the_length_that_is_read_needs_no_model_s_name(fit, command, bert, monkeypatch):
    monkeypatch.setattr(_encoders, "ENGLISH", (bert,))
    options = "--max-length", 12, "--long-texts", "chunk", "--kinds", "frozen", "--cv", 2
    assert command("fit", "train.csv", *options, "--save", "model.skbert").status == 0
    (features,) = (
        value
        for value in skbert.load("model.skbert").get_params().values()
        if isinstance(value, skbert.BertLayerFeaturizer)
    )
    assert (features.max_length, features.long_texts) == (12, "chunk")


def test_a_label_keeps_all_its_descriptions(tmp_path):
    (path := tmp_path / "names.csv").write_text("label,description\na,fear\nb,joy\na,dread\n")
    assert _label_names(str(path)) == {"a": "fear; dread", "b": "joy"}


@pytest.mark.parametrize(
    "content", ["label,meaning\na,x\n", "name,description\na,x\n", "label,description\na,\n"]
)
def test_descriptions_in_other_columns_name_the_right_ones(tmp_path, content):
    (path := tmp_path / "names.csv").write_text(content)
    with pytest.raises(ValueError, match=r"label_names.* named 'label' and 'description'"):
        _label_names(str(path))


def test_a_table_describes_the_labels(command):
    pd.DataFrame({"text": FEW, "label": np.repeat(range(4), 3)}).to_csv("few.csv", index=False)
    names = pd.DataFrame({"label": range(4), "description": list(TOPICS)})
    names.to_csv("names.csv", index=False)
    options = "few.csv", "--model", TINY, "--kinds", "frozen", "--cv", 3, "--time-limit", "none"
    assert "labels' names" in command("fit", *options, "--label-names", "names.csv").out
    assert "labels' names" not in command("fit", *options).out
    names.assign(label=range(1, 5)).to_csv("names.csv", index=False)
    assert (
        "--label-names describes '4'," in command("fit", *options, "--label-names", "names.csv").err
    )
