import pytest
from numpy.testing import assert_allclose

import skbert
from skbert import BertLayerFeaturizer

MB = 2**20
TEXTS = [f"{number} {'the train was late ' * 10}" for number in range(150)]


def fill(bert, folder, texts=TEXTS):
    """Token states of all layers take about 30 KB a text."""
    featurizer = BertLayerFeaturizer(bert, layer="all", pooling=None, cache=folder)
    return featurizer.fit_transform(texts)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_a_bound_shrinks_a_folder_and_the_oldest_entries_go(bert, tmp_path, work):
    expected = fill(bert, tmp_path)
    fill(bert, tmp_path, ["the newest text"])
    assert size_of(tmp_path) > 3 * MB
    skbert.limit_cache(tmp_path, MB)
    assert size_of(tmp_path) < 1.05 * MB
    assert skbert.cache_info(tmp_path).max_bytes == MB
    work.clear()
    fill(bert, tmp_path, ["the newest text"])
    assert work == []
    assert_allclose(fill(bert, tmp_path, TEXTS[:1])[0], expected[0], atol=1e-5)


@pytest.mark.filterwarnings("ignore::skbert.exceptions.CacheWarning")
def test_a_bound_holds_until_it_is_lifted(bert, tmp_path):
    folder = tmp_path / "new"
    skbert.limit_cache(folder, MB)
    skbert.clear_cache(folder)
    for start in range(0, 150, 30):
        fill(bert, folder, TEXTS[start : start + 30])
    assert 0 < skbert.cache_info(folder).bytes <= MB
    assert size_of(folder) < 1.6 * MB
    skbert.limit_cache(folder, None)
    assert skbert.cache_info(folder).max_bytes is None


@pytest.mark.parametrize("bound", [0, 1000, -1, "2GB", float("nan"), float("inf"), True])
def test_a_bound_is_a_number_of_bytes(tmp_path, bound):
    with pytest.raises(ValueError, match="max_bytes must be"):
        skbert.limit_cache(tmp_path, bound)


def test_memory_has_its_own_bound():
    with pytest.raises(ValueError, match="SKBERT_CACHE_MB"):
        skbert.limit_cache("auto", MB)
