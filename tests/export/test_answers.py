"""Whatever exports gives the estimator's answers."""

import runpy

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC

import skbert
from skbert import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    BertLayerFeaturizer,
    CalibratedClassifier,
    LayerMixTransformer,
    LayerSearchCV,
    ModelSearchCV,
    ShallowClassifier,
    SiameseFeaturizer,
    TokenNgramVectorizer,
)
from tests.data import read
from tests.export.helpers import FLAGS, NEW, NEW_PAIRS, NUMBERS, PAIRS, X, Y, assert_exports, load
from tests.models import write_model
from tests.stored.samples import FOLDER, TEXTS

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")
NAMED = [[name for name, on in zip("abc", row, strict=True) if on] for row in FLAGS]
WRITTEN_OUT = ["bert", "distilbert", "roberta", "xlm-roberta", "minilm", "mpnet", "modernbert"]


@pytest.mark.slow
@pytest.mark.parametrize("family", WRITTEN_OUT)
@pytest.mark.parametrize("pairs", [False, True])
def test_each_family_frozen_at_every_layer_and_tuned(family, pairs, model_folder, tmp_path):
    rows, new = (PAIRS, NEW_PAIRS) if pairs else (X, NEW)
    frozen = BertLayerFeaturizer(model_folder(family), layer="all", pairs=pairs).fit(rows)
    assert_exports(frozen, tmp_path, new)
    tuned = BertFineTuneClassifier(model_folder(family), layer=2, pairs=pairs, max_epochs=1)
    assert_exports(tuned.set_params(learning_rate=1e-2).fit(rows[:20], Y[:20]), tmp_path, new)
    found = skbert.export_onnx(frozen, tmp_path, quantize="int8", check_texts=new)
    assert 0.99 < found.agreement < 1


@pytest.mark.slow
@pytest.mark.parametrize(("family", "quantize"), [("gpt2", None), ("albert", "int8")])
def test_other_families_go_through_torchs_exporter(family, quantize, model_folder, tmp_path):
    model = BertLayerFeaturizer(model_folder(family), layer=1).fit(X)
    found = skbert.export_onnx(model, tmp_path, quantize=quantize, check_texts=NEW)
    assert found.agreement > 0.99
    assert_allclose(
        load(tmp_path).predict(NEW), model.transform(NEW), atol=0.1 if quantize else 2e-5
    )


@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "cls", "prefix": "query: "},
        {"pooling": "last", "layer": [0, 2], "normalize": True},
        {"pooling": "max", "special_tokens": False, "layer": 0},
        {"special_tokens": False, "pairs": True, "prefix": "a b "},
    ],
)
def test_a_featurizers_settings(options, long_texts, bert, tmp_path):
    rows, new = (PAIRS, NEW_PAIRS) if options.get("pairs") else (X, NEW)
    model = BertLayerFeaturizer(bert, max_length=16, long_texts=long_texts, **options)
    assert_exports(model.fit(rows), tmp_path, new)


@pytest.mark.slow
@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_any_pair_is_cut_and_counted_as_in_python(family, long_texts, model_folder, tmp_path):
    options = {"pairs": True, "prefix": "the ", "max_length": 17, "long_texts": long_texts}
    model = skbert.BlendRegressor(
        make_pipeline(TokenNgramVectorizer(model_folder(family), **options), Ridge(0.1)),
        make_pipeline(BertLayerFeaturizer(model_folder(family), layer=1, **options), Ridge()),
    )
    exported = assert_exports(model.fit(PAIRS, NUMBERS / 100), tmp_path, NEW_PAIRS)
    words = st.sampled_from(["the", "my", "train", "door", "</s>", "<s>", "é", "\n"]) | st.text()
    text = st.lists(words, max_size=25).map(" ".join) | st.integers(1, 900).map("a door ".__mul__)

    @given(st.lists(st.tuples(text, text), min_size=1, max_size=4))
    def compare(pairs):
        assert_allclose(exported.predict(pairs), model.predict(pairs), atol=1e-4)

    compare()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "y", "options"),
    [
        (X, Y, {}),
        (X, Y[0] == Y, {"calibrate": False}),
        (X, NAMED, {}),
        (PAIRS, NUMBERS, {"pairs": True, "task": "regression"}),
    ],
    ids=["classes", "binary", "multilabel", "numbers of pairs"],
)
def test_whatever_the_model_search_can_choose(rows, y, options, tmp_path):
    folder = write_model(tmp_path / "small", num_hidden_layers=1)
    search = ModelSearchCV([folder], time_limit=None, cv=2, **options).fit(rows, y)
    new, board = NEW_PAIRS if options.get("pairs") else NEW, search.leaderboard()
    assert_exports(search, tmp_path / "out", new)
    assert set(board.kind) == {"ngrams", "frozen", "tuned", "blend"}
    for name in board.name:
        assert_exports(search.candidate(name).fit(rows, y), tmp_path / "out", new)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y, {"probe": "ridge"}),
        (Y[0] == Y, {"probe": "ridge"}),
        (Y, {"probe": "ridge", "calibrate": True}),
        (FLAGS, {}),
        (FLAGS, {"probe": "ridge"}),
        (FLAGS, {"calibrate": True}),
        (NAMED, {}),
        (NAMED, {"calibrate": True}),
        (np.c_[NUMBERS, -NUMBERS], {"task": "regression", "probe": "ridge"}),
        (Y, {"probe": "fine-tune"}),
        (Y, {"probe": ShallowClassifier(8)}),
    ],
)
def test_whatever_the_layer_search_can_choose(y, options, bert, tmp_path):
    search = LayerSearchCV(BertLayerFeaturizer(bert), layers=[1], cv=2, baselines=False, **options)
    assert_exports(search.fit(X, y), tmp_path)


@pytest.mark.parametrize("combine", ["features", "cosine"])
@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
def test_siamese_pairs(combine, long_texts, bert, tmp_path):
    inner = BertLayerFeaturizer(bert, layer=[1, 2], long_texts=long_texts)
    both = SiameseFeaturizer(inner, combine=combine)
    assert_exports(both.fit(PAIRS), tmp_path, NEW_PAIRS)
    model = make_pipeline(both, LayerMixTransformer("mean"), Ridge())
    assert_exports(model.fit(PAIRS, NUMBERS), tmp_path, NEW_PAIRS)


@pytest.mark.parametrize(
    "steps",
    [
        [LayerMixTransformer(), StandardScaler(), LogisticRegression()],
        [LayerMixTransformer("free", layer_norm=True, concat_embedding=True), ShallowClassifier(8)],
        [LayerMixTransformer("concat"), "passthrough", PCA(5, whiten=True), Normalizer("l1")],
        [LayerMixTransformer("mean"), OneVsRestClassifier(LogisticRegression())],
        [LayerMixTransformer("mean"), GridSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, cv=2)],
    ],
)
def test_mixes_and_scikit_learns_steps(steps, bert, tmp_path):
    assert_exports(
        make_pipeline(BertLayerFeaturizer(bert, layer="all"), *steps).fit(X, Y), tmp_path
    )


@pytest.mark.parametrize(
    "options",
    [
        {"mix": "softmax", "concat_embedding": True, "pooling": "max"},
        {"mix": "free", "pooling": "mean_max", "long_texts": "chunk", "max_length": 12},
        {"layer": 0, "pooling": "last", "concat_embedding": True},
    ],
)
def test_a_tuned_models_settings(options, bert, tmp_path):
    model = BertFineTuneRegressor(bert, max_epochs=1, learning_rate=1e-2, **options)
    assert_exports(model.fit(X, NUMBERS), tmp_path)
    assert_exports(make_pipeline(model, Ridge()).fit(X, NUMBERS), tmp_path)


@pytest.mark.filterwarnings("ignore:Label")
@pytest.mark.parametrize("wrap", [CalibratedClassifier, lambda model: model])
def test_labels_that_never_varied(wrap, bert, tmp_path):
    probe = wrap(OneVsRestClassifier(LogisticRegression()))
    model = make_pipeline(TokenNgramVectorizer(bert), StandardScaler(with_mean=False), probe)
    assert_exports(model.fit(X, np.c_[FLAGS, [0] * 90, [1] * 90]), tmp_path)


def test_a_search_of_modernbert_which_cannot_be_cut_to_no_block(model_folder, tmp_path):
    options = {"kinds": ["ngrams", "frozen"], "runtime": "onnx", "time_limit": None, "cv": 2}
    search = ModelSearchCV([model_folder("modernbert")], **options).fit(X, Y)
    assert set(search.leaderboard().status) == {"scored"}
    assert_exports(search, tmp_path)


def test_a_class_of_no_weight(bert, tmp_path):
    model = CalibratedClassifier(make_pipeline(TokenNgramVectorizer(bert), LinearSVC()))
    assert_exports(model.fit(X, Y, sample_weight=1.0 * (np.unique(Y)[1] != Y)), tmp_path)


def test_a_saved_model_exports_without_its_encoders_folder(tmp_path):
    folder = write_model(tmp_path / "encoder")
    model = make_pipeline(BertLayerFeaturizer(folder, layer=2), RidgeClassifier()).fit(X, Y)
    skbert.save(model, tmp_path / "saved", include_encoder=True)
    (tmp_path / "encoder").rename(tmp_path / "gone")
    assert_exports(skbert.load(tmp_path / "saved"), tmp_path / "out")


@pytest.mark.parametrize("layer", [0, 1, 3])
def test_the_graph_is_valid_and_holds_only_the_blocks_used(layer, bert, tmp_path):
    skbert.export_onnx(BertLayerFeaturizer(bert, layer=layer).fit(X), tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model)
    assert [item.name for item in model.graph.input] == ["input_ids", "attention_mask"]
    assert [item.name for item in model.graph.output] == ["embeddings"]
    assert sum(list(tensor.dims) == [32, 48] for tensor in model.graph.initializer) == layer


@pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")
@pytest.mark.parametrize(
    "kind", ["search", "net", "net of several labels", "layers of several labels"]
)
def test_class_weights_move_the_export_s_answers_as_they_do_the_model_s(kind, bert, tmp_path):
    texts, y = read("rare-train")
    texts, y = texts[:300], y[:300]
    if "several" in kind:
        y = np.column_stack([y == "fault", np.arange(300) % 9 == 0]).astype(int)
    model = {
        "search": skbert.ModelSearchCV([bert], kinds=["ngrams"], cv=2),
        "net": skbert.BertFineTuneClassifier(bert, layer=1, max_epochs=1),
        "layers": skbert.LayerSearchCV(skbert.BertLayerFeaturizer(bert), layers=[1], cv=2),
    }[kind.split()[0]]
    skbert.export_onnx(model.set_params(class_weight="balanced").fit(texts, y), tmp_path)
    exported = runpy.run_path(str(tmp_path / "predict.py"))["Model"](tmp_path)
    proba, predicted = model.predict_proba(texts), model.predict(texts)
    likeliest = proba > 0.5 if "several" in kind else model.classes_[proba.argmax(axis=1)]
    assert (predicted != likeliest).mean() > 0.03
    assert exported.predict(texts).tolist() == predicted.tolist()
    np.testing.assert_allclose(exported.predict_proba(texts), proba, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["best-ngrams", "best-tuned", "best-blend"])
def test_a_model_that_an_earlier_release_saved(name, tmp_path):
    assert_exports(skbert.load(FOLDER / "06cd16a" / f"{name}.skbert"), tmp_path, TEXTS)
