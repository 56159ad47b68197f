"""Utilities for Dask task graphs and schedulers."""

import pickle
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed

_MAX_INLINE_BYTES = 1 << 19
# Task names of the disk-based and the peer-to-peer dataframe shuffles.
_SHUFFLE_PREFIXES = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")


def create_name(operation: str) -> str:
    return f"kmeans-{operation}-{uuid.uuid4().hex}"


def is_distributed() -> bool:
    """Return whether the active scheduler is a `distributed.Client`."""
    scheduler = dask.base.get_scheduler()
    return hasattr(getattr(scheduler, "__self__", None), "scheduler_info")


def find_shuffles(collection: Any) -> set[str]:
    """Return the names of the graph's shuffles, whose row order varies between computations."""
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in names if str(name).startswith(_SHUFFLE_PREFIXES)}


def serialize_function(function: Callable[..., Any]) -> Any:
    """Pickle for `call_serialized`. Dask's own serialization would leave arrays unaligned."""
    pickled = pickle.dumps(function, protocol=4)
    # A graph node is sent once per worker instead of once per task, but costs a round trip.
    is_large = len(pickled) > _MAX_INLINE_BYTES
    return delayed(pickled, name=create_name("function")) if is_large else pickled


def call_serialized(pickled_function: bytes, *arguments: Any) -> Any:
    return pickle.loads(pickled_function)(*arguments)


def map_chunks(
    function: Callable[[Any], Any],
    chunks: da.Array,
    dtype: Any,
    row_shape: tuple[int, ...] = (),
    **options: Any,
) -> da.Array:
    """Lazily map a 1-D array of objects to an array whose rows have `row_shape` and `dtype`."""
    new_axes = dict(zip("k", row_shape, strict=False))
    return da.blockwise(
        *(call_serialized, ("i", *new_axes), serialize_function(function), None, chunks, "i"),
        name=create_name("map"),
        meta=np.empty((0, *row_shape), dtype),
        new_axes=new_axes,
        align_arrays=False,
        **options,
    )
