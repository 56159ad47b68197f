"""Accelerates scikit-learn's own classes and functions, in place."""

from collections.abc import Iterator
from typing import Any

from kmeans_fast._patch import estimators, functions, workers

# Pickles of release 0.1.0 name these classes as attributes of this module.
from kmeans_fast._patch.pickled_classes import BisectingKMeans as BisectingKMeans
from kmeans_fast._patch.pickled_classes import KMeans as KMeans
from kmeans_fast._patch.pickled_classes import MiniBatchKMeans as MiniBatchKMeans

_originals: list[tuple[Any, str, Any]] = []


def _iter_replacements() -> Iterator[tuple[Any, str, Any]]:
    """Yield (target, attribute name, replacement)."""
    yield from estimators.iter_replacements()
    yield from functions.iter_replacements()
    yield from workers.iter_replacements(patch_sklearn)


def patch_sklearn() -> None:
    """Run scikit-learn's k-means estimators, functions and cluster scores on kmeans_fast.

    The classes and functions keep their identity, so names that were imported earlier, subclasses
    and callers inside scikit-learn are accelerated too. Models keep scikit-learn's type, fitted
    attributes and results. Worker processes that ``multiprocessing`` or joblib start afterwards
    are patched as well. A second call has no effect.

    See Also
    --------
    unpatch_sklearn : Undo the patch.
    """
    if _originals:
        return
    for target, name, replacement in list(_iter_replacements()):
        _originals.append((target, name, getattr(target, name)))
        setattr(target, name, replacement)


def unpatch_sklearn() -> None:
    """Restore scikit-learn's own code. Models that were fitted under the patch keep working."""
    while _originals:
        setattr(*_originals.pop())
