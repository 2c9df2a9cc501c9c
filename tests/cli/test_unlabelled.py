"""A file's rows without a label, and --unlabelled, from the fit to a pruned export."""

import json
from pathlib import Path

import pandas as pd
import pytest

import skbert
from tests.topics import keyword_texts

X, Y = keyword_texts(150)
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")


@pytest.fixture
def given(command, monkeypatch):
    """Run skbert fit as far as the search, and return the unlabelled texts that it gets."""

    def run(*arguments):
        found = []

        def fit(self, X, y, unlabelled, **others):
            found.append(unlabelled)
            raise ValueError("That is far enough.")

        monkeypatch.setattr(skbert.ModelSearchCV, "fit", fit)
        outcome = command("fit", *arguments)
        return found[0] if found else outcome.err

    return run


def write(name, n_labelled=30, **columns):
    table = pd.DataFrame(columns or {"message": X[:60]})
    table.assign(label=pd.Series(Y[:n_labelled])).to_csv(name, index=False)


def test_the_files_own_rows_and_another_file(given):
    write("data.csv")
    pd.DataFrame({"note": X[60:70], "message": [*X[70:79], ""]}).to_excel("more.xlsx", index=False)
    Path("lines.txt").write_text("\n".join(X[80:90]))
    assert given("data.csv") == X[30:60]
    assert given("data.csv", "--unlabelled", "more.xlsx") == X[30:60] + X[70:79]
    assert given("data.csv", "--unlabelled", "lines.txt") == X[30:60] + X[80:90]


def test_a_label_that_means_none(given):
    pd.DataFrame({"text": X[:60], "label": [*Y[:40], *["?"] * 20]}).to_csv("data.csv", index=False)
    assert given("data.csv", "--missing-label", "?") == X[40:60]


def test_pairs_and_several_columns(given):
    write("data.csv", a=X[:40], b=X[40:80], size=[*range(30), *["unknown"] * 10])
    pd.DataFrame({"b": ["y"], "a": ["x"]}).to_csv("more.csv", index=False)
    read = ["data.csv", "--unlabelled", "more.csv", "--text", "a"]
    pairs = [*zip(X[30:40], X[70:80], strict=True), ("x", "y")]
    assert given(*read, "--text-pair", "b") == pairs
    assert given(*read, "--text", "b", "--feature", "size") == list(map("\n".join, pairs))


def test_a_file_that_cannot_be_read_is_named_before_any_work(given):
    write("data.csv")
    pd.DataFrame({"a": X[:30], "b": X[30:60]}).to_csv("more.csv", index=False)
    error = given("data.csv", "--unlabelled", "more.csv")
    assert "'a'" in error
    assert "For --unlabelled, save it as UTF-8 CSV with the texts in 'message'." in error
    assert "--text" not in error
    assert "gone.csv" in given("data.csv", "--unlabelled", "gone.csv")
    assert "is an input" in given("data.csv", "--unlabelled", "more.csv", "--save", "more.csv")


def test_fit_refit_and_export(command, bert):
    write("data.csv", message=X)
    options = ["--model", bert, "--kinds", "distilled", "--cv", 2, "--save", "m.skbert", "--json"]
    assert command("fit", "data.csv", *options).json["best_params"]["n_texts"] == 120
    write("data.csv", 60, message=X)
    assert command("refit", "m.skbert", "data.csv", "--cv", 2, "--save", "n.skbert").status == 0
    assert skbert.load("n.skbert").estimator_.n_unlabelled_ == 90
    outcome = command("export", "n.skbert", "onnx", "--prune-vocabulary", "--quantize", "int8")
    assert "int8, pruned" in outcome.out
    assert "what int8 and pruning cost" in outcome.out
    sizes = [
        len(json.loads(Path(f, "tokenizer.json").read_bytes())["model"]["vocab"])
        for f in ("onnx", bert)
    ]
    assert sizes[0] < sizes[1]
