"""A regressor's export is right whatever the scale and the offset of its target."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertFineTuneRegressor, BertLayerFeaturizer, BlendRegressor, TokenNgramVectorizer
from skbert.exceptions import InputError
from tests.export.helpers import NEW, NUMBERS, X, load
from tests.models import TINY

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
STANDARD = (NUMBERS - NUMBERS.mean()) / NUMBERS.std()
TARGETS = {
    "offset": STANDARD + 2e7,
    "tiny": STANDARD * 1e-5,
    "columns": np.c_[STANDARD * 1e-5, STANDARD + 1.7e9, STANDARD * 1e6],
}


def ngrams(bert):
    return make_pipeline(TokenNgramVectorizer(bert), Ridge())


def tuned(bert):
    return BertFineTuneRegressor(bert, layer=1, max_epochs=1, learning_rate=1e-2)


def fitted(kind, bert, y):
    if kind == "frozen":
        features = BertLayerFeaturizer(bert, layer=1).fit(X)
        return make_pipeline(features, Ridge().fit(features.transform(X).astype(np.float64), y))
    blend = BlendRegressor(ngrams(bert), tuned(bert), weights=(0.3, 0.7))
    return {"ngrams": blend.first, "tuned": blend.second, "blend": blend}[kind].fit(X, y)


def errors(model, folder):
    """Return how far off the export is, in standard deviations of each column of predictions."""
    expected = model.predict(NEW)
    return (load(folder).predict(NEW) - expected) / expected.std(axis=0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["frozen", "ngrams", "tuned", "blend"])
def test_any_scale_and_offset(kind, target, bert, tmp_path):
    model, y = fitted(kind, bert, TARGETS[target]), TARGETS[target]
    found = skbert.export_onnx(model, tmp_path, check_texts=X, check_labels=y)
    assert_allclose(errors(model, tmp_path), 0, atol=1e-4)
    assert found.exported_score == pytest.approx(model.score(X, y), abs=1e-4)


def test_int8_keeps_a_small_column_beside_a_large_one(bert, tmp_path):
    model = fitted("ngrams", bert, TARGETS["columns"])
    skbert.export_onnx(model, tmp_path, quantize="int8")
    assert_allclose(errors(model, tmp_path), 0, atol=0.05)


@pytest.mark.parametrize("target", TARGETS)
def test_the_check_notices_a_graph_that_is_a_little_wrong(target, bert, tmp_path, monkeypatch):
    y = TARGETS[target]
    model, wrong = fitted("ngrams", bert, y), fitted("ngrams", bert, y)
    np.atleast_2d(wrong[-1].coef_)[0] *= 1.002
    skbert.export_onnx(wrong, tmp_path / "wrong")
    graph = (tmp_path / "wrong/model.onnx").read_bytes()
    monkeypatch.setattr(onnx.ModelProto, "SerializeToString", lambda self: graph)
    with pytest.raises(InputError, match="Nothing was written"):
        skbert.export_onnx(model, tmp_path / "out")


def test_a_float32_head_is_refused_only_if_rounding_spoils_its_own_answers(bert, tmp_path):
    model = make_pipeline(BertLayerFeaturizer(bert, layer=1), Ridge())
    skbert.export_onnx(model.fit(X, STANDARD + 5000), tmp_path)
    assert_allclose(errors(model, tmp_path), 0, atol=0.01)
    with pytest.raises(InputError, match="fitted in float32"):
        skbert.export_onnx(model.fit(X, STANDARD + 2e7), tmp_path)


def test_a_model_that_knows_no_word_of_the_built_in_texts(tmp_path):
    codes = [f"{100 + k} {100 + k % 7}" for k in range(90)]
    model = ngrams(TINY).fit(codes, STANDARD)
    skbert.export_onnx(model, tmp_path)
    assert_allclose(load(tmp_path).predict(codes), model.predict(codes), atol=1e-5)
