"""Detects private code of scikit-learn's k-means that a subclass or a script has overridden.

The accelerated methods do not call that code, so they would silently ignore the override.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sklearn import cluster
from sklearn.cluster import _bisect_k_means, _kmeans

from kmeans_fast._patch.functions import run_kmeans_plusplus

_SKLEARN_CLASSES = (cluster.KMeans, cluster.MiniBatchKMeans, cluster.BisectingKMeans)


def _make_change_detector(target: Any, names: set[str], **patched: Any) -> Callable[[Any], bool]:
    """Return a test of whether an object's attributes `names` differ from those of `target`."""
    get_attributes = attrgetter(*names)
    expected = tuple(patched.get(name, getattr(target, name)) for name in names)
    return lambda candidate: get_attributes(candidate) != expected


def _list_callables(namespace: Any) -> set[str]:
    return {name for name, value in vars(namespace).items() if callable(value)}


def _list_private_methods(sklearn_class: type) -> set[str]:
    names = _list_callables(sklearn_class) | _list_callables(_kmeans._BaseKMeans)
    # The patch replaces `_transform`, and the accelerated `transform` calls any override of it.
    return {name for name in names if name[0] == "_" and name[1] != "_"} - {"_transform"}


_MODULE_DETECTORS = [
    (module, _make_change_detector(module, names, _kmeans_plusplus=run_kmeans_plusplus))
    for module, names in ((m, _list_callables(m)) for m in (_kmeans, _bisect_k_means))
]
_CLASS_DETECTORS = [
    (cls, _make_change_detector(cls, _list_private_methods(cls))) for cls in _SKLEARN_CLASSES
]


def has_private_override(model: Any) -> bool:
    """Return whether scikit-learn's methods would call other private code than its own."""
    for module, has_changed in _MODULE_DETECTORS:
        if has_changed(module):
            return True
    for sklearn_class, has_changed in _CLASS_DETECTORS:
        if isinstance(model, sklearn_class):
            return has_changed(type(model))
    return True  # another package's subclass of `_BaseKMeans`
