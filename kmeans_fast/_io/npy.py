"""Read a .npy file, whole or in batches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kmeans_fast._datasets.readers import open_reader
from kmeans_fast._io.errors import InputError
from kmeans_fast._io.in_memory import convert_array
from kmeans_fast._io.table import Table


class NpyReader:
    """The rows of a memory-mapped array. It never loads a pickle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._array = array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, EOFError) as error:
            cause = "it is truncated" if "greater than file size" in str(error) else error
            raise InputError(f"{path}: this is not a readable .npy array ({cause})") from None
        # convert_array rejects any other number of dimensions, and reports the full shape.
        empty_table = convert_array(array[:0] if array.ndim in (1, 2) else array, str(path))
        self.n_rows, self.n_columns = len(array), len(empty_table.columns)
        self.n_bytes = array.nbytes

    def read_table(self) -> Table:
        return convert_array(self._array, str(self.path))

    def read_batches(self, batch_size: int) -> Iterator[Table]:
        with open_reader(self._array) as read_rows:
            for start in range(0, self.n_rows, batch_size):
                yield convert_array(read_rows(slice(start, start + batch_size)), str(self.path))
