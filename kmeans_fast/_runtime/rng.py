"""Random number generators from a `random_state` parameter."""

import threading
from numbers import Integral

import numpy as np

from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.types import Rng, Seed

_thread_local = threading.local()


def create_rng(seed: Seed) -> Rng:
    """Return the RandomState that scikit-learn would use, or the caller's Generator."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, int):
        return np.random.RandomState(seed)
    return lazy_sklearn.check_random_state(seed)


def get_thread_local_rng(seed: Seed) -> Rng:
    """Like `create_rng`, but the result is valid only until this thread's next call.

    Constructing a RandomState takes longer than a whole fit of a small table; reseeding does not.
    """
    if not isinstance(seed, int | Integral):
        return create_rng(seed)
    if not hasattr(_thread_local, "rng"):
        _thread_local.rng = np.random.RandomState()
    _thread_local.rng.seed(seed)
    return _thread_local.rng


def get_seeding_rng(seed: Seed, init: object) -> Rng:
    """Return the generator of one fit. A callable `init` may keep it, or start another fit."""
    return create_rng(seed) if callable(init) else get_thread_local_rng(seed)


def draw_seed(rng: Rng) -> int:
    return int(rng.random() * 2**32)
