"""The scripts that reproduce the papers store their results, and resume."""

import json
import runpy
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest

from skbert.exceptions import DataWarning
from tests.models import write_model
from tests.processes import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples/papers")

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples/papers" / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_table_two_computes_only_the_missing_cells(run, bert, demo, tmp_path):
    data, cells = tmp_path / "data.csv", tmp_path / "cells.jsonl"
    demo[:20].assign(label=np.arange(20) % 2).to_csv(data, index=False)
    options = [
        data,
        cells,
        "--model",
        bert,
        "--layers",
        1,
        "--folds",
        3,
        "--classifiers",
        "shallow",
    ]
    run("table_two.py", *options)
    first = cells.read_text()
    cells.write_text(first + '{"model": "killed whi')
    assert run("table_two.py", *options, "bilstm", "fine-tune").count("'fold': 3") == 2
    lines = cells.read_text().splitlines(keepends=True)
    assert lines[0] == first
    assert [json.loads(line)["classifier"] for line in lines[2:]] == ["bilstm", "fine-tune"]
    demo[20:40].assign(label=np.arange(20) % 2).to_csv(data, index=False)
    assert run("table_two.py", *options).count("'fold': 3") == 1


def test_the_multitask_runs_resume(run, bert, demo, tmp_path):
    single = pd.DataFrame({"text": demo.text[:20], "label": np.arange(20) % 2})
    pairs = single.rename(columns={"text": "text_a"}).assign(text_b=demo.text[20:40].tolist())
    for task, table in {"sst5": single, "cfimdb": single, "quora": pairs, "sts": pairs}.items():
        for side in ("train", "dev"):
            table.to_csv(tmp_path / f"{task}-{side}.csv", index=False)
    options = [tmp_path, tmp_path / "runs.jsonl", "--model", bert, "--seeds", 1, "--parts"]
    assert run("multitask.py", *options, "ablation").count("'run':") == 6
    output = run("multitask.py", *options, "ablation", "single")
    assert output.count("'run':") == 4
    assert "sequential, no mix" in output


def test_all_the_geometry_figures_are_drawn(run, tmp_path, demo):
    pytest.importorskip("gensim")
    matplotlib.use("agg")
    model = write_model(tmp_path / "model", num_hidden_layers=1)
    words = ["the", "and", "you", "for"]
    (tmp_path / "wiki-text8-style.txt").write_text(" ".join(demo.text[:200]).lower())
    (tmp_path / "questions-words.txt").write_text(f": some\n{' '.join(words)}\n")
    demo[:60].to_csv(tmp_path / "emotion-8964.csv", index=False)
    cell = {"model": model, "data": "", "layer": 1, "fold": 0}
    cell |= {"accuracy": 0.5, "balanced": 0.4, "adjusted": 0.3}
    lines = [json.dumps(cell | {"classifier": name}) for name in ("shallow", "bilstm", "fine-tune")]
    (tmp_path / "cells").write_text("\n".join(lines))
    options = ["--model", model, "--cells", tmp_path / "cells", "--words", *words[:3]]
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        run("geometry_figures.py", tmp_path, tmp_path / "out", *options)
    expected = {f"figure-{number}.png" for number in range(2, 13)} | {"table-1.csv"}
    assert expected <= {path.name for path in (tmp_path / "out").iterdir()}
