from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

from skbert import BertLayerFeaturizer, SiameseFeaturizer
from tests.models import TINY, reference_vectors
from tests.text_contract import TEXT_CHECKS


@pytest.fixture
def pairs(texts):
    return list(pairwise([*texts, texts[0]]))


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_text_contract(check, pairs, labels):
    check(SiameseFeaturizer(BertLayerFeaturizer(TINY)), pairs, labels)


@pytest.mark.parametrize("layer", [2, [1, 3]])
def test_features_and_cosine_keep_the_layer_axis(bert, texts, pairs, layer, work):
    siamese = SiameseFeaturizer(BertLayerFeaturizer(bert, layer=layer, cache=None))
    u = reference_vectors(bert, texts)[:, layer]
    v = np.roll(u, -1, axis=0)
    features = np.concatenate([u, v, abs(u - v), u * v], axis=-1)
    assert_allclose(siamese.fit_transform(pairs), features, atol=1e-4)
    assert len(work) == len(texts)
    cosines = ((u * v).sum(-1) / np.linalg.norm(u, axis=-1) / np.linalg.norm(v, axis=-1))[..., None]
    assert_allclose(siamese.set_params(combine="cosine").fit_transform(pairs), cosines, atol=1e-5)
    for combine, expected in (("features", features), ("cosine", cosines)):
        siamese.set_params(combine=combine).set_output(transform="pandas")
        table = siamese.fit_transform(pd.DataFrame(pairs, columns=["a", "b"]))
        assert table.columns.is_unique
        assert_allclose(table, expected.reshape(len(pairs), -1), atol=1e-4)
        with config_context(transform_output="pandas"):
            nested = SiameseFeaturizer(make_pipeline(siamese.transformer), combine=combine)
            pd.testing.assert_frame_equal(nested.fit_transform(pairs), table)


@pytest.mark.parametrize("whitening", [True, False])
def test_one_transformer_learns_from_both_columns(bert, texts, whitening):
    inner = make_pipeline(BertLayerFeaturizer(bert), PCA(5, whiten=True, svd_solver="full"))
    inner = inner if whitening else TfidfVectorizer()
    pairs = list(zip(texts[:20], texts[20:], strict=True))
    found = SiameseFeaturizer(inner, combine="cosine").fit_transform(pairs)
    vectors = inner.fit_transform(texts)
    assert_allclose(
        found[:, 0], cosine_similarity(vectors[:20], vectors[20:]).diagonal(), atol=1e-4
    )


def test_unsigned_counts_do_not_wrap():
    siamese = SiameseFeaturizer(CountVectorizer(dtype=np.uint8))
    assert siamese.fit_transform([("no", "no no")]).toarray().tolist() == [[1, 2, 1, 2]]


def test_the_default_transformer_can_be_searched_over():
    assert SiameseFeaturizer().set_params(transformer__layer=3).transformer.layer == 3


def test_bad_input(bert, texts, pairs):
    with pytest.raises(ValueError, match="two columns"):
        SiameseFeaturizer().fit(texts)
    with pytest.raises(ValueError, match="combine"):
        SiameseFeaturizer(combine="sum").fit(pairs)
    with pytest.raises(ValueError, match="pooling='mean'"):
        SiameseFeaturizer(BertLayerFeaturizer(bert, pooling=None)).fit_transform(pairs)
