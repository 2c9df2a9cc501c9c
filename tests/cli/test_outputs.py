"""One output that fails loses none of the others."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

import skbert
from skbert.cli import main
from tests.processes import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")


@pytest.fixture(params=["fit", "search"])
def arguments(request, bert, data):
    own = ["--kinds", "ngrams"] if request.param == "fit" else ["--layers", "0"]
    outputs = "--cv 2 --save model --report page.html --no-cache"
    return [request.param, "data.csv", "--model", bert, *own, *outputs.split()]


def in_process(arguments, out, err):
    with redirect_stdout(out), redirect_stderr(err):
        return main(list(map(str, arguments)))


def in_subprocess(arguments, out, err):
    """Only a process of its own shows that Python does not fail on the stream as it exits."""
    command, path = [sys.executable, "-m", "skbert", *arguments], {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, stdout=out, stderr=err, env=os.environ | path).returncode


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("run", [in_process, pytest.param(in_subprocess, marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["closed pipe", "full"])
def test_broken_standard_streams_lose_neither_model_nor_page(
    command, arguments, fault, run, tmp_path
):
    reader, pipe = os.pipe()
    os.close(reader)
    log = tmp_path / "log"
    with (
        Path("/dev/full").open("w") as full,
        os.fdopen(os.dup(pipe), "w") as closed_out,
        os.fdopen(pipe, "w") as closed_err,
        log.open("w") as err,
    ):
        status = run(arguments, *((full, err) if fault == "full" else (closed_out, closed_err)))
    assert status == (1 if fault == "full" else 141)
    # Triton, which comes with torch's CUDA build, may list its own leaks as Python exits.
    said = log.read_text().partition("nanobind: leaked")[0]
    assert fault != "full" or said.endswith("standard output: No space left on device.\n")
    assert len(skbert.load(tmp_path / "model").predict(["A text."])) == 1
    assert "Confusion matrix" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("broken", ["save", "report"])
def test_a_failed_output_is_an_error_and_the_others_are_written(
    command, arguments, broken, monkeypatch
):
    def fails(*given, **options):
        raise OSError("No room.")

    monkeypatch.setattr(skbert, broken, fails, raising=False)
    status, out, err = command(*arguments, "--json")
    assert (status, err.count("error: No room.")) == (1, 1)
    assert (Path("model").exists(), Path("page.html").exists()) == (
        broken != "save",
        broken == "save",
    )
    assert broken == "report" or json.loads(out)["n_rows"] == 120


def test_signs_as_labels_are_written_as_they_are_and_formulas_are_not(command, bert, data):
    names = ["+", "-", "+/-", "--", "-1+1", "=A1"]
    texts = [
        f"{word} {k}"
        for k in range(9)
        for word in ("train", "door", "coffee", "bike", "tea", "map")
    ]
    pd.DataFrame({"text": texts, "label": names * 9}).to_csv("signs.csv", index=False)
    command("fit", "signs.csv", "--model", bert, "--kinds", "ngrams", "--cv", 2, "--save", "model")
    table = pd.read_csv(io.StringIO(command("predict", "model", "signs.csv").out))
    assert (
        table.prediction[:6].tolist() == table.label[:6].tolist() == [*names[:4], "'-1+1", "'=A1"]
    )
