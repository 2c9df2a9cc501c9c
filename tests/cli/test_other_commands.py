"""predict, embed and score."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, DiscriminabilityScorer
from skbert.cli import _chunks
from skbert.encoder import _encoder
from skbert.utils.sklearn_versions import logistic_regression
from tests.models import reference_vectors


def read(source, **options):
    return pd.read_csv(source, dtype=str, keep_default_na=False, **options)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(_chunks, "_ROWS", 50)


@pytest.fixture
def model(bert, data, command):
    fitted = make_pipeline(BertLayerFeaturizer(bert, layer=1), logistic_regression(0.1))
    skbert.save(fitted.fit(data.text, data.label), "model")
    return fitted


def test_predict_keeps_rows_and_order_and_encodes_once(command, model, data, work):
    data.loc[[3, 70], "text"] = ""
    data.to_csv("new.csv", index=False, sep=";")
    status, out, err = command("predict", "model", "new.csv", "--no-cache")
    assert status == 0
    assert sum(work) == 118
    assert "2 of 120 rows have no text" in err
    found = read(io.StringIO(out))
    pd.testing.assert_frame_equal(found.iloc[:, :3], data)
    assert set(found.iloc[[3, 70], 3:].to_numpy().ravel()) == {""}
    found = found.drop([3, 70])
    assert found.prediction.tolist() == model.predict(found.text).tolist()
    proba = found[[f"probability_{label}" for label in model.classes_]].astype(float)
    assert_allclose(proba, model.predict_proba(found.text), atol=1e-5)


@pytest.mark.parametrize("kind", ["ridge", "numbers", "tuned", "search"])
def test_predict_with_other_models(command, bert, data, kind):
    frozen = BertLayerFeaturizer(bert, layer=1)
    fitted = {
        "ridge": make_pipeline(frozen, RidgeClassifier()),
        "numbers": make_pipeline(frozen, Ridge()),
        "tuned": BertFineTuneClassifier(bert, layer=1, max_epochs=1),
        "search": skbert.LayerSearchCV(frozen, layers=[1], cv=2, baselines=False),
    }[kind].fit(data.text, np.arange(120) % 3)
    skbert.save(fitted, "model")
    assert command("predict", "model", "data.csv", "--output", "out.jsonl").status == 0
    found = pd.read_json("out.jsonl", lines=True)
    assert_allclose(found.prediction, fitted.predict(data.text), atol=1e-3)
    assert ("probability_0" in found) == hasattr(fitted, "predict_proba")


def test_predict_reads_the_column_that_the_model_was_fitted_on(command, search, bert, data):
    table = pd.DataFrame({"Subject": data.text.str[:9], "Reply": data.text, "label": data.label})
    table.to_csv("data.csv", index=False)
    assert search("--text", "subject", "--save", "by-command").status == 0
    columns = make_column_transformer((BertLayerFeaturizer(bert, layer=1), "Subject"))
    fitted = make_pipeline(columns, RidgeClassifier()).fit(table[["Subject"]], table.label)
    skbert.save(fitted, "by-python")
    for name, X in (("by-command", table.Subject), ("by-python", table[["Subject"]])):
        found = read(io.StringIO(command("predict", name, "data.csv").out))
        assert found.prediction.tolist() == skbert.load(name).predict(X).tolist()


def test_no_cell_is_a_formula(command, bert, data):
    fitted = make_pipeline(BertLayerFeaturizer(bert, layer=0), RidgeClassifier())
    skbert.save(fitted.fit(data.text, ["=A1", "@B2"] * 60), "model")
    risky, safe = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t=1", "＝1"], ["-3.5", "a=b", "é"]
    table = pd.DataFrame({"text": risky + safe, "=head": "x;=1", "prediction": "old"})
    table.to_csv("new.csv", index=False)
    for name in ("out.csv", "out.tsv", "out.jsonl"):
        assert command("predict", "model", "new.csv", "--output", name).status == 0
    for found in (read("out.csv"), read("out.tsv", sep="\t")):
        assert list(found) == ["text", "'=head", "prediction", "prediction_2"]
        assert found.text.tolist() == [f"'{text}" for text in risky] + safe
        assert set(found.prediction_2) <= {"'=A1", "'@B2"}
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert b'"x;=1"' in Path("out.csv").read_bytes()
    lines = Path("out.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["text"] for line in lines] == risky + safe


@pytest.mark.parametrize("name", ["predict", "embed"])
def test_a_failure_midway_leaves_the_old_output(command, model, bert, name, work, monkeypatch):
    run_job = _encoder.run_job

    def failing(job, settings):
        if len(work) > 50:
            raise OSError("No space left on device")
        return run_job(job, settings)

    monkeypatch.setattr(_encoder, "run_job", failing)
    output = Path("out.csv" if name == "predict" else "out.npy")
    output.write_text("old")
    first = ["model"] if name == "predict" else ["--model", bert]
    status, _, err = command(name, *first, "data.csv", "--output", output, "--no-cache", "--quiet")
    assert (status, err) == (1, "skbert: error: No space left on device\n")
    assert output.read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"data.csv", "model", output.name}


@pytest.mark.parametrize(("layer", "index"), [("-1", -1), ("0,2", [0, 2]), ("all", slice(None))])
def test_embed(command, bert, data, layer, index):
    options = ["--model", bert, "--layer", layer, "--pooling", "max", "--max-length", 20]
    status, _, err = command("embed", "data.csv", "--output", "out.npy", *options)
    assert status == 0
    expected = reference_vectors(bert, data.text, "max", max_length=20)
    assert_allclose(np.load("out.npy"), expected[:, index], atol=1e-4)
    assert "Warning" not in err


def test_the_long_texts_of_all_chunks_are_counted_in_one_warning(command, bert, demo):
    demo.assign(text=demo.text.mask(demo.index % 200 == 0, "door " * 99)).to_csv("long.csv")
    err = command("embed", "long.csv", "--output", "out.npy", "--model", bert).err
    assert err.count("Warning") == 1
    assert "3 text(s) are longer than 64" in err


@pytest.mark.parametrize("criterion", ["h_score", "ratio"])
def test_score_of_texts_and_of_their_vectors(command, bert, data, criterion):
    stack = reference_vectors(bert, data.text)
    np.save("stack.npy", stack)
    np.save("labels.npy", data.label.to_numpy(str))
    expected = DiscriminabilityScorer(criterion).fit(stack, data.label)
    for source in (
        ["data.csv", "--model", bert],
        ["stack.npy", "--labels", "data.csv"],
        ["stack.npy", "--labels", "labels.npy"],
    ):
        found = command("score", *source, "--criterion", criterion, "--json").json
        assert_allclose([row["score"] for row in found["layers"]], expected.score_, atol=1e-4)
        assert found["best_layer"] == expected.best_layer_


def test_vectors_without_a_label_are_left_out_with_it(command, data):
    vectors = np.random.default_rng(0).normal(size=(120, 4))
    np.save("flat.npy", vectors)
    data.assign(label=data.label.mask(data.index < 9)).to_csv("data.csv", index=False)
    out = command("score", "flat.npy", "--labels", "data.csv").out
    assert f"{DiscriminabilityScorer('h_score').score(vectors[9:], data.label[9:]):.3f}" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict data.csv model", "Name the model first"),
        ("predict model none.csv", "There is no file 'none.csv'"),
        ("predict featurizer data.csv", "does not predict from one column of texts"),
        ("predict model data.csv --output data.csv", "is an input"),
        ("predict model data.csv --output out.ods", "End the name in .csv"),
        ("embed data.csv --output out.csv", "End --output in .npy"),
        ("score short.npy", "--labels"),
        ("score short.npy --labels data.csv", "has 5 rows, but 'data.csv' has 120"),
        ("score objects.npy --labels data.csv", "not safe to load"),
        ("search --text body", "Name a FILE"),
    ],
)
def test_mistakes(command, model, arguments, message):
    skbert.save(model[0], "featurizer")
    np.save("short.npy", np.ones((5, 2)))
    np.save("objects.npy", np.array([{}], dtype=object))
    status, out, err = command(*arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1), err
    assert message in err


def test_a_cache_folder_remembers_its_bound(command, bert, data):
    def bound(*options):
        return command("cache", "--json", *options).json["max_bytes"]

    embed = "embed", "data.csv", "--model", bert, "--output", "out.npy", "--cache-size", 2
    assert command(*embed, "--cache", "mine").status == 0
    left = Path("mine", f".skbert-{'0' * 16}.part")
    left.touch()
    assert (bound("--cache", "mine"), left.exists()) == (2 * 2**20, False)
    assert bound("--cache", "mine", "--cache-size", 0) is None
    assert [bound("--cache-size", 5), bound("--cache-size", 0)] == [5 * 2**20, 10 * 2**30]
    assert "--no-cache uses none" in command(*embed, "--no-cache").err
    assert command("cache", "--cache-size", "1.5").status == 2
