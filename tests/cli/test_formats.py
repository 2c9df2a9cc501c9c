"""Several labels, pairs and the positive class through each command, and the files written."""

import datetime
import decimal
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import skbert
from skbert.cli import _chunks
from skbert.datasets import load_demo, read_table, read_table_in_chunks

INPUTS = Path(__file__).parents[1] / "tables/inputs"
QUICKLY = {"search": ["--layers", "1"], "fit": ["--kinds", "ngrams", "--time-limit", "none"]}


@pytest.fixture
def train(command, bert):
    def run(name, file, *options):
        usual = "--model", bert, "--cv", 2, "--save", "model", "--json"
        return command(name, file, *usual, *QUICKLY[name], *options)

    return run


@pytest.fixture(scope="module")
def saved(bert, tmp_path_factory):
    path, demo = tmp_path_factory.mktemp("saved") / "model", load_demo()[:20]
    model = make_pipeline(skbert.BertLayerFeaturizer(bert, layer=0), RidgeClassifier())
    skbert.save(model.fit(demo.text, ["=A1", "b"] * 10), path)
    return path


def objects(name):
    lines = Path(name).read_bytes().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.mark.parametrize("name", QUICKLY)
def test_several_labels_from_the_file_to_the_answers(name, train, command, data):
    labels = [
        [kind, "long"] if len(t) > 60 else [kind]
        for t, kind in zip(data.text, data.label, strict=True)
    ]
    labels[0], names = ["long"], sorted({*data.label, "long"})
    data.assign(label=["|".join(row) for row in labels]).to_csv("joined.csv", index=False)
    found = train(name, "joined.csv", "--report", "page.html").json
    assert (found["task"], found["classes"], found["scoring"]) == ("multilabel", names, "f1_macro")
    assert '<td class="words typed"><bdi>long</bdi></td>' in Path("page.html").read_text()
    expected = skbert.load("model").predict(data.text).tolist()
    assert any(len(row) > 1 for row in expected)

    for output in ("out.csv", "out.xlsx", "out.jsonl", "out.parquet"):
        assert command("predict", "model", "joined.csv", "--output", output).status == 0
        back = read_table(output, label="prediction", labels_separator="|", verbose=False)
        assert back.label.tolist() == expected
    assert [row["prediction"] for row in objects("out.jsonl")] == expected
    assert parquet.read_table("out.parquet")["prediction"].to_pylist() == expected
    options = "--output", "out.jsonl", "--top", 2, "--min-confidence", 1
    assert command("predict", "model", "joined.csv", *options).status == 0
    assert all(row["prediction"] is None and row["top_1"] in names for row in objects("out.jsonl"))

    truth, said = map(MultiLabelBinarizer(classes=names).fit_transform, (labels, expected))
    pd.DataFrame(truth, columns=names).assign(text=data.text).to_csv("flags.csv", index=False)
    by_column = [part for label in names for part in ("--label", label)]
    for file in (["joined.csv", "--report", "page.html"], ["flags.csv", *by_column]):
        scores = command("evaluate", "model", *file, "--json").json["scores"]
        assert scores["f1_micro"] == pytest.approx(f1_score(truth, said, average="micro"))


@pytest.mark.parametrize("name", QUICKLY)
def test_pairs_from_the_file_to_the_answers(name, train, command, data):
    table = pd.DataFrame({"ask": data.text, "reply": data.text[::-1].tolist(), "y": data.label})
    table.to_csv("pairs.csv", index=False)
    found = train(name, "pairs.csv", "--text", "reply", "--text-pair", "ask").json
    assert found["columns"] == {"text": "reply", "text_pair": "ask", "label": "y"}
    model, pairs = skbert.load("model"), table[["reply", "ask"]]
    accuracy = command("evaluate", "model", "pairs.csv", "--json").json["scores"]["accuracy"]
    assert accuracy == pytest.approx(model.score(pairs, table.y))
    pairs.loc[0], pairs.loc[1, "ask"], pairs.loc[2, "reply"] = "", "", ""
    table.assign(**pairs).to_csv("new.csv", index=False)
    assert command("predict", "model", "new.csv", "--output", "out.csv").status == 0
    proba = pd.read_csv("out.csv").filter(like="probability")
    assert proba.iloc[0].isna().all()
    assert_allclose(proba[1:], model.predict_proba(pairs[1:]), atol=1e-5)
    assert "Pairs of texts are needed" in command("predict", "model", "data.csv").err


def test_pairs_are_embedded_and_scored_as_one_sequence(command, bert):
    table = pd.read_csv(INPUTS / "pairs.csv")
    expected = skbert.BertLayerFeaturizer(bert, pairs=True).fit_transform(table.iloc[:, :2])
    options = INPUTS / "pairs.csv", "--model", bert, "--no-cache"
    assert command("embed", *options, "--text-pair", 2, "--output", "out.npy").status == 0
    assert_allclose(np.load("out.npy"), expected, atol=1e-4)
    found = command("score", *options, "--criterion", "ratio", "--json").json["layers"][-1]
    scorer = skbert.DiscriminabilityScorer("ratio")
    assert found["score"] == pytest.approx(scorer.score(expected, table.label), abs=1e-4)


@pytest.mark.parametrize("name", QUICKLY)
def test_the_positive_class_is_asked_for_and_remembered(name, train, command, data):
    data["label"] = np.where(data.label == data.label[0], "ham", "spam")
    data.to_csv("two.csv", index=False)
    for scoring in ("f1", "average_precision"):
        assert "Name it with --positive" in train(name, "two.csv", "--scoring", scoring).err
        found = train(name, "two.csv", "--scoring", scoring, "--positive", "ham").json
        assert found["scoring"] == scoring
    expected = f1_score(data.label, skbert.load("model").predict(data.text), pos_label="ham")
    scores = command("evaluate", "model", "two.csv", "--json").json["scores"]
    assert scores["f1"] == pytest.approx(expected)
    assert "Set --positive to 'ham' or 'spam'" in train(name, "two.csv", "--positive", "x").err


def test_messages_name_the_commands_own_flags(train):
    def message(name, *options):
        return train("search", INPUTS / name, *options).err

    assert "--task regression or --labels-separator ," in message("labels-as-ids.tsv")
    assert "line 14" in message("ragged.csv")
    assert "with --skip-ragged." in message("ragged.csv")
    assert "second with --text-pair" in message("pairs.csv", "--text", "text")
    assert "Encoding: utf-8." in message("clean.csv")
    found = train("search", INPUTS / "ragged.csv", "--skip-ragged").json
    assert (found["n_rows"], found["n_rows_left_out"]) == (12, 1)


def test_values_keep_their_types_across_chunks(command, saved, monkeypatch):
    monkeypatch.setattr(_chunks, "_ROWS", 1)
    rows = [
        {"text": "One", "n": None, "x": 1, "ok": True, "tags": [], "mixed": 1, "code": "007"},
        {"text": "Two", "n": 7, "x": 2.5, "ok": False, "tags": ["a"], "mixed": "b", "code": ""},
    ]
    Path("in.json").write_text(json.dumps(rows))
    for name in ("out.jsonl", "out.parquet", "out.xlsx", "out.csv"):
        assert command("predict", saved, "in.json", "--output", name).status == 0
    kept = [{key: row[key] for key in rows[0]} for row in objects("out.jsonl")]
    assert json.dumps(kept) == json.dumps(rows)
    table = parquet.read_table("out.parquet").drop_columns("prediction")
    assert table.to_pylist() == [rows[0] | {"mixed": "1"}, rows[1]]
    assert [str(table[key].type) for key in ("n", "x", "ok")] == ["int64", "double", "bool"]
    last = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[3]]
    assert last[:6] == ["Two", 7, 2.5, False, '["a"]', "b"]
    assert Path("out.csv").read_text().splitlines()[2].startswith('Two,7,2.5,False,"[""a""]",b,,')


def test_a_parquet_file_keeps_its_own_types(command, saved):
    columns = {
        "text": pa.array(["One", "Two"]).dictionary_encode(),
        "small": pa.array([1, None], pa.int8()),
        "when": pa.array([datetime.datetime(2024, 1, 2, 3), None], pa.timestamp("ns", "UTC")),
        "price": [decimal.Decimal("1.50"), None],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
        "score": [float("inf"), 0.5],
    }
    parquet.write_table(pa.table(columns), "in.parquet")
    for name in ("out.parquet", "out.jsonl", "out.xlsx"):
        assert command("predict", saved, "in.parquet", "--output", name).status == 0
    given = parquet.read_table("in.parquet")
    assert parquet.read_table("out.parquet").drop_columns("prediction").equals(given)
    assert [objects("out.jsonl")[0][key] for key in ("small", "price")] == [1, 1.5]


def test_a_sheet_keeps_each_text_as_text_or_is_refused(command, saved):
    texts = ["=1+1 is two", "#N/A", "007", "a bell\x07", "typed _x0041_", "two\r\nlines", "+A1"]
    pd.DataFrame({"text": texts, "=id": 2**60}).to_json("in.jsonl", orient="records", lines=True)
    assert command("predict", saved, "in.jsonl", "--output", "out.xlsx").status == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s"}
    back = next(read_table_in_chunks("out.xlsx", verbose=False)).rows
    assert (back.text.tolist(), back["=id"][0]) == (texts, str(2**60))
    Path("long.txt").write_text("text\nA short one\n" + "word " * 7000)
    refusal = command("predict", saved, "long.txt", "--output", "long.xlsx")
    assert "row 3 has more than the 32,767 characters" in refusal.err
    assert not Path("long.xlsx").exists()
