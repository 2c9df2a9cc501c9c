import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skbert import BertLayerFeaturizer
from skbert.backends import _checkpoint, open_checkpoint
from skbert.encoder import EncoderSpec
from skbert.exceptions import TruncationWarning
from tests.models import TINY, load_reference, reference_vectors, states_of_ids

phrases = st.lists(st.sampled_from(["the", "train", "unbelievably", "é", "!", " "]), max_size=30)
phrases = phrases.map(" ".join)


def windows(name, text, **options):
    spec = EncoderSpec(name, pairs=len(text) == 2, **options).resolve(open_checkpoint(name))
    return list(spec.tokenize([text]).windows)


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet", "gpt2", "albert", "distilbert"])
def test_the_default_length_is_the_most_that_the_model_takes(model_folder, family, texts):
    name, X = model_folder(family), [" ".join(texts), "short", " ".join(texts)]
    featurizer = BertLayerFeaturizer(name, layer="all").fit(X)
    assert featurizer.max_length_ == 64
    for _ in ("computed", "cached"):
        with pytest.warns(TruncationWarning, match="2 of 3 texts are longer than 64 tokens"):
            found = featurizer.transform(X)
        assert_allclose(found, reference_vectors(name, X, max_length=64), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
@given(
    text=st.tuples(phrases) | st.tuples(phrases, phrases),
    max_length=st.integers(14, 40),
    prefix=st.sampled_from(["", "the: "]),
)
def test_truncation_is_the_tokenizers(model_folder, family, text, max_length, prefix):
    name = model_folder(family)
    columns = [[prefix + part] for part in text]
    expected = load_reference(name)[0](*columns, truncation=True, max_length=max_length)
    (window,) = windows(name, text, max_length=max_length, prefix=prefix)
    assert window.ids.tolist() == expected["input_ids"][0]


@given(text=st.tuples(phrases) | st.tuples(phrases, phrases), max_length=st.integers(5, 30))
def test_chunks_cover_every_token_and_fit(text, max_length):
    found = windows(TINY, text, max_length=max_length, long_texts="chunk")
    assert max(len(window.ids) for window in found) <= max_length
    for segment, part in enumerate(text):
        expected = load_reference(TINY)[0](part, add_special_tokens=False)["input_ids"]
        pieces = [w.ids[(w.segments == segment) & ~w.special].tolist() for w in found]
        assert np.concatenate(pieces).tolist() == expected or pieces == [expected] * len(found)


@pytest.mark.parametrize("special_tokens", [True, False])
def test_chunks_pool_over_all_tokens_and_repeat_the_prefix(texts, special_tokens, work):
    tokenizer, text = load_reference(TINY)[0], " ".join(texts * 4)
    ids, prefix = tokenizer([text, "query: "], add_special_tokens=False)["input_ids"]
    rows = [[101, *prefix, *ids[at : at + 96], 102] for at in range(0, len(ids), 96)]
    states = [states_of_ids(TINY, input_ids=row) for row in rows]
    tokens = np.concatenate([item if special_tokens else item[1:-1] for item in states])
    assert len(tokens) > 2048  # more than one batch
    expected = {
        None: tokens,
        "mean": tokens.mean(axis=0),
        "max": tokens.max(axis=0),
        "cls": np.mean([item[0] for item in states], axis=0),
    }
    featurizer = BertLayerFeaturizer(
        TINY, max_length=100, long_texts="chunk", prefix="query: ", special_tokens=special_tokens
    )
    for layer in (1, 2):
        for pooling, values in expected.items():
            found = featurizer.set_params(layer=layer, pooling=pooling).fit_transform(["a", text])
            assert_allclose(found[1], values[..., layer, :], atol=1e-4)


def test_error_comes_before_any_encoding(bert, texts, work):
    with pytest.raises(ValueError, match=r"1 of 41 texts.*row 40.*'chunk'"):
        BertLayerFeaturizer(bert, long_texts="error").fit_transform([*texts, "word " * 99])
    assert not work


@pytest.mark.parametrize(
    ("unit", "most_read"), [("the late train ", 12_000), ("x", 10**6), (" ", 10**6)]
)
def test_ten_megabytes_are_not_all_read(monkeypatch, unit, most_read):
    sizes = []
    windows = _checkpoint.SharedTokenizer.windows
    plain_ids = _checkpoint.SharedTokenizer.plain_ids

    def measuring(method, texts_of):
        def call(self, texts, **options):
            sizes.extend(map(len, texts_of(texts)))
            return method(self, texts, **options)

        monkeypatch.setattr(_checkpoint.SharedTokenizer, method.__name__, call)

    measuring(windows, lambda columns: columns[0])
    measuring(plain_ids, list)
    text = unit * (10**7 // len(unit))
    with pytest.warns(TruncationWarning):
        found = BertLayerFeaturizer(TINY, layer="all").fit_transform([text])
    assert max(sizes) <= most_read
    assert_allclose(found, reference_vectors(TINY, [text[:9000]], max_length=512), atol=1e-4)
