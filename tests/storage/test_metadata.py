"""A saved file says what its model takes, and which columns it was fitted on."""

import gc
import json
import pickle
import warnings
import weakref
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

import skbert
from skbert import BertLayerFeaturizer, ModelMetadata, metadata_of
from tests.storage.test_refusals import rewrite
from tests.stored.samples import FOLDER, LABELS, TEXTS

PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
COLUMNS = ModelMetadata(text_column="Message", label_column=["a", "b"], unused_columns=["id"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skbert"


def words():
    return make_pipeline(TfidfVectorizer(), RidgeClassifier())


def stored_metadata(path):
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("skbert.json"))
    assert manifest["format"] == 1
    return ModelMetadata(**manifest["metadata"])


def joined(pairs):
    return [" ".join(pair) for pair in pairs]


class Own(BaseEstimator):
    """Its attributes have the names of ones that skbert reads, and other meanings."""

    steps, pairs, text_column_, estimator = 100, True, 0, TfidfVectorizer()

    def fit(self, X, y):
        self.fitted_ = True
        return self


def test_the_metadata_is_in_the_manifest_and_not_on_the_model(path):
    model = words().fit(TEXTS, LABELS)
    before = pickle.dumps(model)
    skbert.save(model, path, metadata=COLUMNS)
    loaded = skbert.load(path)
    expected = replace(COLUMNS, takes="texts", task="classification")
    assert metadata_of(loaded) == stored_metadata(path) == expected
    assert (pickle.dumps(model), vars(loaded).keys()) == (before, vars(model).keys())


def test_a_loaded_model_is_saved_again_with_its_columns_unless_they_are_replaced(path):
    search = GridSearchCV(words(), {}, cv=2).fit(TEXTS, LABELS)
    skbert.save(search, path, metadata=COLUMNS)
    expected, loaded = stored_metadata(path), skbert.load(path)
    for model in (loaded, loaded.best_estimator_):
        skbert.save(model, path)
        assert stored_metadata(path) == expected
    skbert.save(loaded, path, metadata=ModelMetadata())
    assert stored_metadata(path) == ModelMetadata(takes="texts", task="classification")
    reference = weakref.ref(model)
    del loaded, model
    gc.collect()
    assert reference() is None


def test_what_a_model_takes_follows_a_new_fit_but_what_was_declared_is_kept(bert, path):
    skbert.save(BertLayerFeaturizer(bert).fit(TEXTS), path)
    assert metadata_of(skbert.load(path).set_params(pairs=True).fit(PAIRS)).takes == "pairs"
    skbert.save(Own().fit(PAIRS, LABELS), path, metadata=ModelMetadata(takes="pairs"))
    assert metadata_of(skbert.load(path, trusted=[Own])).takes == "pairs"


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/command.skbert")), ids=lambda p: p.parts[-2])
def test_the_columns_of_an_earlier_release_move_into_the_manifest(file, path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    expected = ModelMetadata(takes="texts", task="classification", text_column="Message")
    loaded = skbert.load(file)
    assert metadata_of(loaded) == metadata_of(pickle.loads(pickle.dumps(loaded))) == expected
    skbert.save(loaded, path)
    assert stored_metadata(path) == expected


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("pairs", {"takes": "pairs", "text_column": "Reply", "text_pair_column": "Ask"}),
        ("labels", {"task": "multilabel", "text_column": "Message", "labels_separator": "|"}),
        ("words", {"takes": "spans", "text_column": "text", "label_column": "xpos"}),
    ],
)
def test_every_column_that_an_earlier_release_recorded_is_migrated(name, fields, path):
    skbert.save(skbert.load(FOLDER / f"06cd16a/command/{name}.skbert"), path)
    usual = ModelMetadata(takes="texts", task="classification")
    assert stored_metadata(path) == replace(usual, **fields)


@pytest.mark.parametrize(
    ("name", "takes", "task"),
    [
        ("best-blend", "texts", "classification"),
        ("best-ngrams", "texts", "classification"),
        ("best-tuned", "texts", "classification"),
        ("best-multilabel", "texts", "multilabel"),
        ("best-regressor", "texts", "regression"),
        ("siamese", "pairs", "classification"),
        ("multitask", None, None),
        ("scorer", None, None),
    ],
)
def test_a_file_without_metadata_is_described_from_its_model(name, takes, task):
    found = metadata_of(skbert.load(FOLDER / f"06cd16a/{name}.skbert"))
    assert found == ModelMetadata(takes=takes, task=task)


def test_what_scikit_learn_s_models_take():
    table = pd.DataFrame(PAIRS, columns=["a", "b"])
    both = make_column_transformer((TfidfVectorizer(), "a"), (TfidfVectorizer(), "b"))
    for takes, model, X in [
        ("texts", words(), TEXTS),
        ("texts", make_pipeline("passthrough", make_union(TfidfVectorizer())), TEXTS),
        ("texts", CalibratedClassifierCV(words(), cv=2), TEXTS),
        ("texts", VotingClassifier([("a", "drop"), ("b", words())]), TEXTS),
        ("texts", make_column_transformer((TfidfVectorizer(), "a")), table[["a"]]),
        ("pairs", CalibratedClassifierCV(make_pipeline(both, RidgeClassifier()), cv=2), table),
        ("pairs", make_pipeline(FunctionTransformer(joined), words()), PAIRS),
        (None, make_pipeline(FunctionTransformer(joined), words()), pd.Series(PAIRS)),
        (None, RidgeClassifier(), np.eye(len(TEXTS), 2)),
        (None, Own(), TEXTS),
    ]:
        assert metadata_of(model.fit(X, LABELS)).takes == takes, model


def test_mistakes(path):
    with pytest.raises(ValueError, match="takes must be one of"):
        ModelMetadata(takes="text")
    for name in ("text_column", "label_column", "unused_columns"):
        with pytest.raises(TypeError, match=f"{name} must be a"):
            ModelMetadata(**{name: 1})
    with pytest.raises(TypeError, match=r"must be a skbert\.ModelMetadata"):
        skbert.save(FunctionTransformer(), path, metadata={"text_column": "a"})


def test_a_later_release_may_add_keys_but_a_wrong_value_is_damage(path):
    def write(metadata):
        change = {"metadata": metadata}
        rewrite(path, "skbert.json", lambda text: json.dumps(json.loads(text) | change))

    skbert.save(FunctionTransformer(), path)
    write({"text_column": "a", "new": 1})
    assert metadata_of(skbert.load(path)) == ModelMetadata(text_column="a")
    write({"text_column": 1})
    with pytest.raises(ValueError, match="is damaged"):
        skbert.load(path)


@pytest.mark.parametrize("is_portable", [False, True])
def test_another_version_of_scikit_learn_gets_one_warning_at_most(is_portable, path, monkeypatch):
    if is_portable:
        model = make_pipeline(Ridge()).fit(np.eye(3), [1, 2, 3])
    else:
        model = make_pipeline(TfidfVectorizer(), MultinomialNB()).fit(TEXTS, LABELS)
    skbert.save(model, path)
    for module in ("sklearn", "sklearn.base"):
        monkeypatch.setattr(f"{module}.__version__", "9.9")
    with warnings.catch_warnings(record=True, action="always") as caught:
        skbert.load(path)
    assert [w.category for w in caught] == [InconsistentVersionWarning] * (not is_portable)
    assert is_portable or "MultinomialNB, TfidfTransformer, TfidfVec" in str(caught[0].message)
