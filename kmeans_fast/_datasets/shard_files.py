"""One part of a sharded matrix: an array, a .npy file or a Parquet file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_fast._runtime.extras import require_modules
from kmeans_fast._runtime.mapped_files import create_truncation_error, guard_mapping
from kmeans_fast._runtime.types import Data
from kmeans_fast._validation.arrays import check_unmasked
from kmeans_fast._validation.vectors import is_numeric_type, is_vector_type, stack_vectors

_PARQUET_MAGIC = b"PAR1"


class ArrayShard:
    """A matrix that slices by rows. `open_array` is called for each read.

    A file is therefore mapped only while it is read: thousands of open shards would exhaust the
    file descriptors, and their pages would count as resident memory.
    """

    columns = None

    def __init__(self, name: str, open_array: Callable[[], Data]) -> None:
        self.name, self.open_array = name, open_array
        X = open_array()
        self.shape, self.dtype = X.shape, X.dtype
        if len(X.shape) != 2 or X.dtype.kind not in "fiub":
            raise ValueError(
                f"{name}: expected a 2-D array of numbers, got shape {X.shape} and dtype {X.dtype}."
            )
        check_unmasked(X, name)

    def read_into(self, out: np.ndarray, start: int) -> None:
        X = self.open_array()
        if X.shape != self.shape:
            raise OSError(f"{self.name}: the shape changed from {self.shape} to {X.shape}.")
        with guard_mapping(X):
            out[:] = X[start : start + len(out)]

    def iter_batches(self, max_rows: int) -> Iterator[np.ndarray]:
        for start in range(0, self.shape[0], max_rows):
            batch = np.empty((min(max_rows, self.shape[0] - start), self.shape[1]), self.dtype)
            self.read_into(batch, start)
            yield batch


class ParquetShard:
    """The vectors of one list column, or of columns of one numeric type. Read sequentially."""

    def __init__(self, path: Path, column: str | None) -> None:
        require_modules("Reading Parquet", "pyarrow")
        self.name, self._path = str(path), path
        with self._open_file() as file:
            self.columns = _select_columns(file.schema_arrow, column, self.name)
            n_samples = file.metadata.num_rows
        self.shape: tuple[int, int] = (n_samples, 0)
        self.dtype = np.dtype(np.float32)
        if n_samples:  # the schema of a variable-size list has no width
            first_row = next(self.iter_batches(1))
            self.shape, self.dtype = (n_samples, first_row.shape[1]), first_row.dtype

    def iter_batches(self, max_rows: int) -> Iterator[np.ndarray]:
        import pyarrow as pa

        start, n_features = 0, self.shape[1]
        with self._open_file() as file:
            if file.metadata.num_rows != self.shape[0]:
                raise ValueError(f"{self.name}: the number of rows changed during the call.")
            for batch in file.iter_batches(max_rows, columns=self.columns, use_threads=False):
                vectors = batch.column(0)
                if not is_vector_type(vectors.type):
                    indices = np.arange(len(batch) * batch.num_columns)
                    indices = indices.reshape(batch.num_columns, -1).T.ravel()
                    values = pa.concat_arrays(batch.columns).take(indices)
                    vectors = pa.FixedSizeListArray.from_arrays(values, batch.num_columns)
                yield stack_vectors(vectors, self.name, start, n_features)
                start += len(batch)

    @contextmanager
    def _open_file(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            # With these options Arrow buffers a few pages, not a whole row group.
            with pq.ParquetFile(self._path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise OSError(f"{self.name}: this is not a readable Parquet file ({error})") from None


type Shard = ArrayShard | ParquetShard


def open_shard_file(path: str | os.PathLike[str], column: str | None) -> Shard:
    """Open a .npy or Parquet file, whatever its suffix. `column` names a Parquet list column."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"{path}: this is a directory. List its files, in the order of the rows.")
    with path.open("rb") as file:
        magic = file.read(len(np.lib.format.MAGIC_PREFIX))
    if magic.startswith(_PARQUET_MAGIC):
        return ParquetShard(path, column)
    if magic != np.lib.format.MAGIC_PREFIX:
        raise ValueError(f"{path}: this is neither a .npy file nor a Parquet file.")
    return ArrayShard(str(path), partial(_map_npy, path))


def _map_npy(path: Path) -> np.memmap:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        if "greater than file size" in str(error):
            raise create_truncation_error(path) from None
        raise ValueError(f"{path}: this is not a readable .npy array ({error})") from None


def _select_columns(schema: Any, column: str | None, source: str) -> list[str]:
    names = [field.name for field in schema if is_vector_type(field.type)]
    if column is not None:
        if column not in names:
            raise ValueError(
                f"{source}: {column!r} is not a column of vectors; the file has {names or 'none'}."
            )
        return [column]
    if len(names) > 1:
        raise ValueError(
            f"{source}: the columns {names} all contain vectors. Select one: --column on the "
            "command line, or pyarrow.parquet.read_table(paths, columns=[name]) in Python."
        )
    if names:
        return names
    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    fields = [field for field in schema if field.name not in index_columns]
    # An identifier among the components has another type.
    if len({field.type for field in fields}) != 1 or not is_numeric_type(fields[0].type):
        raise ValueError(
            f"{source}: expected a column of lists of numbers, or only columns of one numeric "
            "type. For other tables, use kmeans-fast cluster or analyze."
        )
    return [field.name for field in fields]
