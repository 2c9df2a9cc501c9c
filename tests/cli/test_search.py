import os
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV
from skbert.backends import Checkpoint
from skbert.cache import _stores
from skbert.datasets import read_table
from skbert.encoder import _encoder
from skbert.exceptions import DataWarning
from skbert.model_selection._fitters import ProbeFitter
from skbert.reporting._text import figures_for
from tests.models import N_BLOCKS
from tests.processes import run_python

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.mark.parametrize(
    ("options", "params"),
    [
        ([], {}),
        (
            ["--scoring", "f1_macro", "--tolerance", "0.5"],
            {"scoring": "f1_macro", "tolerance": 0.5},
        ),
        (["--group", "USER", "--probe", "ridge"], {"probe": "ridge"}),
        (
            ["--class-weight", "balanced", "--layers", "1,-1"],
            {"class_weight": "balanced", "layers": [1, -1]},
        ),
    ],
)
def test_it_gives_and_saves_what_the_library_gives(search, bert, data, options, params):
    found = search("--json", "--save", "model", *options).json
    expected = LayerSearchCV(BertLayerFeaturizer(bert), cv=3, **params)
    expected.fit(data.text, data.label, groups=data.user if "--group" in options else None)
    assert (found["n_rows"], found["classes"]) == (120, expected.classes_.tolist())
    assert found["best_params"] == expected.best_params_
    assert (found["best_layer"], found["best_score"]) == (
        expected.best_layer_,
        expected.best_score_,
    )
    assert found["baselines"] == expected.baselines_
    assert found["layers"] == expected.summary().to_dict("records")
    saved = skbert.load("model")
    assert_allclose(
        saved.decision_function(data.text), expected.decision_function(data.text), atol=1e-3
    )


def test_with_no_file_it_prints_a_table_for_the_demo_data(command, bert):
    status, out, err = command("search", "--model", bert, "--probe", "ridge")
    assert status == 0
    assert out.startswith("600 texts in 6 classes")
    assert [line.split()[0] for line in out.splitlines()[3 : 4 + N_BLOCKS]] == list("01234")
    assert "0.167  always the commonest label" in out
    assert "Word counts beat the chosen layer" in out
    assert "model-labelled" in err
    assert "Encoding" in err
    assert "Encoding" not in out


def test_numbers_with_decimal_commas_are_a_regression(search, data):
    table = data.assign(label=data.text.str.len() / 8)
    table.to_csv("points.csv", index=False)
    table.to_csv("commas.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    found = search("--json", "--no-cache", file="commas.csv").json
    assert (found["task"], found["scoring"], found["classes"]) == ("regression", "r2", None)
    assert found == search("--json", "--no-cache", file="points.csv").json


def test_whole_numbers_are_classes_unless_told(search, data):
    data.assign(label=np.arange(120) % 2).to_csv("two.csv", index=False)
    assert search("--json", "--scoring", "f1", file="two.csv").json["classes"] == ["0", "1"]
    assert search("--json", "--scoring", "r2", file="two.csv").json["task"] == "regression"
    data.assign(label=["007", "7", "NA"] * 40).to_csv("codes.csv", index=False)
    assert search("--json", file="codes.csv").json["classes"] == ["007", "7", "NA"]


def test_a_second_run_encodes_and_fits_nothing(search, data, work, monkeypatch):
    data.assign(label=["rare", *data.label[1:]]).to_csv("data.csv", index=False)
    first = search("--json").json
    (warning,) = first["warnings"]
    assert "'rare' has 1" in warning
    assert sum(work) == 120 * N_BLOCKS
    skbert.clear_cache()
    with monkeypatch.context() as patch:
        patch.setattr(ProbeFitter, "fit_folds", None)
        assert search("--json").json == first
    assert search("--json", "--group", "user").json["layers"] != first["layers"]
    with closing(sqlite3.connect("home/skbert-cache.sqlite3")) as database, database:
        change = "CAST(replace(value, '0.', '1.') AS BLOB) WHERE key >= x'FFFF'"
        assert database.execute(f"UPDATE entries SET value = {change}").rowcount
    again = search("--json").json
    assert "has damaged entries, which are computed again" in again["warnings"].pop()
    assert again == first
    assert sum(work) == 120 * N_BLOCKS


def test_other_rows_options_or_weights_are_searched_anew(search, data, model_folder):
    data.assign(label=data.label.to_numpy()[::-1]).to_csv("other.csv", index=False)
    quick = ["--json", "--probe", "ridge"]
    changes = [[], ["--cv", 4], ["--pooling", "max"], ["--model", model_folder("minilm")]]
    runs = [search(*quick, *change) for change in changes] + [search(*quick, file="other.csv")]
    assert len({str(run.json["layers"]) for run in runs}) == 5
    assert not any("Probing: 15 of 15 folds" in run.err for run in runs)
    assert "Probing: 15 of 15 folds are those of an earlier run" in search(*quick).err


def test_an_interrupted_run_carries_on(search, work, monkeypatch):
    run_job = _encoder.run_job

    def killed(job, settings):
        if work:
            os.kill(os.getpid(), signal.SIGTERM)
        return run_job(job, settings)

    with monkeypatch.context() as patch:
        patch.setattr(_encoder, "run_job", killed)
        status, out, err = search("--report", "report.html")
    assert (status, out) == (143, "")
    assert err.endswith("interrupted. Run the same command to carry on.\n")
    assert 0 < len(work) < 120
    assert search().status == 0
    assert len(work) == 120


def test_where_the_cache_is(search, command, tmp_path):
    assert search("--no-cache").status == 0
    assert command("cache", "--json").json["entries"] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]
    search("--cache", "user")
    assert not Path("home").exists()
    info = command("cache", "--cache", "user", "--json").json
    assert info["entries"] == 120 * (N_BLOCKS + 1)
    Path("user/mine.txt").touch()
    assert "vectors   0" in command("cache", "clear", "--cache", "user").out
    assert "earlier run" not in search("--cache", "user").err
    assert Path("user/mine.txt").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--text", "body"], "no column 'body'. Name one of 'text', 'label', 'user' with --text,"),
        (["--text", "user", "--label", "text"], "120 distinct labels in 120 rows"),
        (["--cv", "1"], "--cv: expected a whole number, 2 or more"),
        (["--cv", "100"], "too few for 100 folds"),
        (["--cv", "8", "--group", "user"], "only 7 group(s)"),
        (["--tolerance", "nan"], "--tolerance: expected"),
        (["--scoring", "f1-macro"], "Try f1_macro"),
        (["--scoring", "f1"], "Use f1_macro"),
        (["--scoring", "r2"], "Correct it, or pass --task classification."),
        (["--layers", "9"], "9"),
        (["--group", "label"], "With labels as groups"),
        (["--report", "out.pdf"], "End --report in .html"),
        (["--model", "./nowhere"], "There is no folder './nowhere'"),
        (["--report", "nowhere/report.html"], "folder does not exist"),
        (["--save", "."], "is a folder"),
        (["--save", "./data.csv"], "is an input"),
        (["--save", "a", "--report", "./a"], "Two outputs"),
        (["--cache", "data.csv"], "is a file"),
        (["--unknown"], "unrecognized arguments"),
    ],
)
def test_a_mistake_is_one_line_before_any_encoding(search, work, tmp_path, options, message):
    status, out, err = search(*options)
    assert status in (1, 2)
    assert (out, work, err.count("\n")) == ("", [], 1), err
    assert err.startswith("skbert: error: ")
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_more_than_the_cache_holds_is_refused(search, monkeypatch):
    monkeypatch.setattr(_stores, "_USER_FOLDER_BYTES", 10**4)
    assert "Pass --cache DIR" in search().err


@pytest.mark.parametrize(
    ("baselines", "opening", "offers_cheaper"),
    [
        ({"majority": 0.2, "tfidf": 0.5}, "Use layer 1. ", True),
        ({"majority": 0.2, "tfidf": None}, "Use layer 1. ", True),
        ({"majority": 0.2, "tfidf": 0.705}, "Use layer 1, or word counts.", False),
        ({"majority": 0.2, "tfidf": 0.8}, "Word counts beat", False),
        (
            {"majority": 0.69, "tfidf": 0.5},
            "Layer 1 is the choice, but it is not clearly better",
            False,
        ),
    ],
)
def test_the_recommendation_follows_the_figures(baselines, opening, offers_cheaper):
    layers = [
        {"layer": k, "score": score, "score_se": 0.01, "chosen": k == 1, "tied_with_best": k < 2}
        for k, score in enumerate([0.69, 0.7, 0.6])
    ]
    X, y = np.random.default_rng(0).normal(size=(20, 3, 2)), np.arange(20) % 2
    result = LayerSearchCV("precomputed", cv=2, refit=False).fit(X, y).result()
    result |= {"layers": layers, "baselines": baselines, "best_score": 0.7}
    words = skbert.report(result).recommendation
    assert words.startswith(opening)
    assert "The last layer, which most tools use, scores 0.600." in words
    assert ("Layer 0 is cheaper" in words) == offers_cheaper


def test_tiny_errors_keep_their_digits():
    figure = figures_for("neg_mean_squared_error", -3.14e-6)
    assert figure(-3.14e-6) == "-0.00000314"


def test_an_error_carries_the_warning_that_explains_it(search, data):
    data.assign(label=data.label.mask(data.label.duplicated())).to_csv("data.csv", index=False)
    assert "Note: Left out 114 of 120 rows with no label" in search().err


def test_help_imports_no_library():
    code = """
        import contextlib, sys
        from skbert.cli import main
        for command in ("search", "predict", "score", "embed", "cache"):
            with contextlib.suppress(SystemExit):
                main([command, "--help"])
        assert not {"numpy", "pandas", "sklearn", "torch"} & set(sys.modules)
    """
    assert run_python(code).count("usage: skbert") == 5
    version = subprocess.check_output([sys.executable, "-m", "skbert", "--version"], text=True)
    assert version == f"skbert {skbert.__version__}\n"


def test_three_lines_of_python_give_the_same_report(search, bert, data):
    data.loc[5, "label"] = None
    data.to_csv("data.csv", index=False)
    found = search("--json", "--report", "command.html").json
    with pytest.warns(DataWarning, match="Left out 1 of"):
        table = read_table("data.csv", line_numbers=True, verbose=False).set_index("line")
    fitted = LayerSearchCV(BertLayerFeaturizer(bert), cv=3).fit(table.text, table.label)
    flags = lambda name, value: f"--{name.replace('_', '-')} {value[1:-1]}"  # noqa: E731
    report = skbert.report(
        fitted, table.text, table.label, warnings=found["warnings"], word_option=flags
    )
    report.write_html("python.html")
    assert report.to_dict() == found
    assert Path("python.html").read_bytes() == Path("command.html").read_bytes()


def test_saving_fits_and_loads_once(search, monkeypatch):
    counts = Counter()
    for owner, name in ((LogisticRegression, "fit"), (Checkpoint, "load_model")):
        original = getattr(owner, name)
        counting = lambda *a, name=name, call=original, **k: counts.update([name]) or call(*a, **k)  # noqa: E731
        monkeypatch.setattr(owner, name, counting)
    search("--json")
    counts.clear()
    skbert.clear_cache()
    assert search("--save", "model", "--include-encoder").status == 0
    assert counts == {"fit": 1, "load_model": 1}


def test_a_recalled_search_does_not_repeat_a_cache_warning(search):
    Path("home").mkdir()
    Path("home/skbert-cache.sqlite3").write_text("damaged" * 99)
    assert "is damaged" in search().err
    status, _, err = search()
    assert (status, "earlier run" in err, "damaged" in err) == (0, True, False)


def test_users_text_is_not_taken_for_an_option(search, data):
    data.rename(columns={"user": "task='x' {option}"}).to_csv("data.csv", index=False)
    assert """'label', "task='x' {option}" with --text,""" in search("--text", "body").err
