"""Several processes and threads on one cache."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer
from skbert.cache import _sharing
from skbert.cache._disk_store import DiskStore
from skbert.encoder import _encoder
from skbert.utils.process import PROCESS
from tests.models import N_BLOCKS
from tests.processes import finish, run_python, start_python

pytestmark = pytest.mark.slow


def search_layers(featurizer, demo, n_jobs):
    pipe = make_pipeline(featurizer, RidgeClassifier())
    grid = {f"{pipe.steps[0][0]}__layer": range(N_BLOCKS + 1)}
    search = GridSearchCV(pipe, grid, cv=4, n_jobs=n_jobs, error_score="raise")
    return search.fit(demo.text, demo.label).cv_results_["mean_test_score"]


@pytest.fixture
def demo(demo):
    return demo[:200]


@pytest.fixture
def logged(tmp_path):
    """A featurizer class that logs the blocks it runs in any process, and the log's sum."""
    log = tmp_path / "blocks"
    log.touch()

    class Logged(BertLayerFeaturizer):
        def transform(self, X):
            from skbert.encoder import _encoder

            run_job = _encoder.run_job

            def logging(job, settings):
                with log.open("a") as file:
                    print((job.stop - job.start) * len(job.texts.too_long), file=file)
                return run_job(job, settings)

            _encoder.run_job = logging
            try:
                return super().transform(X)
            finally:
                _encoder.run_job = run_job

    skbert.clear_cache()
    return Logged, lambda: sum(map(int, log.read_text().split()))


@pytest.mark.slow  # each worker process imports torch
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_of_a_warm_pool_share_one_pass(bert, demo, logged, persistent, tmp_path):
    Logged, blocks = logged
    Parallel(n_jobs=2)(delayed(abs)(number) for number in range(4))
    scores = search_layers(Logged(bert, cache=tmp_path if persistent else "auto"), demo, 2)
    assert blocks() == N_BLOCKS * len(demo)
    assert_array_equal(scores, search_layers(BertLayerFeaturizer(bert, cache=None), demo, 1))


@pytest.mark.slow  # each worker process imports torch
def test_workers_use_what_the_parent_had_encoded(bert, demo, logged):
    Logged, blocks = logged
    BertLayerFeaturizer(bert).fit_transform(demo.text)
    search_layers(Logged(bert), demo, 2)
    assert blocks() == 0


def test_threads_share_one_pass_without_the_disk(bert, demo, work, tmp_path, monkeypatch):
    monkeypatch.setattr(_sharing.tempfile, "tempdir", str(tmp_path))
    with parallel_config(backend="threading"):
        search_layers(BertLayerFeaturizer(bert), demo, 2)
    assert sum(work) == N_BLOCKS * len(demo)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow  # each worker process imports torch
def test_n_jobs_encodes_in_workers(bert, demo, work):
    featurizer = BertLayerFeaturizer(bert, n_jobs=2)
    found = [featurizer.set_params(layer=layer).fit_transform(demo.text) for layer in (1, 3)]
    assert not work
    expected = BertLayerFeaturizer(bert, layer=[1, 3], cache=None).fit_transform(demo.text)
    assert_allclose(found, expected.swapaxes(0, 1), atol=1e-5)


def test_an_error_frees_the_share_for_others(bert, texts, work, monkeypatch):
    monkeypatch.setattr(_encoder, "run_job", lambda job, settings: 1 / 0)
    featurizer = BertLayerFeaturizer(bert).fit(texts)
    with pytest.raises(ZeroDivisionError):
        Parallel(2, backend="threading")([delayed(featurizer.transform)(texts)])
    assert not any(lock.locked() for lock in PROCESS.share_locks.values())


def test_a_taken_share_comes_last():
    with closing(_sharing.claim_each(["a"])) as other:
        next(other)
        mine = _sharing.claim_each(["a", "b"])
        assert next(mine) == "b"
    assert list(mine) == ["a"]


MAKE_FOLDER = """
    import os, sys, skbert
    from joblib import Parallel, delayed
    from skbert.cache._sharing import shared_folder
    if sys.argv[1] == "exit":
        print(Parallel(2)([delayed(shared_folder)(create=True)])[0])
    else:
        print(shared_folder(create=True), flush=True)
        os.kill(os.getpid(), 9)
"""


def test_the_shared_folder_goes_at_exit_or_with_the_next_process(tmp_path):
    assert Path(run_python(MAKE_FOLDER, "exit", TMPDIR=tmp_path)).parent == tmp_path
    assert not list(tmp_path.glob("skbert*"))
    left = Path(start_python(MAKE_FOLDER, "kill", TMPDIR=tmp_path).communicate()[0].strip())
    assert left.stat().st_mode & 0o777 == 0o700
    living = tmp_path / "skbert-workers-living"
    living.mkdir(mode=0o700)
    (living / f"owner-{os.getpid()}").touch()
    run_python("import skbert; skbert.cache_info()", TMPDIR=tmp_path)
    assert list(tmp_path.glob("skbert*")) == [living]


def test_a_shared_folder_that_others_can_open_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(_sharing.tempfile, "tempdir", str(tmp_path))
    _sharing.shared_folder(create=True).chmod(0o755)
    assert _sharing.shared_folder(create=True) is None


def test_a_machine_with_no_temporary_directory_still_caches(bert, texts, work, monkeypatch):
    def refuse():
        raise FileNotFoundError("No usable temporary directory")

    featurizer = BertLayerFeaturizer(bert).fit(texts)
    monkeypatch.setattr(_sharing.tempfile, "gettempdir", refuse)
    assert_array_equal(featurizer.transform(texts), featurizer.transform(texts))
    assert len(work) == len(texts)


WRITE = """
    import os, sys, warnings
    from pathlib import Path
    from skbert.cache._disk_store import DiskStore
    warnings.simplefilter("error")

    class Entries(dict):
        def __getitem__(self, key):
            if sys.argv[2] == "kill" and key == b"50-999":  # the last of its batch
                os.kill(os.getpid(), 9)
            return super().__getitem__(key)

    for batch in range(80):
        keys = [b"%d-%d" % (batch, row) for row in range(1000 if batch == 50 else 20)]
        DiskStore(Path(sys.argv[1])).put(Entries({key: key * 900 for key in keys}))
"""


def test_two_writers_at_once(tmp_path):
    for process in [start_python(WRITE, tmp_path / "store", "finish") for _ in range(2)]:
        finish(process)
    keys = [b"%d-19" % batch for batch in range(80)]
    assert DiskStore(tmp_path / "store").get(keys) == [key * 900 for key in keys]


def test_a_writer_killed_in_a_transaction_keeps_its_finished_work(tmp_path):
    process = start_python(WRITE, tmp_path / "store", "kill")
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    keys = [b"%d-0" % batch for batch in range(51)]
    assert DiskStore(tmp_path / "store").get(keys) == [key * 900 for key in keys[:50]] + [None]
