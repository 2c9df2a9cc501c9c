import html
import io
import re
from pathlib import Path

import pandas as pd
import pytest

import skbert
from tests.corpus import as_conllu, tagged_words

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
X, Y = tagged_words()


@pytest.fixture
def search(command, bert):
    Path("words.conllu").write_text(as_conllu(X, Y), encoding="utf-8")
    options = "--model", bert, "--cv", 3, "--layers", "0,2", "--quiet"
    return lambda *more: command("search", "words.conllu", *options, *more)


def test_the_report_has_the_scores_and_the_code_that_gives_them(search):
    Path("words.conllu").write_text(re.sub(r"(?<=[\t ])I\b", "<script>", as_conllu(X, Y)), "utf-8")
    options = "--label", "upos", "--control", "--pooling", "first", "--json"
    found = search(*options, "--report", "r.html").json
    assert (found["n_rows"], found["n_texts"]) == (len(X), 40)
    assert list(found["baselines"]) == ["majority", "per_word"]
    assert search(*options).json == found
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<h2>Selectivity</h2>" in page
    assert "⟦" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    names = {}
    exec(html.unescape(re.search('id="code">(.*?)</code>', page, re.S)[1]), names)
    expected = [row["selectivity"] for row in found["layers"]]
    assert names["search"].summary().selectivity.tolist() == pytest.approx(expected)


def test_the_saved_model_tags_new_spans(search, command):
    assert search("--label", "Case", "--save", "m.skbert").status == 0
    new, labels = (part[len(X) :] for part in tagged_words(45))
    expected = skbert.load("m.skbert").predict(new).tolist()
    assert set(expected) == {"Upper", "Lower"}
    Path("new.conllu").write_text(as_conllu(new, labels), encoding="utf-8")
    new[["end", "text", "start"]].to_csv("new.csv", index=False)
    for name in ("new.conllu", "new.csv"):
        table = pd.read_csv(io.StringIO(command("predict", "m.skbert", name).out))
        assert table.prediction.tolist() == expected
        assert table.start.tolist() == new.start.tolist()
    new.to_parquet("new.parquet")
    for name in ("new.conllu", "new.parquet"):
        assert command("predict", "m.skbert", name, "--output", "out.parquet").status == 0
        assert pd.read_parquet("out.parquet").prediction.tolist() == expected

    words, y = skbert.datasets.read_conll("new.conllu", label="Case")
    found = command("evaluate", "m.skbert", "new.conllu", "--json").json
    assert found["scores"]["accuracy"] == skbert.load("m.skbert").score(words, y)
    assert found["n_rows_trained_on"] == 0
    found = command("evaluate", "m.skbert", "words.conllu", "--json").json
    assert found["n_rows_trained_on"] == found["n_rows"]

    new.assign(end=[*new.end[:-1], 999]).to_csv("bad.csv", index=False)
    outcome = command("predict", "m.skbert", "bad.csv", "--output", "out.csv")
    assert f"to 999 (data row {len(new)}) lies outside" in outcome.err
    assert not Path("out.csv").exists()
    new[["text"]].to_csv("texts.csv", index=False)
    assert (
        "needs the columns text, start and end" in command("predict", "m.skbert", "texts.csv").err
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "Tense"], "No word has a value for 'Tense'. Set --label to"),
        (["--label", "upos", "--label", "xpos"], "has one label"),
        (["--text", "form"], "--text is for tables"),
        (["--probe", "fine-tune"], "is for whole texts"),
        (["--pooling", "cls"], "pooling must be one of"),
        (["--cv", 50], "only 40 text(s)"),
        (["--task", "regression"], "The label on line 2 is not a number"),
    ],
)
def test_a_mistake_is_one_line(search, options, message):
    outcome = search(*options)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert message in outcome.err


def test_a_word_without_a_token_is_named_by_its_line(search):
    Path("words.conllu").write_text(
        "1\t\u200b\t_\tLONG\t_\t_\t0\t_\t_\t_\n\n" + as_conllu(X, Y), "utf-8"
    )
    assert "(on line 1) holds no token" in search().err


def test_words_and_texts_are_not_mistaken_for_each_other(search, command, data):
    for arguments in (["fit"], ["score"], ["embed", "--output", "x.npy"]):
        assert "use 'skbert search'" in command(*arguments, "words.conllu").err
    assert "--control is for tagged words" in command("search", "data.csv", "--control").err
