"""The command ``fit``: cluster vectors as they are. The parameters are the parsed arguments."""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kmeans_fast._algorithms.assignment import find_nearest_centers
from kmeans_fast._algorithms.codebook import fit_codebook
from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA
from kmeans_fast._algorithms.kmeans import KMeansConfig, fit_kmeans
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._datasets.shard_files import open_shard_file
from kmeans_fast._datasets.shards import ShardedArray
from kmeans_fast._distance_metrics import METRICS, Metric
from kmeans_fast._io.atomic import write_atomically
from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.targets import check_directory, check_replaceable
from kmeans_fast._runtime.progress import is_terminal
from kmeans_fast._runtime.rng import create_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast.cli.messages import print_message

_ARRAY_NAMES = ("centers.npy", "labels.npy", "distances.npy")
# A .npy file cannot state its origin, so a later run recognizes the arrays by their checksums.
_MANIFEST_NAME = ".kmeans-fast-fit.json"
_MANIFEST_FORMAT = "kmeans-fast-fit"


def run_fit(
    inputs: Sequence[str],
    k: int,
    out: str,
    metric: str = "euclidean",
    column: str | None = None,
    effort: str | None = None,
    seed: int = 0,
) -> None:
    """Write the centers, and each row's label and distance to its center."""
    paths, directory = [Path(path).expanduser() for path in inputs], Path(out).expanduser()
    X = ShardedArray([open_shard_file(path, column) for path in paths])
    if column is not None and not X.is_sequential:
        raise InputError(t"{Parameter('column')} applies to Parquet files; .npy has no columns")
    if not 1 <= k <= X.shape[0]:
        raise InputError(t"{Parameter('k', k)} must be from 1 to the {X.shape[0]:,} rows")
    _check_output_directory(directory, paths)
    geometry = METRICS[metric]
    try:
        with share_cores():
            _report_stage(f"Reading {X.shape[0]:,} vectors")
            dataset = as_dataset(X, transform=geometry.transform_block)
            _report_stage(f"Training {k:,} centers")
            centers = _train_centers(dataset, geometry, k, effort, seed).astype(dataset.dtype)
            _report_stage("Labeling the vectors")
            distances, labels = find_nearest_centers(dataset, geometry, centers, 1)
    except ValueError:
        X.check_finite()  # the kernels report NaN without its file and row
        raise
    _check_output_directory(directory, paths)  # it may have changed during a long fit
    _write_arrays(directory, [centers, labels[:, 0], distances[:, 0]])
    _print_summary(dataset, metric, k, labels[:, 0], distances[:, 0])
    print(f"Wrote {', '.join(_ARRAY_NAMES)} to {out}")


def _report_stage(description: str) -> None:
    if is_terminal():
        print(f"{description}...", file=sys.stderr)


def _train_centers(
    dataset: Dataset, metric: Metric, k: int, effort: str | None, seed: int
) -> np.ndarray:
    if effort is not None:
        return fit_codebook(dataset, metric, k, effort, create_rng(seed))
    config = KMeansConfig(k, "k-means++", 1, DEFAULT_CRITERIA, verbose=is_terminal())
    return fit_kmeans(dataset, metric, config, create_rng(seed)).centers


def _print_summary(
    dataset: Dataset, metric: str, k: int, labels: np.ndarray, distances: np.ndarray
) -> None:
    sizes = np.zeros(k, np.int64)
    np.add.at(sizes, labels, 1)  # `bincount` would copy the labels to int64
    if n_empty := np.count_nonzero(sizes == 0):
        print_message("warning", f"{n_empty:,} of the {k:,} clusters have no rows")
    print(f"{dataset.n_samples:,} vectors of {dataset.n_features:,} values in {k:,} clusters")
    print(f"Cluster sizes: {sizes.min():,} to {sizes.max():,}, median {np.median(sizes):,.0f}")
    print(f"Mean {metric} distance to the center: {distances.mean(dtype=np.float64):.6g}")


def _check_output_directory(directory: Path, input_paths: Sequence[Path]) -> None:
    check_directory(directory, input_paths)
    paths = [directory / name for name in (*_ARRAY_NAMES, _MANIFEST_NAME)]
    check_replaceable(paths, input_paths, _is_fit_output)


def _is_fit_output(path: Path) -> bool:
    try:
        manifest = json.loads(path.with_name(_MANIFEST_NAME).read_bytes())
    except OSError, ValueError:
        return False
    match manifest:
        case {"format": format_name, "sha256": dict(checksums)} if format_name == _MANIFEST_FORMAT:
            return path.name == _MANIFEST_NAME or checksums.get(path.name) == _hash_file(path)
    return False


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_arrays(directory: Path, arrays: Sequence[np.ndarray]) -> None:
    with write_atomically(directory) as temporary_directory:
        for name, array in zip(_ARRAY_NAMES, arrays, strict=True):
            np.save(temporary_directory / name, array)
        checksums = {name: _hash_file(temporary_directory / name) for name in _ARRAY_NAMES}
        manifest = json.dumps({"format": _MANIFEST_FORMAT, "sha256": checksums}, indent=2)
        (temporary_directory / _MANIFEST_NAME).write_text(manifest, encoding="utf-8")
