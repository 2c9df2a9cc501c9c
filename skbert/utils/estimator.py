"""How skbert's estimators publish their state, so that old files and pickles keep opening."""

import inspect
from typing import Any, ClassVar, NamedTuple

from sklearn.base import BaseEstimator

from skbert.utils.sklearn_versions import adapt_stored

_VERSION_KEY = "_skbert_state_version"


class State(NamedTuple):
    """What a file holds of an estimator. Nothing in it belongs to one machine."""

    attributes: dict[str, Any]
    weights: dict[str, Any] | None = None  # a net's arrays, by name
    encoder: tuple[Any, int] | None = None  # a frozen checkpoint, and the deepest layer used


class VersionedEstimator(BaseEstimator):
    """Subclasses are dataclasses, so that each parameter is declared once.

    A new parameter needs nothing here, as long as its default keeps the old behaviour. To add
    or rename a private attribute, raise ``_state_version`` and extend ``_upgrade_state``.
    """

    _state_version: ClassVar[int] = 1
    # If so, it has ``model`` and ``revision``, and ``revision_`` once it is fitted.
    __skbert_frozen__: ClassVar[bool] = False

    def __skbert_state__(self) -> State:
        return State(self.__getstate__() | self._local_parameters(device="auto", cache=None))

    def __skbert_restore__(self, *, device: str, cache: Any, weights: Any) -> None:
        """Finish loading from a file, once the attributes are set."""
        self.__dict__.update(self._local_parameters(device=device, cache=cache))

    def _local_parameters(self, *, device: str, cache: Any) -> dict[str, Any]:
        """Return new values for those of its parameters that belong to one machine."""
        values = {"device": device, "cache": cache, "checkpoint": None}
        return {name: value for name, value in values.items() if name in vars(self)}

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        """Rename or add entries. Read only strings and numbers: a file's others are packed."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {_VERSION_KEY: self._state_version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        state = {p.name: p.default for p in parameters if p.default is not p.empty} | state
        version = state.pop(_VERSION_KEY, 1)
        if version > self._state_version:
            raise ValueError(
                f"This {type(self).__name__} was stored by a newer release: upgrade skbert."
            )
        self._upgrade_state(state, version)
        adapt_stored(state)
        super().__setstate__(state)
