"""The passes over labels that the scores use."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

label_arrays = st.lists(st.integers(0, 9), min_size=1, max_size=70).map(np.int32)


@given(label_arrays)
def test_present_labels_are_marked(kernels, labels):
    assert_array_equal(kernels.mark_present_labels(labels, 10), np.isin(np.arange(10), labels))


@given(label_arrays)
def test_distances_are_summed_by_cluster(kernels, labels):
    distances = np.random.default_rng(0).random(len(labels))
    actual = kernels.sum_distances_by_cluster(distances**2, labels, 10)
    assert_allclose(actual, np.bincount(labels, distances, 10), rtol=1e-14)


@given(label_arrays, st.sampled_from(["i4", ">i8", "f8", "U3"]))
def test_codes_follow_the_order_of_first_occurrence(kernels, labels, dtype):
    codes, first_rows = kernels.factorize_rows(labels.astype(dtype))
    assert_array_equal(first_rows, np.sort(np.unique(labels, return_index=True)[1]))
    assert_array_equal(labels[first_rows][codes], labels)


@pytest.mark.parametrize("keys", [np.zeros(4, np.int16), np.zeros(8, np.int32)[::2]])
def test_keys_must_be_contiguous_words(kernels, keys):
    with pytest.raises(TypeError, match="multiple of 4 bytes"):
        kernels.factorize_rows(keys)


@given(label_arrays)
def test_equal_rows_form_one_run(kernels, labels):
    order, offsets = kernels.group_equal_rows(np.column_stack([labels // 3, labels % 3]))
    actual = [run.tolist() for run in np.split(order, offsets[1:-1])]
    assert actual == [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels)]
    assert (offsets[0], offsets[-1]) == (0, len(labels))
