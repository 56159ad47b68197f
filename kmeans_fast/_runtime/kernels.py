"""Loads the kernels that were built for this CPU's instruction set."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from _kmeans_fast import cpu

__all__ = ["cpu", "instruction_set", "kernels"]

_supported = cpu.get_instruction_sets()
_selected = os.environ.get("KMEANS_FAST_ISA", "").lower() or _supported[0]
if _selected not in _supported:
    raise ImportError(
        f"KMEANS_FAST_ISA is {_selected!r}, but this CPU supports only: {', '.join(_supported)}."
    )

if TYPE_CHECKING:
    from _kmeans_fast import kernels
else:
    kernels = import_module(f"_kmeans_fast.{_selected}")


def instruction_set() -> str:
    """Return the instruction set of the kernels in use.

    It is the fastest that the CPU supports, unless the environment variable ``KMEANS_FAST_ISA``
    names another before the package is first used.

    Returns
    -------
    {"avx512", "avx2", "baseline", "neon_dot", "neon"}
    """
    return _selected
