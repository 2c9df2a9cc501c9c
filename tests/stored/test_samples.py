"""Files that earlier releases wrote still open, and give the numbers that they gave."""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skbert
from tests.neural.helpers import Record
from tests.stored.samples import (
    DATA,
    ENCODER,
    FOLDER,
    RESUMED,
    TEXTS,
    output_of,
    resumable,
    scores_of,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SETS = sorted(path.parent.name for path in FOLDER.glob("*/outputs.json"))
# Those around a logistic regression, whose clone must have the strength that was stored.
REFITTED = ("best-frozen", "best-multilabel", "command", "calibrated-search")


def samples(suffix):
    return [(path.parent.name, path.stem) for path in sorted(FOLDER.glob(f"*/*.{suffix}"))]


def check_numbers(estimator, folder, name):
    assert_allclose(output_of(name, estimator), expected(folder, name), atol=1e-4)
    if scores := expected(folder, f"{name} scores"):
        assert_allclose(scores_of(name, estimator), scores, atol=1e-4)


def check_it_is_an_estimator_here(estimator, name):
    """It may come from another version of scikit-learn, whose estimators had other parameters."""
    model = getattr(estimator, "best_estimator_", estimator)
    assert type(model).__name__ in repr(model)
    again = clone(model)
    if name in REFITTED:
        assert_allclose(output_of(name, again.fit(*DATA[name])), output_of(name, model), atol=2e-3)


def expected(folder, name):
    return json.loads((FOLDER / folder / "outputs.json").read_text()).get(name)


@pytest.mark.parametrize(("folder", "name"), samples("skbert"))
def test_saved_models(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_numbers(loaded := skbert.load(FOLDER / folder / f"{name}.skbert"), folder, name)
    check_it_is_an_estimator_here(loaded, name)


@pytest.mark.parametrize(("folder", "name"), samples("report"))
def test_pickled_reports_print_and_draw_their_page(folder, name, tmp_path, monkeypatch):
    """Each file holds a report, and what its to_dict() returned in that release."""
    monkeypatch.chdir(FOLDER)
    report, plain = pickle.loads(Path(folder, f"{name}.report").read_bytes())
    for each in (report, pickle.loads(pickle.dumps(report))):
        assert plain.items() <= each.to_dict().items()
        assert " ".join(plain["recommendation"][0].split()) in " ".join(str(each).split())
    report.write_html(tmp_path / "page.html")
    assert f"{len(TEXTS)} texts" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("folder", "name"), samples("pickle"))
def test_pickles_predict_and_can_be_saved(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    content = Path(folder, f"{name}.pickle").read_bytes()
    assert b"skbert." not in content, "a pickle must name classes by their public path"
    loaded = pickle.loads(content)
    check_it_is_an_estimator_here(loaded, name)
    skbert.save(loaded, tmp_path / "model")
    for estimator in (loaded, skbert.load(tmp_path / "model")):
        check_numbers(estimator, folder, name)


@pytest.mark.parametrize(
    ("folder", "name"),
    [(s, name) for s in SETS for name in RESUMED if expected(s, f"{name} resumed")],
)
def test_training_resumes_from_checkpoints(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    record, copy = Record(), shutil.copytree(Path(folder, "checkpoints"), tmp_path / "copy")
    fitted = resumable(name, copy).set_params(callbacks=[record]).fit(*DATA[name])
    assert record.epochs_ == [2, 3]
    assert_allclose(output_of(name, fitted), expected(folder, f"{name} resumed"), atol=1e-3)


@pytest.mark.parametrize("folder", SETS)
def test_cache_folders_spare_all_work(folder, tmp_path, work):
    cache = shutil.copytree(FOLDER / folder / "cache", tmp_path / "cache")
    options = {"layer": "all", "cache": cache, "device": "cpu"}
    found = skbert.BertLayerFeaturizer(FOLDER / ENCODER, **options).fit_transform(TEXTS[:3])
    assert not work
    assert found.tolist() == expected(folder, "cache")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*-onnx")), ids=lambda path: path.name)
def test_exports_answer_through_their_own_script_and_through_the_current_one(path):
    for script in (path / "predict.py", Path(skbert.__file__).parent / "export/_predict.py"):
        found = runpy.run_path(str(script))["Model"](path).predict_proba(TEXTS)
        assert_allclose(found, expected(path.parent, path.name.removesuffix("-onnx")), atol=1e-4)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/values.pkl")), ids=lambda p: p.parent.name)
def test_pickles_of_values_whose_classes_have_moved(path):
    info, chunk, read, clear, net = pickle.loads(path.read_bytes())
    assert (info, type(info)) == (("off", 0, 0, 0), type(skbert.cache_info()))
    assert (chunk.texts, type(chunk)) == (TEXTS, skbert.datasets.TableChunk)
    assert (read, clear) == (skbert.datasets.read_table, skbert.clear_cache)
    assert net.module_.head.weight.tolist() == expected(path.parent, "net")


@pytest.mark.parametrize("name", ["TableChunk", "read_table", "read_table_in_chunks"])
def test_pickles_that_name_the_readers_where_06cd16a_had_them(name):
    stored = f"cskbert.tables._reading\n{name}\n.".encode()
    assert pickle.loads(stored) is getattr(skbert.datasets, name)
