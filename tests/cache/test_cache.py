import shutil
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

import skbert
from skbert import BertLayerFeaturizer
from skbert.backends import Checkpoint
from skbert.cache import _disk_store, _stores, _vectors, _write_buffer
from skbert.cache._disk_store import DiskStore
from skbert.cache._memory_store import ENTRY_OVERHEAD, MemoryStore
from skbert.cache._write_buffer import WriteBuffer
from skbert.encoder import Encoder, ResolvedSpec, _encoder
from skbert.exceptions import CacheWarning
from skbert.utils.process import PROCESS
from tests.models import N_BLOCKS, TINY, reference_vectors, write_model


def grid(model, layers, **options):
    pipe = Pipeline([("bert", BertLayerFeaturizer(model, **options)), ("clf", RidgeClassifier())])
    return GridSearchCV(pipe, {"bert__layer": layers}, cv=KFold(3), error_score="raise")


@pytest.mark.parametrize("layers", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 0, 4, 1, 3], [1, 3]])
@pytest.mark.parametrize("persistent", [False, True])
def test_a_grid_costs_one_pass(bert, texts, labels, work, layers, persistent, tmp_path):
    search = grid(bert, layers, cache=tmp_path if persistent else "auto").fit(texts, labels)
    assert sum(work) == max(layers) * len(texts)
    work.clear()
    search.predict(["a new text"])
    assert work == [search.best_params_["bert__layer"]]
    slow = grid(bert, layers, cache=None).fit(texts, labels)
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (search, slow)))


def test_a_grid_with_no_room_to_resume_costs_little_more(bert, texts, labels, work, monkeypatch):
    monkeypatch.setitem(_stores._SHARE_OF_BUDGET, "states", 0)
    grid(bert, [0, 1, 2, 3, 4]).fit(texts, labels)
    assert sum(work) == (1 + N_BLOCKS) * len(texts)


def test_a_lone_layer_costs_its_blocks_and_duplicates_nothing(bert, texts, work):
    found = BertLayerFeaturizer(bert, layer=3, cache=None).fit_transform(texts + texts)
    assert work == [3] * len(texts)
    assert_array_equal(found[:40], found[40:])


def test_a_process_that_only_serves_keeps_no_token_states(bert, texts, work, monkeypatch):
    featurizer = BertLayerFeaturizer(bert, layer=2).fit(texts)
    monkeypatch.setattr(PROCESS, "searched_revisions", set())
    featurizer.transform(texts)
    assert _stores.open_stores("auto").states.usage() == (0, 0)


requests = st.fixed_dictionaries(
    {
        "layer": st.integers(0, 4) | st.lists(st.integers(0, 4), min_size=1, max_size=3),
        "pooling": st.sampled_from(["mean", "max", "cls", None]),
        "special_tokens": st.booleans(),
        "normalize": st.booleans(),
        "prefix": st.sampled_from(["", "the "]),
        "max_length": st.sampled_from([None, 12]),
        "long_texts": st.sampled_from(["truncate", "chunk"]),
    }
)


@given(first=requests, changes=st.lists(requests, max_size=8), seed=st.integers(0, 99))
@pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
def test_no_history_of_requests_changes_a_vector(bert, texts, first, changes, seed):
    rng = np.random.default_rng(seed)
    for store in _stores.open_stores("auto"):
        store.clear()
    options = dict(first)
    for change in [first, *changes]:
        options |= {name: change[name] for name in ("layer", rng.choice(list(change)))}
        X = rng.choice(texts[:8], 6)
        found, expected = (
            np.concatenate(list(BertLayerFeaturizer(bert, cache=cache, **options).fit_transform(X)))
            for cache in ("auto", None)
        )
        assert_allclose(found, expected, atol=1e-5)


def test_precision_and_pairs_have_keys_of_their_own(bert, work):
    BertLayerFeaturizer(bert).fit_transform(["ab"])
    BertLayerFeaturizer(bert, precision="bfloat16").fit_transform(["ab"])
    BertLayerFeaturizer(bert, pairs=True).fit_transform([("a", "b"), ("ab", ""), ("", "ab")])
    assert len(work) == 5


def test_changing_the_output_does_not_change_the_cache(bert, texts):
    for pooling in ("mean", None):
        featurizer = BertLayerFeaturizer(bert, pooling=pooling).fit(texts)
        first = featurizer.transform(texts)[0]
        expected = first.copy()
        first[...] = 0
        assert_array_equal(featurizer.transform(texts)[0], expected)


def test_a_folder_overwritten_in_place_is_another_model(tmp_path, texts):
    name = write_model(tmp_path, seed=1)
    featurizer = BertLayerFeaturizer(name).fit(texts)
    before = featurizer.transform(texts)
    write_model(tmp_path, seed=2)
    with pytest.raises(OSError, match=r"has changed.*fit again"):
        featurizer.transform(texts)
    after = featurizer.fit_transform(texts)
    assert_allclose(after, reference_vectors(name, texts)[:, -1], atol=1e-4)
    assert not np.allclose(before, after, atol=1e-2)


def test_the_tokenizer_is_part_of_the_key(bert, model_folder, tmp_path, texts):
    shutil.copytree(bert, tmp_path, dirs_exist_ok=True)
    featurizer = BertLayerFeaturizer(tmp_path)
    assert featurizer.fit(texts).revision_ == BertLayerFeaturizer(bert).fit(texts).revision_
    before = featurizer.transform(["Train"])
    path = tmp_path / "tokenizer.json"
    path.write_text(path.read_text().replace('"lowercase": true', '"lowercase": false'))
    assert not np.allclose(featurizer.fit_transform(["Train"]), before, atol=1e-2)


def test_the_budget_holds_and_repeats_are_reported(demo, work, monkeypatch):
    monkeypatch.setenv("SKBERT_CACHE_MB", "1")
    featurizer = BertLayerFeaturizer(TINY, pooling=None).fit(demo.text)
    first = featurizer.transform(demo.text)
    assert 0 < skbert.cache_info().bytes <= skbert.cache_info().max_bytes == 2**20
    with pytest.warns(CacheWarning, match="SKBERT_CACHE_MB"):
        assert_allclose(featurizer.transform(demo.text)[5], first[5], atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_many_threads(model_folder, family, texts, work):
    name = model_folder(family)
    expected = reference_vectors(name, texts)
    featurizers = [BertLayerFeaturizer(name, layer=k).fit(texts) for k in range(N_BLOCKS + 1)]

    def check(task):
        rows, layer = slice(task, task + 3), task % len(featurizers)
        assert_allclose(featurizers[layer].transform(texts[rows]), expected[rows, layer], atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, list(range(len(texts))) * 2))


class TestFolder:
    @pytest.fixture(autouse=True, params=["small", "in threads"])
    def size(self, request, monkeypatch):
        """A large request is read and written by threads. Small limits have the same effect."""
        if request.param == "in threads":
            monkeypatch.setattr(_vectors, "_LARGE_LAYER_BYTES", 0)
            monkeypatch.setattr(_write_buffer, "_MAX_BYTES", 1)
            monkeypatch.setattr(_write_buffer, "_WORK_TO_WRITE_RATIO", 10**9)

    @pytest.fixture
    def filled(self, bert, demo, tmp_path, work):
        """A featurizer whose folder holds the demo texts, a check of its output, and the file."""
        featurizer = BertLayerFeaturizer(bert, layer="all", cache=tmp_path / "cache")
        expected = featurizer.fit_transform(demo.text)
        skbert.clear_cache()
        work.clear()

        def check():
            assert_allclose(featurizer.transform(demo.text), expected, atol=1e-5)

        return featurizer, check, tmp_path / "cache" / "skbert-cache.sqlite3"

    def test_persists_privately_and_clears(self, filled, work):
        featurizer, check, path = filled
        check()
        assert not work
        assert [stat.S_IMODE(p.stat().st_mode) for p in (path.parent, path)] == [0o700, 0o600]
        assert skbert.cache_info(featurizer.cache).entries == 600 * (N_BLOCKS + 1)
        (path.parent / "notes.txt").write_text("mine")
        skbert.clear_cache(featurizer.cache)
        assert [p.name for p in path.parent.iterdir()] == ["notes.txt"]

    @pytest.mark.parametrize("value", ["zeroblob(132)", "substr(value, 1, 9)", "NULL", "'text'"])
    def test_a_damaged_entry_is_computed_again(self, filled, work, value):
        _, check, path = filled
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"UPDATE entries SET value = {value} WHERE rowid = 7")
        with pytest.warns(CacheWarning, match="damaged entries"):
            check()
        check()
        assert 0 < len(work) < 200  # the texts of one block, or one text

    @pytest.mark.parametrize("page", [0, 1, 2, 5, 9, "cut"])
    def test_a_damaged_file_is_rebuilt(self, filled, work, page):
        _, check, path = filled
        with path.open("r+b") as file:
            if page == "cut":
                file.truncate(100_000)
            else:
                file.seek(page * 32768)
                file.write(np.random.default_rng(0).bytes(32768))
        with pytest.warns(CacheWarning, match="damaged"):
            check()
        if page in (2, 5, 9):  # the index or a leaf: the rest is rescued
            assert len(work) < 300
        work.clear()
        check()
        assert not work

    @pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 1"])
    def test_a_read_only_or_full_disk_keeps_what_it_has(self, filled, work, monkeypatch, pragma):
        featurizer, check, _ = filled
        connect = _disk_store._open

        def limited(path):
            database = connect(path)
            database.execute(f"PRAGMA {pragma}")
            return database

        monkeypatch.setattr(_disk_store, "_open", limited)
        check()
        assert not work
        X = [f"train {number}" for number in range(500)]
        with pytest.warns(CacheWarning, match="cannot be written") as caught:
            found = featurizer.transform(X)
        assert len(caught) == 1
        assert_allclose(found[-3:], reference_vectors(featurizer.model, X[-3:]), atol=1e-4)

    def test_a_newer_format_is_left_alone(self, filled):
        _, check, path = filled
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        before = path.read_bytes()
        with pytest.warns(CacheWarning, match="newer skbert"):
            check()
        assert path.read_bytes() == before

    def test_an_interrupt_keeps_finished_batches(self, bert, demo, tmp_path, work, monkeypatch):
        run_job = _encoder.run_job

        def interrupted(job, settings):
            if work:
                raise KeyboardInterrupt
            return run_job(job, settings)

        featurizer = BertLayerFeaturizer(bert, cache=tmp_path)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(_encoder, "run_job", interrupted)
            featurizer.fit_transform(demo.text)
        featurizer.fit_transform(demo.text)
        assert len(work) == len(demo)

    def test_the_users_folder_is_bounded(self, bert, texts, tmp_path, monkeypatch):
        monkeypatch.setattr(_stores.platformdirs, "user_cache_path", lambda name: tmp_path / name)
        BertLayerFeaturizer(bert, layer=0, cache="user").fit_transform(texts)
        info = skbert.cache_info("user")
        assert (info.location, info.entries) == (str(tmp_path / "skbert"), len(texts))
        assert info.max_bytes == 10 * 2**30


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_bounded_store_forgets_its_oldest_entries(tmp_path, on_disk):
    store = DiskStore(tmp_path / "store", 2**20) if on_disk else MemoryStore(2**20)
    keys = [b"%d" % number for number in range(1000)]
    for start in range(0, 1000, 100):
        store.put({key: key * 1000 for key in keys[start : start + 100]})
    assert 2**19 < store.usage()[1] <= 2**20
    assert store.get([keys[0], keys[-1]]) == [None, keys[-1] * 1000]


def test_writes_are_gathered_only_while_they_are_slow(monkeypatch):
    now, written = 0.0, []

    class SlowStore:
        def put(self, entries):
            nonlocal now
            now += 1
            written.append(sorted(entries))

    monkeypatch.setattr("time.monotonic", lambda: now)
    buffer = WriteBuffer(SlowStore())
    for key, seconds, size in [(1, 0, 1), (2, 19, 1), (3, 1, 1), (4, 0, 2**26), (5, 0, 1)]:
        now += seconds
        buffer.put({key: bytes(size)})
    buffer.flush()
    assert written == [[1], [2, 3], [4], [5]]


def test_a_full_buffer_is_written_while_the_work_goes_on(monkeypatch):
    has_gone_on, written = threading.Event(), []

    class BusyStore:
        def put(self, entries):
            if entries == {"key": b"full"}:
                assert has_gone_on.wait(20)
            written.extend(entries.values())

    monkeypatch.setattr(_write_buffer, "_MAX_BYTES", ENTRY_OVERHEAD + len(b"full"))
    monkeypatch.setattr(_write_buffer, "_WORK_TO_WRITE_RATIO", 10**12)
    buffer = WriteBuffer(BusyStore())
    for value in (b"a", b"full", b"b"):
        buffer.put({"key": value})
    assert written == [b"a"]
    has_gone_on.set()
    buffer.flush()
    assert written == [b"a", b"full", b"b"]


def test_a_folder_of_format_1_still_opens(tmp_path):
    """Users keep these folders. The layout and the key here are spelled out, never to change."""
    checkpoint = Checkpoint("a/model", "0" * 40, is_folder=False)
    settings = ResolvedSpec(
        "a/model", checkpoint=checkpoint, prefix="query: ", max_length=512, device="cpu"
    )
    (key,) = settings.result_keys([("naïve", "pair")])
    assert key.hex() == "21d0b47cb6537e73b9eb318bee15af6e"
    key, value = b"\0\3" + key, b"\0\0\0\0" + np.array([1.5, -2], "<f4").tobytes()
    with closing(sqlite3.connect(tmp_path / "skbert-cache.sqlite3")) as database, database:
        database.execute("PRAGMA user_version = 1")
        database.execute(
            "CREATE TABLE entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB)"
        )
        database.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, crc32(key + value), value))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "width", 2)
        patch.setattr(Checkpoint, "n_blocks", 3)
        found = Encoder(settings, tmp_path).encode([("naïve", "pair")], [3])
    assert found.tolist() == [[[1.5, -2]]]


def test_a_folder_of_format_1_takes_new_entries_beside_its_old_ones(bert, texts, tmp_path, work):
    featurizer = BertLayerFeaturizer(bert, layer=[1, 2], cache=tmp_path).fit(texts)
    keys = featurizer._resolve_spec(featurizer._fitted_checkpoint()).result_keys(zip(texts[:30]))
    expected = reference_vectors(bert, texts)
    store = DiskStore(tmp_path / "skbert-cache.sqlite3")
    for layer in (1, 2):
        entries = (bytes(4) + vector.tobytes() for vector in expected[:, layer])
        store.put(
            {bytes([0, layer]) + key: entry for key, entry in zip(keys, entries, strict=False)}
        )
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 1")
    for _ in range(2):
        assert_allclose(featurizer.transform(texts), expected[:, 1:3], atol=1e-4)
        assert len(work) == 10
    assert skbert.cache_info(tmp_path).entries == 30 * 2 + 10 * 3


@given(seed=st.integers(0, 999), per_block=st.integers(1, 9), limit=st.sampled_from([3000, 10**6]))
def test_blocks_give_back_what_was_written_or_nothing(seed, per_block, limit):
    rng, store = np.random.default_rng(seed), MemoryStore(limit)
    counts, written = rng.integers(4, size=12), np.zeros((12, 3), dtype=bool)
    truth = [rng.normal(size=(count, 3, 2)).astype(np.float32) for count in counts]
    keys, starts = [bytes([row]) * 16 for row in range(12)], np.cumsum(counts) - counts
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_vectors, "_BLOCK_BYTES", 8 * per_block)
        patch.setattr(_vectors, "_LARGE_LAYER_BYTES", seed % 2 * 10**6)
        for _ in range(6):
            rows, layers = rng.permutation(12)[:7], rng.permutation(3)[:2].tolist()
            values = np.full((counts.sum(), 2, 2), np.nan, np.float32)
            cached = _vectors.CachedVectors(store, keys, starts, counts, values, layers, 3)
            found, too_long = cached.read(rows)
            assert limit < 10**6 or (found == written[rows][:, layers]).all()
            for at, column in np.argwhere(found):
                row = rows[at]
                own = values[starts[row] :][: counts[row], column]
                assert_array_equal(own, truth[row][:, layers[column]])
                assert too_long[at] == row % 2
            new = np.concatenate([truth[row] for row in rows])[:, layers].swapaxes(0, 1)
            cached.write(rows, layers, new, rows % 2)
            cached.flush()
            written[np.ix_(rows, layers)] = True
    assert limit < 10**6 or store.usage()[0] == written.sum()  # nothing is stored twice
