"""A joblib backend for Dask whose work survives the death of a worker."""

from importlib.util import find_spec
from typing import Any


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
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):
        def start_call(self) -> None:
            super().start_call()
            self.call_data_futures = _NothingScattered()

    return Backend(client=client)


class _NothingScattered(dict[Any, Any]):
    """Tells joblib that each argument has been sent already, and that it stands for itself."""

    async def __getitem__(self, argument: Any) -> Any:
        return argument
