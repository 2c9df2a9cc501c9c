"""predict, evaluate and export take models from skbert.save, and those of earlier releases."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skbert
from skbert.cli import _chunks
from tests.stored.samples import FOLDER, LABELS, TEXTS


def predictions(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out)).prediction.tolist()


def joined(pairs):
    return [f"{first} {second}" for first, second in getattr(pairs, "values", pairs)]


@pytest.fixture
def pairs(data):
    table = data[["text", "label"]].assign(text_pair=data.text[::-1].tolist())
    table.to_csv("pairs.csv", index=False)
    return table[["text", "text_pair"]]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/command.skbert")), ids=lambda p: p.parts[-2])
def test_an_earlier_release_s_model_reads_its_column_with_no_warning(command, file):
    table = pd.DataFrame({"text": TEXTS[::-1], "Message": TEXTS, "label": LABELS})
    table.to_csv("new.csv", index=False)
    skbert.save(model := skbert.load(file), "again")
    for saved in (file, "again"):
        outcome = command("predict", saved, "new.csv")
        assert predictions(outcome) == model.predict(TEXTS).tolist()
        assert "texts are in 'Message'" in outcome.err
        assert "Warning" not in outcome.err
        scores = command("evaluate", saved, "new.csv", "--json").json["scores"]
        assert scores["accuracy"] == model.score(TEXTS, LABELS)


@pytest.mark.parametrize("file", ["pairs.csv", "labels.csv", "words.conllu"])
def test_an_earlier_release_s_model_gives_what_that_release_gave(command, file):
    """The folder has the files that `skbert search --save`, predict and evaluate wrote then."""
    folder, name = FOLDER / "06cd16a/command", file.split(".")[0]
    arguments = folder / f"{name}.skbert", folder / file
    assert command("predict", *arguments, "--output", "out.csv").status == 0
    expected = pd.read_csv(folder / f"{name}-predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, atol=1e-5)
    expected = json.loads((folder / "scores.json").read_text())[name]
    found = command("evaluate", *arguments, "--json").json["scores"]
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_the_command_saves_metadata_and_adds_no_attribute_to_the_model(search, pairs):
    table = pairs.set_axis(["ask", "reply"], axis=1).assign(id=1, tags=["a|b", "b", "a"] * 40)
    table.to_csv("tags.csv", index=False)
    columns = "--text", "ask", "--text-pair", "reply", "--label", "tags"
    assert search(*columns, "--layers", 0, "--save", "model", file="tags.csv").status == 0
    model = skbert.load("model")
    assert skbert.metadata_of(model) == skbert.ModelMetadata(
        takes="pairs",
        task="multilabel",
        text_column="ask",
        text_pair_column="reply",
        label_column="tags",
        unused_columns=["id"],
        labels_separator="|",
    )
    assert [name for name in vars(model) if "column" in name or "separator" in name] == []


def test_another_version_of_scikit_learn_is_one_line(command, data, monkeypatch):
    model = make_pipeline(TfidfVectorizer(), RidgeClassifier()).fit(data.text, data.label)
    skbert.save(model, "model")
    for module in ("sklearn", "sklearn.base"):
        monkeypatch.setattr(f"{module}.__version__", "9.9")
    outcome = command("predict", "model", "data.csv", "--quiet")
    assert predictions(outcome) == model.predict(data.text).tolist()
    assert outcome.err.count("\n") == 1
    assert "when using version 9.9" in outcome.err


@pytest.mark.parametrize("kind", ["words", "columns", "function", "joint", "siamese"])
def test_models_from_python_need_no_options(command, bert, data, pairs, kind):
    columns = [(TfidfVectorizer(), name) for name in pairs]
    steps = {
        "words": [TfidfVectorizer()],
        "columns": [make_column_transformer(*columns)],
        "function": [FunctionTransformer(joined), TfidfVectorizer()],
        "joint": [skbert.BertLayerFeaturizer(bert, layer=0, pairs=True, max_length=60)],
        "siamese": [skbert.SiameseFeaturizer(skbert.BertLayerFeaturizer(bert, layer=0))],
    }[kind]
    X, file = (data.text, "data.csv") if kind == "words" else (pairs, "pairs.csv")
    given = list(pairs.itertuples(index=False, name=None)) if kind in ("joint", "siamese") else X
    skbert.save(model := make_pipeline(*steps, RidgeClassifier()).fit(given, data.label), "model")
    trusted, score = ("--trusted", f"{__name__}.joined"), model.score(X, data.label)
    assert predictions(command("predict", "model", file, *trusted)) == model.predict(X).tolist()
    found = command("evaluate", "model", file, "--json", *trusted).json
    assert found["scores"]["accuracy"] == score
    if kind == "joint":
        found = command("export", "model", "out", "--check", file, "--json").json
        assert found["original_score"] == score
    if kind == "words":
        assert "reads single texts" in command("predict", "model", file, "--text-pair", 2).err


def test_a_model_that_does_not_show_that_it_takes_pairs_is_told_so(command, data, pairs):
    model = make_pipeline(FunctionTransformer(joined), TfidfVectorizer(), RidgeClassifier())
    model.fit(pd.Series(list(pairs.itertuples(index=False))), data.label)
    skbert.save(model, "model")
    skbert.save(model, "declared", metadata=skbert.ModelMetadata(takes="pairs"))
    options = "pairs.csv", "--trusted", f"{__name__}.joined"
    assert "If it reads pairs, pass --text-pair" in command("predict", "model", *options).err
    for more in (["model", *options, "--text-pair", "text_pair"], ["declared", *options]):
        assert predictions(command("predict", *more)) == model.predict(pairs).tolist()


@pytest.mark.parametrize("n_columns", [1, 2, 5])
def test_a_model_of_numbers_is_refused_in_one_line(command, data, n_columns):
    skbert.save(RidgeClassifier().fit(np.eye(120, n_columns), data.label), "model")
    for name, *more in (["predict"], ["evaluate"], ["export", "out", "--check"]):
        status, out, err = command(name, "model", *more, "data.csv")
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert "RidgeClassifier in 'model' does not say what input it takes" in err


def test_the_columns_are_right_if_the_first_chunk_has_no_text(command, bert, monkeypatch):
    monkeypatch.setattr(_chunks, "_ROWS", 2)
    model = make_pipeline(skbert.BertLayerFeaturizer(bert, layer=0), Ridge())
    skbert.save(model.fit(TEXTS, np.eye(len(TEXTS), 2)), "model")
    pd.DataFrame({"id": range(3), "text": ["", "", TEXTS[0]]}).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(command("predict", "model", "new.csv").out))
    assert table[["prediction_0", "prediction_1"]].notna().sum(axis=1).tolist() == [0, 0, 2]


def test_one_class_a_row_may_come_as_a_column_for_each(command, data):
    model = make_pipeline(TfidfVectorizer(), RidgeClassifier()).fit(data.text, data.label)
    skbert.save(model, "model")
    pd.get_dummies(data.label, dtype=int).assign(text=data.text).to_csv("flags.csv", index=False)
    labels = [part for label in model.classes_ for part in ("--label", label)]
    found = command("evaluate", "model", "flags.csv", *labels, "--json").json
    assert found["scores"]["accuracy"] == model.score(data.text, data.label)
