"""The validation and label encoding that all scores share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import reference
from helpers.estimators import parametrize_containers
from kmeans_fast import calinski_harabasz_score, davies_bouldin_score, silhouette_score
from kmeans_fast._scores.labels import encode_labels

parametrize_score = pytest.mark.parametrize(
    "score", [calinski_harabasz_score, davies_bouldin_score, silhouette_score]
)


@parametrize_score
@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-25, 0), (1e100, 0)])
@parametrize_containers
def test_invariance_to_offset_and_scale(score, scale, shift, container):
    X, groups = reference.make_blobs()
    assert score(container(X * scale + shift), groups) == pytest.approx(score(X, groups), rel=1e-6)


@given(
    st.sampled_from(["i1", "u1", "i4", "i8", "u8", ">i4", "f2", "f4", "f8", "U4", "S3", "O", "?"]),
    st.lists(st.integers(-128, 127) | st.integers(-2, 5), min_size=1, max_size=300),
)
def test_labels_are_encoded_by_rank(dtype, values):
    labels = np.array(values).astype(dtype)
    distinct, ranks = np.unique(labels, return_inverse=True)
    encoded, n_clusters = encode_labels(labels)
    assert (encoded.tolist(), encoded.dtype, n_clusters) == (ranks.tolist(), "i4", len(distinct))


@parametrize_score
def test_labels_of_any_kind(score):
    X, groups = reference.make_blobs()
    names = np.array(["x", "y", "z"])[groups]
    columns = [pd.Series(names, dtype=dtype) for dtype in ("category", "string", object)]
    columns += [column.array for column in columns]
    zeros_of_both_signs = np.where(groups, groups, (-1.0) ** np.arange(len(X)) * 0)
    numbers = [groups * 10**12, groups - 1.5, zeros_of_both_signs]
    for labels in [names, list(names), names.astype(object), *columns, *numbers]:
        assert score(pd.DataFrame(X), labels) == score(X, groups)


@parametrize_score
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0, 0, 0], r"Number of labels is 1\. Valid values are 2 to n_samples - 1"),
        ([0, 1, 2, 3], "Number of labels is 4"),
        ([0, 1, 1], "inconsistent numbers of samples"),
        ([0, 1, 1, np.nan], "NaN"),
        (pd.Series(["a", "b", "b", np.nan], dtype=object), "NaN"),
        (np.ma.masked_equal([0, 1, 1, 2], 2), "labels has masked values"),
        ([[0, 1]] * 4, "1d array"),
    ],
)
def test_invalid_labels_are_rejected(score, labels, message):
    with pytest.raises(ValueError, match=message):
        score(np.eye(4), labels)


@parametrize_score
@parametrize_containers
def test_invalid_values_are_rejected(score, container):
    X, groups = reference.make_blobs()
    for scale in (1e160, 1e-170):
        with pytest.raises(ValueError, match="Rescale X"):
            score(container(X * scale), groups)
    for value, message in [(np.nan, "NaN"), (np.inf, "infinity")]:
        X[-1, -1] = value
        with pytest.raises(ValueError, match=message):
            score(container(X), groups)
