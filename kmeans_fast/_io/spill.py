"""A matrix in an unlinked temporary file, which the system deletes when the process exits."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from kmeans_fast._runtime.memory import check_temporary_space


class SpilledRows:
    """A float64 matrix that supports row slices. It is not thread-safe."""

    dtype = np.dtype(np.float64)

    def __init__(self, file: IO[bytes], shape: tuple[int, int]) -> None:
        self._file, self.shape = file, shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        block = np.empty((stop - start, self.shape[1]))
        self._file.seek(start * block.strides[0])
        self._file.readinto(block.data)  # type: ignore[attr-defined]
        return block


@contextmanager
def spill_rows(blocks: Iterable[np.ndarray], shape: tuple[int, int]) -> Iterator[SpilledRows]:
    """Write the row `blocks`, whose concatenation has `shape`, and yield them as one matrix."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            with check_temporary_space(8 * shape[0] * shape[1] - file.tell()):
                file.write(np.ascontiguousarray(block, np.float64).data)
                file.flush()
        yield SpilledRows(file, shape)
