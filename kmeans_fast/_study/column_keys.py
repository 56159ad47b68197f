"""Resolve the options that list columns by name, position or span."""

import csv
import re
from collections.abc import Iterable

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._io.names import find_name, normalize_name, to_single_line

type ColumnKeys = str | int | Iterable[str | int]


def find_columns(table: Table, keys: ColumnKeys | None) -> list[int]:
    """Return the distinct indices of the columns in `keys`, in the order given."""
    parsed_keys = [] if keys is None else _parse_keys(keys, table.names)
    return list(dict.fromkeys(map(table.find_column, parsed_keys)))


def find_scatter_features(table: Table, features: list[str], keys: ColumnKeys) -> tuple[str, str]:
    """Return two of `features`, given by name or by their column's position in `table`."""
    names = [
        key if isinstance(key, str) and not key.isdecimal() else table.names[table.find_column(key)]
        for key in _parse_keys(keys, features)
    ]
    if len(names) != 2:
        raise InputError(t"{Parameter('scatter')} must name two columns, got {len(names)}")
    x, y = (features[find_name(name, features, table.source, "clustered column")] for name in names)
    return x, y


def _parse_keys(keys: ColumnKeys, names: list[str]) -> list[str | int]:
    """Split a list such as ``a,"b, c",4-6`` into names and positions."""
    if not isinstance(keys, str):
        return [int(keys)] if isinstance(keys, int | np.integer) else list(keys)
    normalized_names = set(map(normalize_name, names))
    if normalize_name(keys) in normalized_names:
        return [keys]
    result: list[str | int] = []
    for key in next(csv.reader([to_single_line(keys)], skipinitialspace=True)):
        span = re.fullmatch(r"(\d{1,6})[-:](\d{1,6})", key.strip())
        if normalize_name(key) in normalized_names:
            result.append(key)
        elif span and int(span[1]) <= int(span[2]):
            result += range(int(span[1]), int(span[2]) + 1)
        else:
            result += [part for part in key.split("，") if part.strip()]
    return result
