import threading
from contextlib import closing

import pytest

from skbert.exceptions import CacheWarning
from skbert.utils.threads import map_ahead, start
from skbert.utils.warnings import ignoring, warn


@pytest.mark.parametrize("n_threads", [0, 1, 3])
@pytest.mark.parametrize("n_items", [0, 1, 20])
def test_results_come_in_order(n_items, n_threads):
    assert list(map_ahead(str, range(n_items), n_threads)) == list(map(str, range(n_items)))


def test_the_next_item_is_started_before_it_is_asked_for():
    started = [threading.Event(), threading.Event()]
    with closing(map_ahead(threading.Event.set, started, 1)) as results:
        next(results)
        assert started[1].wait(20)


def test_an_error_arrives_in_its_turn_and_leaves_no_thread():
    before = set(threading.enumerate())
    results = map_ahead(lambda number: 1 / number, [2, 0, 1], 2)
    assert next(results) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert set(threading.enumerate()) <= before


@pytest.mark.filterwarnings("error")
def test_threads_ignore_the_warnings_that_their_caller_does():
    warning = CacheWarning("The disk is full.")
    with ignoring(CacheWarning):
        list(map_ahead(warn, [warning, warning], 2))
        start(lambda: warn(warning)).result()
    with pytest.raises(CacheWarning):
        start(lambda: warn(warning)).result()
