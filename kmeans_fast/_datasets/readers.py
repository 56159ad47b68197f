"""Reading blocks of rows from arrays that live in files, from any number of threads."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_fast._datasets.shards import ShardedArray
from kmeans_fast._runtime.mapped_files import (
    create_truncation_error,
    find_base_memmap,
    guard_mapping,
)
from kmeans_fast._runtime.types import Data

type Reader = Callable[[slice], Any]
_PROCESS_MAPS = Path("/proc/self/maps")
# Start, end, offset and path. A private mapping may hold changes, so only shared ones count.
_SHARED_MAPPING = re.compile(r"^(\w+)-(\w+) r..s (\w+) \S+ \d+ +(.+)", re.MULTILINE)


@contextmanager
def open_reader(X: Data) -> Iterator[Reader]:
    """Yield a thread-safe function that returns ``X[rows]``."""
    location = _find_file_location(X)
    if location is None:
        # Other array types may share a file position or a buffer between reads.
        is_thread_safe = isinstance(X, ShardedArray) or type(X).__module__.startswith("zarr.")
        yield partial(_read_slice, X, nullcontext() if is_thread_safe else threading.Lock())
    else:
        # Unlike the mapping, reads do not grow the resident set.
        with open(location[0], "rb", buffering=0) as file:
            yield partial(_read_file, X, file, location[1])


def _find_file_location(X: Data) -> tuple[str, int] | None:
    """Return the path and offset of `X`, if it is a contiguous shared mapping of a file.

    `memmap.filename` is not enough: the file may have been moved or replaced since.
    """
    if find_base_memmap(X) is None or not X.flags.c_contiguous or not _PROCESS_MAPS.exists():
        return None
    address = X.ctypes.data
    for *numbers, path in _SHARED_MAPPING.findall(os.fsdecode(_PROCESS_MAPS.read_bytes())):
        start, end, offset = (int(number, 16) for number in numbers)
        if start <= address < end and os.access(path, os.R_OK):  # a deleted file's has a suffix
            return path, offset + address - start
    return None


def _read_slice(X: Data, lock: AbstractContextManager[Any], rows: slice) -> Any:
    with lock, guard_mapping(X):
        return np.asanyarray(X[rows])


def _read_file(X: np.ndarray, file: Any, offset: int, rows: slice) -> np.ndarray:
    block = np.empty(X[rows].shape, X.dtype)
    offset += rows.start * block[0].nbytes
    remaining = block.reshape(-1).view(np.uint8)
    while len(remaining):
        count = os.preadv(file.fileno(), [remaining.data], offset)
        if count == 0:
            raise create_truncation_error(file.name)
        remaining, offset = remaining[count:], offset + count
    return block
