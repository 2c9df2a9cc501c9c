"""Hold all layers of many rows in a temporary file, so that memory holds one at a time."""

import tempfile
from collections.abc import Iterable
from typing import IO

import numpy as np

_MAX_BYTES_IN_MEMORY = 2**26


def temporary_file() -> IO[bytes]:
    """The file has no name, so the system removes it even after a kill."""
    return tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)


class SpilledLayers:
    """Writes ``batches``, each of which is row positions and their vectors (rows, n_layers, d).

    The file is not memory-mapped, because mapped pages would count as the process's memory.
    """

    def __init__(
        self, file: IO[bytes], batches: Iterable[tuple[np.ndarray, np.ndarray]], layers: list[int]
    ) -> None:
        self._file, self._layers = file, layers
        self._blocks: list[tuple[int, np.ndarray]] = []
        for rows, states in batches:
            self._blocks.append((file.tell(), rows))
            self._width = states.shape[2]
            try:
                for position in range(len(layers)):
                    file.write(states[:, position].tobytes())
                file.flush()
            except OSError as error:
                raise OSError(
                    f"The layers' vectors cannot be written to {tempfile.gettempdir()!r}: "
                    f"{error.strerror}. Make room, search fewer layers, or set the environment "
                    "variable TMPDIR to a folder that has room."
                ) from error

    def read(self, layer: int) -> np.ndarray:
        n_rows = sum(len(rows) for _, rows in self._blocks)
        vectors = np.empty((n_rows, self._width), np.float32)
        for offset, rows in self._blocks:
            size = len(rows) * vectors[0].nbytes
            self._file.seek(offset + self._layers.index(layer) * size)
            vectors[rows] = np.frombuffer(self._file.read(size), np.float32).reshape(len(rows), -1)
        return vectors
