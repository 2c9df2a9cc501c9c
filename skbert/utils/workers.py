"""Tell whether this code runs in one of joblib's or Dask's workers."""

import multiprocessing
import sys

from joblib.parallel import get_active_backend

from skbert.utils.private_api import allow_worker_growth

_WORKER_GROWTH_BYTES = 4 * 2**30


def in_joblib_task() -> bool:
    return in_dask_task() or bool(get_active_backend()[0].nesting_level)


def in_dask_task() -> bool:
    """joblib's Dask backend does not count its nesting."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed is not None and bool(distributed.get_worker())
    except ValueError:
        return False


def in_worker_process() -> bool:
    return multiprocessing.parent_process() is not None and in_joblib_task()


def expect_model_in_worker() -> None:
    """Keep joblib from taking a loaded model for a memory leak, and restarting its worker."""
    if in_worker_process():
        allow_worker_growth(_WORKER_GROWTH_BYTES)
