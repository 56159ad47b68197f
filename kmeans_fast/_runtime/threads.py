"""The thread count of a call. It is computed at each call and never stored in a model."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from kmeans_fast._runtime.kernels import cpu

_active_thread_ids: set[int] = set()
_exit_stacks: dict[int, ExitStack] = {}  # by thread id


@cache
def _count_physical_cores(affinity_size: int | None) -> int:
    """Counting is slow, so it is repeated only when `affinity_size` changes."""
    return int(cpu_count(only_physical_cores=True))  # honors affinity and a container's quota


def get_thread_count(n_threads: int | None = None) -> int:
    """Return `n_threads`, or the usable cores within OpenMP's limit per active Python thread."""
    if n_threads is not None and n_threads > 0:
        return int(n_threads)
    limit: int = cpu.get_max_threads()
    if limit > 1 and "OMP_NUM_THREADS" not in os.environ:
        limit = min(limit, _count_physical_cores(os.process_cpu_count()))
    if n_threads is not None:
        limit += n_threads + 1  # joblib's convention: -1 is all, -2 all but one
    n_other_threads = len(_active_thread_ids) - (threading.get_ident() in _active_thread_ids)
    return max(1, limit // (n_other_threads + 1))


class share_cores:
    """Register the calling thread as active, so that concurrent calls divide the cores."""

    def __enter__(self) -> None:
        self._is_outermost = threading.get_ident() not in _active_thread_ids
        _active_thread_ids.add(threading.get_ident())

    def __exit__(self, *exception: Any) -> None:
        if self._is_outermost:
            _active_thread_ids.discard(threading.get_ident())
            if _exit_stacks and (stack := _exit_stacks.pop(threading.get_ident(), None)):
                stack.__exit__(*exception)


def enter_call_context(context: AbstractContextManager[None]) -> None:
    """Enter `context` until this thread's outermost `share_cores` block ends, if it is in one."""
    with ExitStack() as stack:
        stack.enter_context(context)
        if (thread_id := threading.get_ident()) in _active_thread_ids:
            _exit_stacks.setdefault(thread_id, ExitStack()).push(stack.pop_all())


def map_in_threads[T](
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_threads: int
) -> list[T]:
    """Return ``function(*task)`` for each task. Kernels release the GIL, so the calls overlap."""
    if min(n_threads, len(tasks)) <= 1:
        return [function(*task) for task in tasks]
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(lambda task: function(*task), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _get_blas_controllers() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread: its idle workers would spin on the cores that the kernels need."""
    # A count of 1 may have been set by another Python thread, so it must not be restored.
    counts = [(blas, n) for blas in _get_blas_controllers() if (n := blas.num_threads or 1) > 1]
    try:
        for blas, _ in counts:
            blas.set_num_threads(1)
        yield
    finally:
        for blas, count in counts:
            blas.set_num_threads(count)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.release_threads, after_in_child=_active_thread_ids.clear)
