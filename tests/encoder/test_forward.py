import pytest
from numpy.testing import assert_allclose

from skbert import BertLayerFeaturizer
from skbert.encoder import _forward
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
