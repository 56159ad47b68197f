"""The working memory of a call, and file-backed arrays for results that exceed it."""

import errno
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from kmeans_fast._runtime.memory_limit import get_process_memory_limit

MEMORY_VARIABLE = "KMEANS_FAST_MEMORY_MB"
_STATE_BYTES_PER_ROW = 64  # labels, bounds and the seeding's distances


def get_working_memory() -> int:
    """Return the limit in bytes: the environment's, or half of what the process may use."""
    megabytes = os.environ.get(MEMORY_VARIABLE)
    if not megabytes:
        return get_process_memory_limit() // 2
    with suppress(ValueError):
        if 0 < float(megabytes) < math.inf:
            return int(float(megabytes) * 1e6)
    raise ValueError(
        f"{MEMORY_VARIABLE} must be a positive number of megabytes. Got {megabytes!r} instead."
    )


def estimate_fit_bytes(shape: tuple[int, ...], dtype: np.dtype[Any], *, is_loaded: bool) -> int:
    """Bound an in-memory fit: the quantized copy, per-row state, and the rows unless loaded."""
    n_samples, n_features = shape
    value_bytes = max(4, dtype.itemsize) + (0 if is_loaded else dtype.itemsize)
    return n_samples * (n_features * value_bytes + _STATE_BYTES_PER_ROW)


def allocate_result(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an uninitialized array, backed by an unlinked temporary file if it is large."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes <= get_working_memory() // 4:
        return np.empty(shape, dtype)
    with check_temporary_space(n_bytes), tempfile.TemporaryFile() as file:
        file.truncate(n_bytes)
        if hasattr(os, "posix_fallocate"):  # writing a mapped page to a full disk raises SIGBUS
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.frombuffer(mmap.mmap(file.fileno(), n_bytes), dtype).reshape(shape)


@contextmanager
def check_temporary_space(n_bytes: int) -> Iterator[None]:
    """Require `n_bytes` in the temporary directory, and add the remedy to any OSError."""
    directory = tempfile.gettempdir()
    try:
        if shutil.disk_usage(directory).free < n_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        yield
    except OSError as error:
        message = (
            f"{error.strerror} for {n_bytes / 1e6:,.0f} MB that do not fit the working memory. "
            f"Set TMPDIR to another directory, or raise {MEMORY_VARIABLE}"
        )
        raise OSError(error.errno, message, directory) from error
