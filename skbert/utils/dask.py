"""A joblib backend for Dask whose work survives the death of a worker."""

from importlib.util import find_spec
from typing import Any

from skbert.utils.private_api import dask_backend_without_scatter


def dask_backend(client: Any = None) -> Any:
    """Return a backend for ``joblib.parallel_config`` that runs on a Dask cluster.

    joblib's own "dask" backend leaves a task's large arguments on one worker, so a
    ``GridSearchCV`` fails if that worker dies. This one leaves them with the scheduler, which
    gives the task to another worker.

    Parameters
    ----------
    client : distributed.Client, optional
        None is the one made last.
    """
    if find_spec("distributed") is None:
        raise ImportError(
            "Running on a cluster needs Dask, which is skbert's extra 'dask'. Install it with: "
            'pip install "dask[distributed]"'
        )
    return dask_backend_without_scatter(client)
