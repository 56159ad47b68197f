"""Latitude and longitude as one position on the sphere."""

import re
from typing import NamedTuple

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._study import name_patterns
from kmeans_fast._study.column_keys import ColumnKeys, find_columns
from kmeans_fast._study.columns import EncodedColumn

_MAX_LATITUDE, _MAX_LONGITUDE = 90, 360


class Position(NamedTuple):
    latitude: int  # feature indices
    longitude: int
    meridian: float  # the circular mean of the training longitudes

    def to_cartesian(self, values: np.ndarray) -> np.ndarray:
        """Return the north, east and radial coordinates, on a sphere with 1 unit per degree."""
        latitude = np.radians(values[:, self.latitude])
        longitude = np.radians(values[:, self.longitude] - self.meridian)
        radius = np.cos(latitude)
        north = np.where(np.isnan(longitude), np.nan, np.sin(latitude))
        return np.degrees([north, radius * np.sin(longitude), radius * np.cos(longitude)])


def wrap_longitudes(longitudes: np.ndarray, meridian: float = 0.0) -> np.ndarray:
    return longitudes - 360 * np.round((longitudes - meridian) / 360)


def unwrap_positions(values: np.ndarray, positions: list[Position]) -> None:
    """Make the longitudes in `values` continuous across the antimeridian, in place."""
    for position in positions:
        values[..., position.longitude] = wrap_longitudes(
            values[..., position.longitude], position.meridian
        )


def find_positions(
    table: Table, columns: list[EncodedColumn], coordinates: ColumnKeys
) -> list[Position]:
    """Resolve the `coordinates` option: "auto", "none", or pairs of latitude and longitude."""
    numeric = {each.index: each for each in columns if each.column.is_number}

    def is_valid(latitude: int, longitude: int) -> bool:
        return all(
            index in numeric and np.nanmax(np.abs(numeric[index].values[0])) <= limit
            for index, limit in ((latitude, _MAX_LATITUDE), (longitude, _MAX_LONGITUDE))
        )

    if isinstance(coordinates, str) and coordinates in ("auto", "none"):
        pairs = _pair_by_name(table, list(numeric)) if coordinates == "auto" else []
        pairs = [pair for pair in pairs if is_valid(*pair)]
    else:
        indices = find_columns(table, coordinates)
        pairs = list(zip(indices[::2], indices[1::2], strict=False))
        if len(indices) % 2 or not all(is_valid(*pair) for pair in pairs):
            raise InputError(
                t"{Parameter('coordinates')} must name a clustered latitude (-90 to 90) and then "
                t"a clustered longitude, in degrees, got {coordinates!r}"
            )
    feature_columns = [each.index for each in columns for _ in each.values]
    return [
        Position(
            feature_columns.index(latitude),
            feature_columns.index(longitude),
            _compute_circular_mean(numeric[longitude].values[0]),
        )
        for latitude, longitude in pairs
    ]


def _pair_by_name(table: Table, indices: list[int]) -> list[tuple[int, int]]:
    """Pair the names that differ only in the coordinate, such as pickup_lat and pickup_lon."""

    def index_by_stem(pattern: re.Pattern[str]) -> dict[str, int]:
        words = {index: name_patterns.split_words(table.names[index]) for index in indices}
        return {pattern.sub("", text): i for i, text in words.items() if pattern.search(text)}

    latitudes, longitudes = map(index_by_stem, (name_patterns.LATITUDE, name_patterns.LONGITUDE))
    return [(index, longitudes[stem]) for stem, index in latitudes.items() if stem in longitudes]


def _compute_circular_mean(longitudes: np.ndarray) -> float:
    angles = np.radians(longitudes[~np.isnan(longitudes)])
    return float(np.degrees(np.arctan2(np.sin(angles).sum(), np.cos(angles).sum())))
