import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import skbert
from skbert import BertLayerFeaturizer
from skbert.encoder import ResolvedSpec, _encoder, _forward
from skbert.exceptions import TruncationWarning
from tests.models import reference_vectors


@pytest.mark.parametrize("family", ["albert", "gpt2"])
@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
def test_padding_counts_against_a_batchs_budget(model_folder, family, long_texts, monkeypatch):
    folder, sizes, run_batch = model_folder(family), [], _forward._run_batch
    texts = [*map(str, range(300)), " ".join(["the"] * 55), *map(str, range(300, 400))]

    def measuring(runner, windows, *others):
        sizes.append(len(windows) * max(len(window.ids) for window in windows))
        return run_batch(runner, windows, *others)

    monkeypatch.setattr(_forward, "_run_batch", measuring)
    featurizer = BertLayerFeaturizer(folder, layer="all", long_texts=long_texts, cache=None)
    found = featurizer.fit_transform(texts)
    assert max(sizes) <= 2048
    assert_allclose(found[::100], reference_vectors(folder, texts[::100]), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("pooling", ["mean", None])
def test_a_batch_that_does_not_fit_is_halved(model_folder, family, pooling, demo, monkeypatch):
    featurizer = BertLayerFeaturizer(model_folder(family), pooling=pooling).fit(demo.text)
    expected = np.concatenate(list(featurizer.transform(demo.text)))
    run_batch, failures, room = _forward._run_batch, [], 300

    def limited(runner, windows, *others):
        if windows.lengths.sum() > room:
            failures.append(len(windows))
            raise torch.OutOfMemoryError
        return run_batch(runner, windows, *others)

    monkeypatch.setattr(_forward, "_run_batch", limited)
    skbert.clear_cache()
    featurizer.fit(demo.text).set_params(layer=2).transform(demo.text)  # the next pass resumes
    found = np.concatenate(list(featurizer.set_params(layer=-1).transform(demo.text)))
    assert_allclose(found, expected, atol=1e-4)
    assert len(failures) == 3  # the smaller size is remembered
    room = 0
    with pytest.raises(ValueError, match=r"too little free memory.*device='cpu'"):
        featurizer.transform(["A new text."])
    skbert.clear_cache()


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])  # any name but "cpu" is treated as a GPU is
def test_texts_that_are_tokenised_in_many_chunks(bert, texts, device, monkeypatch):
    tokenize, threads = ResolvedSpec.tokenize, []

    def watched(spec, chunk):
        threads.append(threading.current_thread())
        return tokenize(spec, chunk)

    monkeypatch.setattr(_encoder, "CHARACTERS_PER_CALL", 300)
    featurizer = BertLayerFeaturizer(bert, layer="all", cache=None, device=device).fit(texts)
    monkeypatch.setattr(ResolvedSpec, "tokenize", watched)
    X = [*texts, "the train " * 50, *texts[:3], ""]
    with pytest.warns(TruncationWarning, match="1 of 45") as caught:
        found = featurizer.transform(X)
    assert len(threads) > 2
    assert {thread is threading.current_thread() for thread in threads} == {device == "cpu"}
    assert caught[0].message.fields["rows"] == [40]
    assert_allclose(found, reference_vectors(bert, X, max_length=64), atol=1e-4)
