import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skbert
from skbert.utils.sklearn_versions import logistic_regression
from tests.export.helpers import load


@pytest.fixture
def model(bert, data, tmp_path):
    """Its classes are numbers, which a file holds as text."""
    data["label"] = data.label.factorize()[0]
    data.to_csv(tmp_path / "data.csv", index=False)
    steps = make_pipeline(
        skbert.BertLayerFeaturizer(bert, layer=1), logistic_regression(100, max_iter=5000)
    )
    skbert.save(steps.fit(data.text, data.label), tmp_path / "model")
    return steps


def test_export_reports_both_scores(command, model, data, tmp_path):
    found = command("export", "model", "out", "--quantize", "int8", "--check", "data.csv", "--json")
    predicted = load(tmp_path / "out").predict(data.text)
    assert found.json["n_texts"] == 120
    assert found.json["original_score"] == model.score(data.text, data.label) > 0.5
    assert found.json["exported_score"] == np.mean(predicted == data.label)
    said = command("export", "model", "out", "--check", "data.csv").out
    assert f"accuracy is {found.json['original_score']:.3f}" in said
    assert said.endswith("Next: python out/predict.py < texts.txt\n")


def test_a_featurizer_exports_too_and_a_folder_in_use_is_kept(command, bert, data, tmp_path):
    skbert.save(skbert.BertLayerFeaturizer(bert).fit(data.text), tmp_path / "model")
    assert "built-in texts" in command("export", "model", "out").out
    assert load(tmp_path / "out").predict(["A text."]).shape == (1, 32)
    (tmp_path / "out/config.json").write_text("{}")
    status, _, error = command("export", "model", "out")
    assert (status, (tmp_path / "out/config.json").read_text()) == (1, "{}")
    assert "'out' is not empty" in error
