"""Tests for sparse input without importing SciPy, which takes longer than a small study."""

import sys


def issparse(X: object) -> bool:
    is_sparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return is_sparse is not None and is_sparse(X)
