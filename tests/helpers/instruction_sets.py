"""Comparison of kernel results across instruction sets."""

from importlib import import_module

import pytest
from _kmeans_fast import cpu
from numpy.testing import assert_array_equal


def assert_same_on_all_instruction_sets(compute_arrays):
    """Call `compute_arrays(kernels)` for each supported build, and require identical arrays."""
    builds = [import_module(f"_kmeans_fast.{name}") for name in cpu.get_instruction_sets()]
    if len(builds) < 2:
        pytest.skip("needs two instruction sets")
    expected, *others = map(compute_arrays, builds)
    for actual in others:
        for actual_array, expected_array in zip(actual, expected, strict=True):
            assert_array_equal(actual_array, expected_array)
