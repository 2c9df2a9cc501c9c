"""What cannot be saved or loaded gets a message, and nothing is lost."""

import io
import json
import os
import pickle
import shutil
import threading
import zipfile
from functools import partial

import joblib
import numpy as np
import pytest
import safetensors.numpy
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skops.io._utils import SaveContext

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV
from skbert.backends import _portable
from skbert.backends._portable import read_config
from skbert.exceptions import SkbertWarning
from tests.models import write_model

X = np.random.default_rng(0).normal(size=(20, 2, 3))
y = np.arange(20) % 2


def double(values):
    return 2 * values


class Weights(dict):
    pass


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skbert"


def unstorable():
    def local(values):
        return values

    class Local(FunctionTransformer):
        pass

    def search(**options):
        return LayerSearchCV("precomputed", baselines=False, **{"cv": 2} | options).fit(X, y)

    def pipe(step):
        return Pipeline([("outer", Pipeline([("step", step)])), ("last", FunctionTransformer())])

    loop = FunctionTransformer()
    loop.itself_ = [loop]
    yield "'outer__step__func'.* lambda", pipe(FunctionTransformer(lambda values: values))
    yield "'outer__step__func'.* local", pipe(FunctionTransformer(local))
    yield "'outer__step'.* local", pipe(Local())
    yield "'outer__step__kw_args'.* lock", pipe(FunctionTransformer(kw_args={1: threading.Lock()}))
    yield "'scoring'.* lambda", search(scoring={"mine": lambda model, X, y: 0.0})
    yield "'cv'.* generator", search(cv=KFold(2).split(X))
    yield "'itself_'.* refers back", loop


def test_what_cannot_be_stored_is_named_and_the_old_file_stays(path):
    path.write_text("old")
    for message, estimator in unstorable():
        with pytest.raises(ValueError, match=message):
            skbert.save(estimator, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        skbert.save(FunctionTransformer(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_link_and_the_permissions_are_kept(path, tmp_path):
    path.touch(mode=0o640)
    (tmp_path / "latest").symlink_to(path)
    skbert.save(FunctionTransformer(), tmp_path / "latest")
    assert path.stat().st_mode & 0o777 == 0o640
    assert isinstance(skbert.load(path), FunctionTransformer)


def test_mistaken_arguments(path, tmp_path):
    with pytest.raises(TypeError, match="estimator and then a path"):
        skbert.save(path, Ridge())
    with pytest.raises(TypeError, match="name of a file"):
        skbert.load(io.BytesIO())
    with pytest.raises(NotFittedError):
        skbert.save(LayerSearchCV(), path)
    with pytest.raises(OSError, match="is a folder"):
        skbert.save(FunctionTransformer(), tmp_path)
    with pytest.raises(OSError, match="folder does not exist"):
        skbert.save(FunctionTransformer(), tmp_path / "no" / "model")
    with pytest.raises(FileNotFoundError, match="There is no file"):
        skbert.load(path)
    skbert.save(FunctionTransformer(), path)
    with pytest.raises(TypeError, match="trusted must be a list"):
        skbert.load(path, trusted=True)
    with pytest.raises(ValueError, match="uses none"):
        skbert.load(path, model="any")


@pytest.mark.parametrize("trusted", [[double], [f"{__name__}.double"], double])
def test_other_code_needs_trusted(path, trusted):
    skbert.save(FunctionTransformer(double), path)
    with pytest.raises(ValueError, match=rf"trusted=\['{__name__}.double'\]"):
        skbert.load(path)
    assert skbert.load(path, trusted=trusted).transform(3) == 6


def test_code_of_the_main_program_gets_a_warning_and_then_an_error(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(double, "__module__", "__main__")
        patch.setattr("__main__.double", double, raising=False)
        with pytest.warns(SkbertWarning, match=r"double.* Move them to a module"):
            skbert.save(FunctionTransformer(double), path)
    with pytest.raises(ImportError, match=r"missing here.*double"):
        skbert.load(path, trusted=["__main__.double"])


class Maker:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_no_code_from_a_file_runs(path, tmp_path):
    mark = str(tmp_path / "ran")
    path.write_bytes(pickle.dumps(Maker(mark)))
    with pytest.raises(ValueError, match="like a pickle"):
        skbert.load(path)
    joblib.dump(Maker(mark), path, compress=3)
    with pytest.raises(ValueError, match="like a pickle"):
        skbert.load(path)

    skops.io.dump((mark,), tmp_path / "arguments")
    arguments = json.loads(zipfile.ZipFile(tmp_path / "arguments").read("schema.json"))
    call = {"__module__": "os", "__class__": "mkdir", "__loader__": "ConstructorFromReduceNode"}
    with zipfile.ZipFile(tmp_path / "call", "w") as archive:
        schema = call | {"content": arguments, "protocol": arguments["protocol"]}
        archive.writestr("schema.json", json.dumps(schema))
    skbert.save(FunctionTransformer(), path)
    rewrite(path, "estimator.skops", lambda _: (tmp_path / "call").read_bytes())
    with pytest.raises(ValueError, match=r"not trusted.*os\.mkdir"):
        skbert.load(path)
    assert not os.path.exists(mark)  # noqa: PTH110
    skbert.load(path, trusted=["os.mkdir"])
    assert os.path.exists(mark)  # noqa: PTH110


def test_a_stored_configuration_cannot_name_code():
    fields = {"model_type": "bert", "attn_implementation": "a/kernel", "auto_map": {"Auto": "a.B"}}
    config = read_config({"config.json": json.dumps(fields).encode()})
    assert config._attn_implementation is None
    assert not hasattr(config, "auto_map")


def test_newer_and_foreign_files(path, monkeypatch):
    skbert.save(FunctionTransformer(), path)
    rewrite(path, "skbert.json", lambda text: json.dumps(json.loads(text) | {"format": 99}))
    with pytest.raises(ValueError, match=r"format 99.*upgrade skbert"):
        skbert.load(path)
    with monkeypatch.context() as patch:
        patch.setattr("skops.io._persist.SaveContext", partial(SaveContext, protocol=99))
        skbert.save(FunctionTransformer(), path)
    with pytest.raises(ValueError, match="Upgrade skops"):
        skbert.load(path)
    skops.io.dump(Ridge(), path)
    with pytest.raises(ValueError, match="written by skops"):
        skbert.load(path)


def test_any_cut_or_changed_byte_is_noticed_or_harmless(path):
    fitted = make_pipeline(StandardScaler(), Ridge()).fit(X[:, 0], y)
    skbert.save(fitted, path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="is damaged"):
            skbert.load(path)
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            loaded = skbert.load(path)
        except ValueError as error:
            assert "is damaged" in str(error)
        else:
            assert_array_equal(loaded.predict(X[:, 0]), fitted.predict(X[:, 0]))


def test_damaged_weights_are_noticed(bert, texts, path):
    skbert.save(BertLayerFeaturizer(bert).fit(texts), path, include_encoder=True)
    content = bytearray(path.read_bytes())
    content[-5000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="is damaged"):
        skbert.load(path)


def test_a_missing_temporary_folder_is_not_called_damage(bert, texts, labels, path, monkeypatch):
    skbert.save(skbert.BertFineTuneClassifier(bert, layer=1, max_epochs=1).fit(texts, labels), path)
    _portable._read_config.cache_clear()
    monkeypatch.setattr("tempfile.tempdir", str(path.parent / "missing"))
    with pytest.raises(OSError, match="Set TMPDIR"):
        skbert.load(path)


def test_a_value_that_would_come_back_changed_is_refused(path):
    with pytest.raises(ValueError, match="'kw_args'"):
        skbert.save(FunctionTransformer(kw_args={"value": Weights({False: 9, True: 1})}), path)


def change_one_unused_word(folder):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][-1, 0] += 0.01
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def change_the_activation(folder):
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"gelu"', '"tanh"'))


def change_the_norm_a_little(folder):
    config = folder / "config.json"
    config.write_text(config.read_text().replace("1e-12", "1e-9"))


def change_how_chinese_is_cut(folder):
    rules = json.loads((folder / "tokenizer.json").read_text())
    rules["normalizer"]["handle_chinese_chars"] = False
    (folder / "tokenizer.json").write_text(json.dumps(rules))


@pytest.mark.parametrize(
    "change",
    [
        change_one_unused_word,
        change_the_activation,
        change_the_norm_a_little,
        change_how_chinese_is_cut,
    ],
)
def test_a_changed_encoder_is_refused(bert, texts, path, tmp_path, change):
    folder = shutil.copytree(bert, tmp_path / "encoder")
    skbert.save(BertLayerFeaturizer(folder).fit(texts), path)
    change(folder)
    with pytest.raises(OSError, match=r"weights, tokenizer or configuration have changed.*model="):
        skbert.load(path)
    assert skbert.load(path, model=bert).model == bert


def test_an_encoder_that_moved_or_was_written_again_is_found(bert, texts, tmp_path, monkeypatch):
    shutil.copytree(bert, tmp_path / "old" / "encoder")
    monkeypatch.chdir(tmp_path / "old")
    search = LayerSearchCV(BertLayerFeaturizer("encoder"), cv=2, baselines=False)
    expected = search.fit(texts, np.arange(40) % 2).predict_proba(texts)
    skbert.save(search, "model")
    monkeypatch.chdir(tmp_path)
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert_allclose(skbert.load(new / "model").predict_proba(texts), expected, atol=1e-5)

    skbert.save(BertLayerFeaturizer(new / "encoder").fit(texts), new / "absolute")
    newer = new.rename(tmp_path / "newer")
    write_model(new / "encoder", seed=1)
    assert skbert.load(newer / "absolute").model == str(newer / "encoder")
    new = newer

    copy = (new / "encoder").rename(tmp_path / "copy")
    with (copy / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(OSError, match=r"needs the encoder 'encoder'. Pass a copy of it as model="):
        skbert.load(new / "model")
    loaded = skbert.load(new / "model", model=copy)
    assert_allclose(loaded.predict_proba(texts), expected, atol=1e-5)
    assert loaded.featurizer.model == copy


def test_several_encoders_are_replaced_by_name(bert, texts, path, tmp_path):
    other = write_model(tmp_path / "other", seed=1)
    union = make_union(BertLayerFeaturizer(bert), BertLayerFeaturizer(other)).fit(texts)
    expected = union.transform(texts)
    skbert.save(union, path)
    moved = shutil.move(other, tmp_path / "moved")
    with pytest.raises(ValueError, match="Pass model as a dict"):
        skbert.load(path, model=moved)
    assert_allclose(skbert.load(path, model={other: moved}).transform(texts), expected, atol=1e-5)
