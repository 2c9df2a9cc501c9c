from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skbert.geometry import _embeddings, _files, embedding_correlations, norm_by_frequency
from tests.models import TINY, load_reference


def table_of(model):
    return load_reference(model)[1].get_input_embeddings().weight.detach().numpy()


@given(st.integers(2, 40), st.integers(1, 9), st.integers(1, 30), st.integers(0, 99))
def test_tiles_count_every_pair_once(n_rows, tile, bins, seed):
    table = np.random.default_rng(seed).normal(1, size=(n_rows, 6)).astype(np.float32)
    table[-1] = 3 * table[0]  # a correlation that rounds to either side of 1
    pairs = np.corrcoef(table)[np.triu_indices(n_rows, 1)].clip(-1, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_embeddings, "_ROWS_PER_TILE", tile)
        counts, mean = _embeddings._correlate_rows(table, bins)
    assert counts.tolist() == np.histogram(pairs, bins, (-1, 1))[0].tolist()
    assert mean == pytest.approx(pairs.mean(), abs=1e-5)


def test_a_whole_table_a_sample_and_the_gaussian_contrast(bert, monkeypatch):
    table = table_of(bert).copy() + np.linspace(-0.2, 0.2, 32, dtype=np.float32)
    table[5] = 0
    monkeypatch.setattr(_embeddings, "embedding_table", lambda checkpoint: table.copy())
    pairs = np.corrcoef(np.delete(table, 5, axis=0))[np.triu_indices(len(table) - 1, 1)]
    found = embedding_correlations(bert, bins=20)
    assert found.n_pairs == found.histogram["count"].sum() == len(pairs)
    assert_allclose(found.histogram["count"], np.histogram(pairs, 20, (-1, 1))[0], atol=10)
    assert found.mean == pytest.approx(pairs.mean(), abs=1e-6)
    assert found.mean > 0.4 > 0.002 > abs(found.gaussian_mean)
    assert found.histogram.gaussian_share[6:14].sum() == pytest.approx(0.977, abs=0.003)
    sample = embedding_correlations(bert, sample=300)
    assert sample.n_tokens == 300
    assert sample.mean == embedding_correlations(bert, sample=300).mean
    assert sample.mean == pytest.approx(found.mean, abs=0.03)


@pytest.mark.parametrize(("family", "mark"), [("bert", ""), ("roberta", "Ġ"), ("xlm-roberta", "▁")])
def test_counts_and_norms_with_each_kind_of_tokenizer(
    model_folder, family, mark, demo, monkeypatch
):
    model = model_folder(family)
    tokenizer, texts = load_reference(model)[0], demo.text[:200].str.lower().tolist()
    tokens = Counter(tokenizer.tokenize(" " + " ".join(texts)))
    monkeypatch.setattr(_embeddings, "_CHARACTERS_HELD", 300)
    found = norm_by_frequency(model, iter(texts))
    assert found.index.is_unique
    assert found["count"].is_monotonic_decreasing
    assert found["count"].to_dict() == {word: tokens[mark + word] for word in found.index}
    ids = tokenizer.convert_tokens_to_ids([mark + word for word in found.index])
    assert_allclose(found.norm, np.linalg.norm(table_of(model)[ids], axis=1), rtol=1e-6)
    starts = {t[len(mark) :]: n for t, n in tokens.items() if t.startswith(mark) and t[:2] != "##"}
    assert {word for word, n in starts.items() if n > 5 and word.isalpha()} <= set(found.index)
    assert not any(word.startswith(("##", "<", "Ġ", "▁")) for word in found.index)


@pytest.mark.parametrize("size", [7, 8, 11])
def test_a_file_is_read_in_pieces_without_cutting_words(size, tmp_path, monkeypatch):
    text = "the café  and\r\nthe other house the end"
    (tmp_path / "corpus").write_text(text, encoding="utf-8-sig")
    monkeypatch.setattr(_files, "_CHARACTERS_PER_READ", size)
    for corpus in (tmp_path / "corpus", [text]):
        pieces = list(_files.stream_words(corpus))
        assert [word for piece in pieces for word in piece] == text.split()
        assert max(map(len, pieces)) <= 4
    assert (
        max(len(word) for piece in _files.stream_words(["字" * 99]) for word in piece) <= 2 * size
    )


def test_a_real_vocabulary_counts_no_unknown_token_and_no_piece():
    found = norm_by_frequency(
        TINY, pd.Series(["The the 🦄 xylophonist [MASK] \ud83d"], dtype=object)
    )
    assert found["count"].to_dict() == {"the": 2, "x": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [("café".encode("cp1252"), "UTF-8"), ("a b".encode("utf-16-le"), "UTF-8"), (b" ", "empty")],
)
def test_bad_corpora(bert, content, message, tmp_path):
    (tmp_path / "corpus").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        norm_by_frequency(bert, tmp_path / "corpus")
    with pytest.raises(FileNotFoundError, match="list of texts"):
        norm_by_frequency(bert, "not a path " * 999)
    with pytest.raises(ValueError, match="Row 1"):
        norm_by_frequency(bert, ["fine", None])
