"""The scripts that reproduce the papers store their results, and resume."""

import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest

from tests.processes import ROOT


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
