"""Files that earlier releases wrote still open, and give the numbers that they gave."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import skbert
from tests.stored.samples import DATA, ENCODER, FOLDER, TEXTS, output_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

WITH_SAVED_MODELS = ["model-format-1"]
SETS = ["cache-format-1", *WITH_SAVED_MODELS]


def expected(folder, name):
    return json.loads((FOLDER / folder / "outputs.json").read_text())[name]


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("folder", WITH_SAVED_MODELS)
def test_saved_models(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded = skbert.load(FOLDER / folder / f"{name}.skbert")
    assert_allclose(output_of(name, loaded), expected(folder, name), atol=1e-4)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("folder", SETS)
def test_pickles_predict_and_can_be_saved(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    content = Path(folder, f"{name}.pickle").read_bytes()
    assert b"skbert." not in content, "a pickle must name classes by their public path"
    loaded = pickle.loads(content)
    skbert.save(loaded, tmp_path / "model")
    for estimator in (loaded, skbert.load(tmp_path / "model")):
        assert_allclose(output_of(name, estimator), expected(folder, name), atol=1e-4)


@pytest.mark.parametrize("folder", SETS)
def test_cache_folders_spare_all_work(folder, tmp_path, work):
    cache = shutil.copytree(FOLDER / folder / "cache", tmp_path / "cache")
    options = {"layer": "all", "cache": cache, "device": "cpu"}
    found = skbert.BertLayerFeaturizer(FOLDER / ENCODER, **options).fit_transform(TEXTS[:3])
    assert not work
    assert found.tolist() == expected(folder, "cache")
