"""Output row i belongs to input row i, and is made from the right column."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer, DiscriminabilityScorer
from skbert.cli import _chunks
from skbert.datasets import load_demo

FORMATS = ["csv", "tsv", "typed.csv", "xlsx", "pandas.xlsx", "jsonl", "parquet"]
TEXTS = ["The train was late again.", "", "My coffee is cold.", "", "", "Please shut the door."]


def write(table, kind):
    name = f"in.{kind}"
    if kind == "typed.csv":  # as a spreadsheet writes it: a lone empty cell is an empty line
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            rows = [list(table), *table.to_numpy().tolist()]
            csv.writer(file).writerows([] if row == [""] else row for row in rows)
    elif kind == "xlsx":  # as Excel writes it: an empty cell is not stored
        book = openpyxl.Workbook()
        for row in [list(table), *table.to_numpy().tolist()]:
            book.active.append([cell or None for cell in row])
        book.save(name)
    elif kind == "pandas.xlsx":
        table.to_excel(name, index=False)
    elif kind == "jsonl":
        table.to_json(name, orient="records", lines=True)
    elif kind == "parquet":
        table.mask(table == "").to_parquet(name)
    else:
        table.to_csv(name, index=False, sep="\t" if kind == "tsv" else ",")
    return name


@pytest.fixture(scope="module")
def fitted(bert, tmp_path_factory):
    """A regressor, so that each text has a prediction of its own; and its file."""
    texts, path = load_demo().text[:40], tmp_path_factory.mktemp("saved") / "model"
    model = make_pipeline(BertLayerFeaturizer(bert, layer=1), Ridge()).fit(texts, range(40))
    skbert.save(model, path)
    return model, path


@pytest.fixture
def run_both(command, bert, fitted, monkeypatch):
    """Run predict and embed, and compare what they wrote with the table. Return any refusal."""
    monkeypatch.setattr(_chunks, "_ROWS", 4)
    model, path = fitted

    def run(name, table):
        embedded = command(
            "embed", name, "--model", bert, "--layer", 1, "--output", "out.npy", "--no-cache"
        )
        predicted = command("predict", path, name, "--output", "out.jsonl", "--no-cache")
        assert embedded.status == predicted.status
        if predicted.status:
            return predicted.err
        assert_allclose(np.load("out.npy"), model[0].transform(table.text), atol=1e-4)
        rows = [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]
        found = np.array([row.pop("prediction") for row in rows], dtype=float)
        given = table.astype(object).mask(table == "", None) if name.endswith("parquet") else table
        assert rows == given.to_dict("records")
        expected = np.where(table.text.str.strip() == "", np.nan, model.predict(table.text))
        assert_allclose(found, expected, atol=1e-2)
        return None

    return run


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("columns", [["text"], ["id", "text"]])
def test_empty_rows_keep_their_places(run_both, kind, columns):
    table = pd.DataFrame({"id": ["a", "", "c", "d", "", "f"], "text": TEXTS})[columns]
    assert run_both(write(table, kind), table) is None


def test_empty_lines_are_rows_only_inside_a_lone_column(command, fitted):
    def texts(name, content):
        Path(name).write_text(content)
        assert command("predict", fitted[1], name, "--output", "out.jsonl").status == 0
        lines = Path("out.jsonl").read_text().splitlines()
        return [list(json.loads(line).values())[-2] for line in lines]

    assert texts("a.txt", "\n" + "\n".join(TEXTS) + "\n\n\n") == ["", *TEXTS]
    assert texts("a.csv", "id,text\n1,One\n\n  \n2,Two\n,\nid,text\n") == ["One", "Two", "", "text"]
    assert texts("a.jsonl", '{"text": "One"}\n\n{}\n{"text": "Two"}\n') == ["One", None, "Two"]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_text_that_equals_its_columns_name_is_a_row(run_both, kind):
    table = pd.DataFrame({"text": [*TEXTS, "text"], "note": "seen"})
    assert run_both(write(table, kind), table) is None


@pytest.mark.parametrize("kind", ["csv", "tsv"])
def test_a_line_break_in_every_text_splits_no_row(run_both, kind):
    table = pd.DataFrame({"id": list("abc"), "text": "Dear all,\nit is late.", "note": "seen"})
    assert run_both(write(table, kind), table) is None


CELLS = st.sampled_from([*TEXTS, " ", "NA", "007", "a, b; c", 'say "no"', "x\ny", "é\tü"])


@settings(max_examples=40)
@given(
    kind=st.sampled_from(FORMATS),
    columns=st.sampled_from([["text"], ["text", "note"], ["id", "text", "note"]]),
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=7),
)
def test_any_table_keeps_its_rows_or_is_refused_with_a_cause(run_both, kind, columns, rows):
    table = pd.DataFrame(rows, columns=["id", "text", "note"])[columns]
    name = write(table, kind)
    if kind == "xlsx" or (kind, columns) == ("typed.csv", ["text"]):
        # These files hold no trace of empty rows at their ends.
        table = table[(table != "").any(axis=1)[::-1].cummax()[::-1]]
    if refusal := run_both(name, table):
        assert refusal.startswith(f"skbert: error: Cannot read {name!r}. ")
        assert re.search("holds no words|no rows|sheets are empty|line [0-9]+ has", refusal)
        assert refusal.count("\n") == 1


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("columns", [["label"], ["id", "label"]])
def test_labels_stay_with_their_vectors(command, kind, columns):
    labels = np.array(["x", "y", "", "y", "x", "x", "", "", "y", "x", "y", "y"])
    vectors = np.random.default_rng(0).normal(size=(12, 2))
    np.save("vectors.npy", vectors)
    name = write(pd.DataFrame({"id": "", "label": labels})[columns], kind)
    found = command("score", "vectors.npy", "--labels", name, "--json").json
    expected = DiscriminabilityScorer("h_score").score(vectors[labels != ""], labels[labels != ""])
    assert (found["n_rows"], found["best_score"]) == (9, pytest.approx(expected))


def test_a_column_without_a_name_is_not_remembered_by_its_place(command, search, data):
    data[["text", "label"]].to_csv("bare.csv", index=False, header=False)
    assert search("--layers", "1", "--save", "model", file="bare.csv").status == 0
    expected = skbert.load("model").predict(data.text).tolist()
    data[["text"]].to_csv("numbered.csv")
    data[["user", "text"]].to_csv("moved.csv", index=False, header=False)
    for name, column in (("numbered.csv", "text"), ("moved.csv", "column 2")):
        err = command("predict", "model", name, "--output", "out.csv").err
        assert pd.read_csv("out.csv").prediction.tolist() == expected
        assert f"texts are in {column!r}" in err


def test_a_column_must_hold_words_unless_it_is_asked_for(command, fitted):
    skbert.save(fitted[0], "model", metadata=skbert.ModelMetadata(text_column="Subject"))

    def predict(*options, **columns):
        pd.DataFrame(columns).to_csv("new.csv", index=False)
        return command("predict", "model", "new.csv", *options)

    texts, numbers = TEXTS[:3:2], [1, 2]
    assert "texts are in 'Subject'" in predict(Subject=["Late", "Cold"], body=texts).err
    assert "texts are in 'body'" in predict(Subject=numbers, body=texts).err
    refused, asked = (predict(*o, text=numbers, body=texts) for o in ([], ["--text", "text"]))
    assert (refused.status, asked.status) == (1, 0)
    assert "Column 'text' holds no words" in refused.err
    assert "Column 'text' holds no words" in asked.err
