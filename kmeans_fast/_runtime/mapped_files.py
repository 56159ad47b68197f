"""Turns the truncation of a memory-mapped file into an OSError, instead of SIGBUS."""

import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kmeans_fast._runtime.threads import enter_call_context


class _Region(NamedTuple):
    """Addresses that may map a file. They are not reused while `owner` is referenced."""

    start: int
    stop: int
    owner: Any

    def overlaps(self, other: _Region) -> bool:
        return self.start < other.stop and other.start < self.stop


_invalid_regions: list[_Region] = []  # these have zeros in place of missing pages


def find_base_memmap(array: object) -> np.memmap | None:
    """Return the `numpy.memmap` of the whole mapping that `array` is a view of."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def create_truncation_error(name: object) -> OSError:
    return OSError(
        f"The file {name} is truncated: it ends before the last row of its array. If it has been "
        "rewritten, open it again."
    )


@contextmanager
def guard_mapping(data: object) -> Iterator[None]:
    """Raise an OSError if `data` maps a file that is truncated before or during the block.

    In the block, any thread reads missing pages as zeros; the error discards what it computed.
    """
    regions = _find_regions(data)
    if not regions:
        yield
        return
    from _kmeans_fast.bus_errors import MappingGuard

    _check_regions(regions)
    guards = [MappingGuard(region.start, region.stop) for region in regions]
    # An exported buffer prevents `mmap.close()`, after which other memory could get the addresses.
    views = [memoryview(m) for r in regions if isinstance(m := _get_mmap(r.owner), mmap.mmap)]
    try:
        yield
    finally:
        _invalid_regions.extend(
            region for region, guard in zip(regions, guards, strict=True) if guard.release()
        )
        views.clear()
        _check_regions(regions)


def guard_mappings_during_call(*inputs: object) -> None:
    """Apply `guard_mapping` to `inputs` until the enclosing `share_cores` block ends."""
    for data in inputs:
        base = data
        while type(base) is np.ndarray:  # the fast exit for arrays in memory, which end in None
            base = base.base
        if base is not None and _find_regions(data):
            enter_call_context(guard_mapping(data))


def copy_if_mapped[T](data: T) -> T:
    """Return an array or an Arrow column that stays readable if the file of `data` shrinks."""
    if not _find_regions(data):
        return data
    source: Any = data
    with guard_mapping(source):
        if isinstance(source, np.ndarray):
            return source.copy(order="K")  # type: ignore[return-value]
        pa = sys.modules["pyarrow"]
        return pa.chunked_array([pa.concat_arrays([c]) for c in source.chunks], source.type)


def _check_regions(regions: list[_Region]) -> None:
    for region in regions:
        owner = region.owner
        is_invalid = any(region.overlaps(each) for each in _invalid_regions if _is_mapped(each))
        if isinstance(owner, np.memmap):
            if is_invalid or _get_mmap(owner).size() < owner.offset + owner.nbytes:
                raise create_truncation_error(owner.filename) from None
        elif is_invalid:
            raise create_truncation_error("that the input maps") from None


def _get_mmap(owner: Any) -> Any:
    return owner.base if isinstance(owner, np.memmap) else owner


def _is_mapped(region: _Region) -> bool:
    return not getattr(_get_mmap(region.owner), "closed", False)


def _find_regions(data: Any) -> list[_Region]:
    """Return the memory of an array or an Arrow object, unless it is known to be on the heap."""
    if not isinstance(data, np.ndarray):
        return _find_arrow_regions(data) if type(data).__module__.startswith("pyarrow") else []
    if (memmap := find_base_memmap(data)) is not None:
        return [_Region(*byte_bounds(memmap), memmap)]
    owner: Any = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if owner is None or isinstance(owner, bytes | bytearray) or not data.size:
        return []
    return [_Region(*byte_bounds(data), owner)]


def _find_arrow_regions(data: Any) -> list[_Region]:
    """Arrow's buffers of a file that is open for reading are immutable slices of one buffer."""
    columns = getattr(data, "columns", [data])
    chunks = (chunk for column in columns for chunk in getattr(column, "chunks", [column]))
    regions = {}
    for buffer in (each for c in chunks if hasattr(c, "buffers") for each in c.buffers()):
        if buffer is None or buffer.is_mutable or not buffer.size:
            continue
        while (parent := buffer.parent) is not None:
            buffer = parent
        bounds = buffer.address, buffer.address + buffer.size
        regions[bounds] = _Region(*bounds, buffer)
    return list(regions.values())
