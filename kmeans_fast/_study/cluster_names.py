"""The names that a user gives to the clusters."""

import csv
from collections.abc import Iterable, Mapping

from kmeans_fast._io import InputError, Parameter
from kmeans_fast._io.names import to_single_line

type ClusterNames = str | Iterable[str] | Mapping[int, str]

_NAMES = Parameter("names")


def get_default_names(n_clusters: int) -> list[str]:
    return [f"Cluster {cluster}" for cluster in range(n_clusters)]


def parse_names(names: ClusterNames, current_names: list[str]) -> list[str]:
    """Return one distinct name per cluster. A mapping changes only some of `current_names`."""
    n_clusters = len(current_names)
    if isinstance(names, str):
        names = next(csv.reader([to_single_line(names).replace("，", ",")], skipinitialspace=True))
    elif isinstance(names, Mapping):
        if unknown := [key for key in names if key not in range(n_clusters)]:
            raise InputError(
                t"{_NAMES} has the key {unknown[0]!r}, but the clusters are 0 to {n_clusters - 1}"
            )
        names = [names.get(cluster, name) for cluster, name in enumerate(current_names)]
    result = [to_single_line(str(name)) for name in names]
    if len(result) != n_clusters:
        raise InputError(
            t"{_NAMES} must have one name for each of the {n_clusters} clusters, got {len(result)}"
        )
    if not all(result) or len(set(result)) < n_clusters:
        raise InputError(t"{_NAMES} must be distinct and not empty, got {result!r}")
    return result
