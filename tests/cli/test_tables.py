"""A whole table through each command: several texts, features and times."""

import html
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skbert
from skbert.datasets import inputs_of, read_table
from tests.processes import ROOT
from tests.tickets import tickets

TEXTS = "--text", "summary", "--text", "description"
FEATURES = "--feature", "reporter", "--feature", "points", "--feature", "urgent"
TABLE, NEW = tickets(), tickets(300, seed=1)


@pytest.fixture
def fit(command, bert):
    TABLE.to_csv("train.csv", index=False)
    NEW.iloc[:, ::-1].to_csv("new.csv", index=False)
    usual = "--label", "team", "--model", bert, "--kinds", "ngrams", "--cv", 3, "--save", "model"
    return lambda *options, file="train.csv": command("fit", file, *usual, *options)


def probabilities(command, file, *options):
    done = command("predict", "model", file, "--output", "out.csv", *options)
    assert done.status == 0, done.err
    return pd.read_csv("out.csv").filter(like="probability_")


def test_a_table_goes_from_the_file_to_the_service(fit, command):
    done = fit(*TEXTS, *FEATURES, "--time", "date", "--json", "--report", "page.html")
    assert (done.json["n_rows"], done.json["by_time"]) == (240, True)
    assert "'reporter' is read as categories: 4 distinct" in done.err
    assert "'points' is read as numbers" in done.err
    model = skbert.load("model")
    assert skbert.metadata_of(model).feature_columns == ["reporter", "points", "urgent"]
    expected = model.predict_proba(NEW)
    assert_allclose(probabilities(command, "new.csv"), expected, atol=1e-7)
    scores = command("evaluate", "model", "new.csv", "--json").json["scores"]
    assert scores["accuracy"] == pytest.approx(model.score(NEW, NEW.team))
    assert scores["accuracy"] > 0.9

    check = command("export", "model", "out", "--check", "new.csv", "--json").json
    assert check["exported_score"] == scores["accuracy"]
    assert command("export", "model", "again").out.endswith("again/predict.py < rows.csv\n")
    rows = NEW.to_json(orient="records", lines=True)
    for lines in (rows, Path("new.csv").read_text()):
        out = subprocess.check_output([sys.executable, "out/predict.py"], input=lines, text=True)
        answers = [json.loads(line)["probabilities"] for line in out.splitlines()]
        assert_allclose(answers, expected, atol=1e-4)
    client = runpy.run_path(ROOT / "examples/serve/service.py")["create_app"]("out").test_client()
    some = [json.loads(line) for line in rows.splitlines()[:9]]
    answer = client.post("/predict", json={"rows": some}).json
    assert_allclose(answer["probabilities"], expected[:9], atol=1e-4)
    del some[4]["points"]
    refused = client.post("/predict", json={"rows": some})
    assert (refused.status_code, "'points'" in refused.json["error"]) == (400, True)

    (code,) = re.findall(r'<code id="code">(.*)</code>', Path("page.html").read_text(), re.S)
    exec(html.unescape(code), names := {})
    assert names["search"].best_score_ == pytest.approx(done.json["best_score"])


def test_every_format_gives_the_same_answers(fit, command):
    assert fit(*TEXTS, *FEATURES).status == 0
    expected = skbert.load("model").predict_proba(NEW)
    NEW.to_csv("german.csv", index=False, sep=";", decimal=",")
    NEW.rename(columns=str.upper).to_excel("new.xlsx", index=False)
    NEW.to_parquet("new.parquet")
    NEW.to_json("new.jsonl", orient="records", lines=True)
    for file in ("german.csv", "new.xlsx", "new.parquet", "new.jsonl"):
        assert_allclose(probabilities(command, file), expected, atol=1e-7)
    TABLE.to_csv("german.csv", index=False, sep=";", decimal=",")
    assert fit(*TEXTS, *FEATURES, file="german.csv").status == 0
    assert_allclose(probabilities(command, "new.csv"), expected, atol=1e-7)


def test_a_missing_column_or_a_bad_number_is_named(fit, command):
    fit(*TEXTS, *FEATURES)
    for column in ("description", "points"):
        NEW.drop(columns=column).to_csv("lacks.csv", index=False)
        for name in ("predict", "evaluate"):
            assert f"no column '{column}'" in command(name, "model", "lacks.csv").err
    NEW.assign(points=[*NEW.points[:-1], "big"]).to_csv("bad.csv", index=False)
    done = command("predict", "model", "bad.csv", "--output", "out.csv")
    assert re.search(r"'points' .* data row 300 is 'big'", done.err)
    assert not Path("out.csv").exists()
    NEW[:1].assign(points="1,250").to_csv("one.csv", index=False)
    assert "1.25. Pass --decimal . or --decimal ," in command("predict", "model", "one.csv").err
    expected = skbert.load("model").predict_proba(NEW[:1].assign(points=1.25))
    assert_allclose(probabilities(command, "one.csv", "--decimal", ","), expected, atol=1e-7)


@pytest.mark.parametrize("second", ["--text", "--text-pair"])
def test_a_row_with_any_text_is_a_row(fit, command, second):
    table = TABLE.copy()
    table.loc[[0, 1], "summary"] = None  # the first has no description either
    table.to_csv("gaps.csv", index=False)
    done = fit("--text", "summary", second, "description", "--json", file="gaps.csv")
    assert (done.json["n_rows"], done.json["n_rows_left_out"]) == (239, 1)
    is_answered = probabilities(command, "gaps.csv").notna().all(axis=1)
    assert is_answered.tolist() == [False] + [True] * 239


def test_a_layer_search_reads_several_texts_and_times_too(fit, command, bert):
    options = "--label", "team", "--model", bert, "--layers", 0, "--cv", 2, "--save", "model"
    assert command("search", "train.csv", *TEXTS, *options, "--time", "date", "--json").json[
        "by_time"
    ]
    documents = (NEW.summary + ("\n" + NEW.description).fillna("")).tolist()
    expected = skbert.load("model").predict_proba(documents)
    assert_allclose(probabilities(command, "new.csv"), expected, atol=1e-5)
    assert command("evaluate", "model", "new.csv", "--json").json["n_rows"] == 300


def test_fit_says_what_else_the_file_offers(fit):
    assert "pass --text summary --text description" in fit().err
    TABLE.assign(id=range(240), site="x").to_csv("train.csv", index=False)
    said = fit("--text", "summary").err
    assert "pass --text summary --text description" in said
    assert "could help: 'reporter' (category), 'points' (number), 'urgent' (boolean). " in said
    assert "pass --time date" in said
    said = fit(*TEXTS, *FEATURES, "--time", "date").err
    assert not re.search("could help|pass --time|pass --text|gives the label", said)


def test_leaks_are_refused_or_named(fit, command):
    assert "own column cannot be a feature" in fit(*TEXTS, "--feature", "team").err
    TABLE.rename(columns={"team": "label"}).to_csv("named.csv", index=False)
    assert "own column cannot" in command("fit", "named.csv", *TEXTS, "--feature", "label").err
    TABLE.assign(label=TABLE.team).to_csv("train.csv", index=False)
    done = fit(*TEXTS, "--feature", "label")
    assert (done.status, "'label' alone gives the label away" in done.err) == (0, True)


def test_ambiguous_dates_name_their_line_and_the_option(fit):
    dates = [f"{1 + k % 12}/{1 + k // 24}/2024" for k in range(240)]
    TABLE.assign(date=dates).to_csv("train.csv", index=False)
    said = fit(*TEXTS, "--time", "date").err
    assert re.search("'2/1/2024' in line 3 could .* Pass --dayfirst or --no-dayfirst", said)
    assert "to 2024-10-12" in fit(*TEXTS, "--time", "date", "--dayfirst").err


def test_a_feature_may_have_any_name(tmp_path):
    names = ["text", "title", "label", "time", "place", "line", "y"]
    rows = [["Some words", "A title", "a", "b", "007", "1.5", "x"]] * 2
    pd.DataFrame(rows, columns=names).to_csv(tmp_path / "a.csv", index=False)
    table = read_table(tmp_path / "a.csv", text=["title", "text"], label="y", features=names[2:6])
    assert table.text.tolist() == ["A title\nSome words"] * 2
    assert inputs_of(table).iloc[0].to_dict() == dict(zip(names[:6], rows[0], strict=False))
