"""Validation, encoding and stratified sampling of the labeled data that the scores take."""

import sys
from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data, Labels
from kmeans_fast._validation.arrays import check_unmasked

_MAX_TABLE_LABEL = 2**29  # so that the difference of two labels fits in int32
_KEY_WORD_BYTES = 4  # `kernels.factorize_rows` hashes whole words
_MIN_SAMPLES_PER_CLUSTER = 32


class LabeledData(NamedTuple):
    dataset: InMemoryDataset
    labels: Labels  # every value in [0, n_clusters) occurs
    n_clusters: int


def check_labeled_data(X: Data, labels: Data) -> LabeledData:
    """Validate `X` and `labels`, which must have 2 to n_samples - 1 distinct values."""
    dataset = load_dataset(X)
    labels = _check_label_array(labels)
    if len(labels) != dataset.n_samples:
        lazy_sklearn.check_consistent_length(dataset.X, labels)
    labels, n_clusters = encode_labels(labels)
    if not 1 < n_clusters < len(labels):
        raise ValueError(
            f"Number of labels is {n_clusters}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    return LabeledData(dataset, labels, n_clusters)


def _check_label_array(labels: Data) -> np.ndarray:
    if type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype.kind in "iubUS":
        return labels
    if hasattr(labels, "factorize") and labels.dtype.kind == "O" and not labels.isna().any():
        # Converting to NumPy would create a Python object for each label.
        return sys.modules["pandas"].Series(labels, copy=False).factorize(sort=True)[0]
    if isinstance(labels, np.ndarray):
        check_unmasked(labels, "labels")
    labels = lazy_sklearn.column_or_1d(labels, warn=True)
    lazy_sklearn.assert_all_finite(labels, input_name="labels")
    return labels


def encode_labels(labels: np.ndarray) -> tuple[Labels, int]:
    """Return the rank of each label among the distinct labels, and their count."""
    if labels.dtype.kind in "iub":
        min_label, max_label = int(labels.min()), int(labels.max())
        if max(-min_label, max_label) <= min(2 * len(labels), _MAX_TABLE_LABEL):
            return _encode_small_integers(labels, min_label, max_label)
    codes = None
    if labels.dtype.itemsize % _KEY_WORD_BYTES == 0 and labels.dtype.kind != "T":
        # Equal bytes imply equal labels, so only one label per code has to be sorted.
        codes, first_rows = kernels.factorize_rows(np.require(labels, None, ["C", "A"]))
        labels = labels[first_rows]
    if labels.dtype == object:  # hashing objects is faster than comparing them
        rank_by_label = {label: rank for rank, label in enumerate(sorted(set(labels)))}
        ranks = np.fromiter(map(rank_by_label.__getitem__, labels), np.int32, len(labels))
    else:
        ranks = np.searchsorted(np.unique(labels), labels).astype(np.int32)
    return ranks if codes is None else ranks.take(codes), int(ranks.max()) + 1


def _encode_small_integers(
    labels: np.ndarray, min_label: int, max_label: int
) -> tuple[Labels, int]:
    """Encode with a lookup table, in linear time."""
    offsets = np.require(labels, np.int32, ["C", "A", "E"])
    if min_label:
        offsets = offsets - np.int32(min_label)
    is_present = kernels.mark_present_labels(offsets, max_label - min_label + 1)
    n_clusters = int(np.count_nonzero(is_present))
    if n_clusters < len(is_present):
        offsets = (np.cumsum(is_present, dtype=np.int32) - 1).take(offsets)
    return offsets, n_clusters


def sample_each_cluster(
    shuffled_indices: np.ndarray, labels: Labels, n_clusters: int, sample_size: int
) -> np.ndarray:
    """Return the first of `shuffled_indices` in each cluster: about `sample_size` in total."""
    max_count = max(_MIN_SAMPLES_PER_CLUSTER, sample_size // n_clusters)
    labels = labels[shuffled_indices]
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(labels)))
    return shuffled_indices[np.concatenate([group[:max_count] for group in groups])]
