"""Extends the patch to new interpreters. A forked worker inherits it."""

import multiprocessing.spawn
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import joblib.externals.loky.backend.spawn


class _CallOnUnpickle:
    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return self._function, ()


def _get_preparation_data(
    original: Callable[..., dict[str, Any]],
    initializer: Callable[[], None],
    /,
    *args: Any,
    **kwargs: Any,
) -> dict[str, Any]:
    # A worker unpickles this dict before it imports the main module, and ignores unknown keys.
    return original(*args, **kwargs) | {"kmeans_fast": _CallOnUnpickle(initializer)}


def iter_replacements(initializer: Callable[[], None]) -> Iterator[tuple[Any, str, Any]]:
    """Make each spawn, forkserver and loky worker call `initializer` when it starts."""
    for module in (multiprocessing.spawn, joblib.externals.loky.backend.spawn):
        replacement = partial(_get_preparation_data, module.get_preparation_data, initializer)
        yield module, "get_preparation_data", replacement
