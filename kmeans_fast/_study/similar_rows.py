"""Find the rows nearest to a given row, in the space in which the table was clustered."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._io.arrow_types import to_text
from kmeans_fast._io.frames import to_frame
from kmeans_fast._io.text_grid import Grid, align_columns, render_html_table
from kmeans_fast._study.model import Assignment, Model
from kmeans_fast._study.number_text import format_score
from kmeans_fast._study.preprocessing import TrainingData
from kmeans_fast._study.row_names import format_row_name

N_SIMILAR_ROWS = 5
_MAX_LISTED_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class SimilarRows:
    """A row, followed by the rows nearest to it. Printing it shows them.

    Attributes
    ----------
    row_indices : ndarray of int
        Their indices in the table.
    names : list of str
        Their names in the report.
    labels : ndarray of int
    distances : ndarray of float
        From the first row, in the scaled space or that of the principal components.
    values : ndarray of shape (len(row_indices), n_features)
        The clustered columns, in original units.
    """

    row_indices: np.ndarray
    names: list[str]
    labels: np.ndarray
    distances: np.ndarray
    values: np.ndarray
    table: Table
    model: Model

    def to_frame(self) -> Any:
        """Return the rows as a data frame, with their cluster and distance from the first."""
        columns = {"cluster": self.labels.astype(int), "distance": self.distances}
        return to_frame(self.table, self.model.add_name_column(columns))

    def format_grid(self) -> Grid:
        rows = zip(self.names, self.labels, self.distances, strict=True)
        cluster_names = self.model.cluster_names
        return [
            ["Row", "Cluster", "Distance"],
            *([name, cluster_names[label], format_score(value)] for name, label, value in rows),
        ]

    def __repr__(self) -> str:
        return "\n".join(align_columns(self.format_grid(), n_left_aligned=2))

    def _repr_html_(self) -> str:
        return render_html_table(self.format_grid())


def find_row(data: TrainingData, key: str | int) -> int:
    """Return the index of a row given by index, by its cell in the name column, or as "row 12"."""
    source, table = data.source, data.source.first_batch
    if isinstance(key, Integral):
        matches = [int(key)]
    elif number := re.fullmatch(r"(?i)row (\d+)", str(key).strip()):
        matches = [int(number[1]) - table.first_row_number]
    elif data.name_column is None:
        raise InputError(
            t"{table.source}: no column names the rows; pass {Parameter('name_column')}, or give "
            t"{key!r} as a row number such as 'row 12'"
        )
    else:
        import pyarrow.compute as pc

        matches, expected = [], pc.utf8_lower(str(key).strip())
        for batch in source:
            names = pc.utf8_trim_whitespace(to_text(batch.columns[data.name_column]))
            is_match = pc.equal(pc.utf8_lower(names), expected).fill_null(False).to_numpy()
            matches += (batch.start_index + np.flatnonzero(is_match)).tolist()
        if not matches:
            raise InputError(
                t"{table.source}: no row has {key!r} in column {table.names[data.name_column]!r}; "
                t"{Parameter('name_column')} selects another column"
            )
    if len(matches) > 1:
        rows = (f"'row {table.first_row_number + i}'" for i in matches[:_MAX_LISTED_ROWS])
        raise InputError(
            f"{table.source}: {len(matches):,} rows are named {key!r}; "
            f"give one by its number: {', '.join(rows)}"
        )
    if not 0 <= matches[0] < source.n_rows:
        raise InputError(f"{table.source}: {key!r} is outside the table's {source.n_rows:,} rows")
    return matches[0]


def find_similar_rows(
    data: TrainingData,
    model: Model,
    assignments: Iterable[Assignment],
    key: str | int,
    n_similar: int,
    allow_identifiers: bool,
) -> SimilarRows:
    """Return the row `key` and the `n_similar` nearest others. The lowest index wins a tie."""
    if not isinstance(n_similar, Integral) or n_similar < 1:
        raise InputError(t"{Parameter('n_similar')} must be an integer >= 1, got {n_similar!r}")
    query_index, transform = find_row(data, key), model.preprocessing.transform
    query = data.encode_batch(data.source.take_rows(np.array([query_index])))
    if not len(query.values):
        raise InputError(f"{query.table.source}: {key!r} is a row that was not clustered")
    query_point, parts = transform(query.values), []
    for batch, labels, _ in assignments:
        indices = batch.table.start_index + batch.row_indices
        distances = np.linalg.norm(transform(batch.values) - query_point, axis=1)
        distances[indices == query_index] = -1  # before its duplicates
        nearest = np.argsort(distances, kind="stable")[: n_similar + 1]
        parts.append([array[nearest] for array in (distances, indices, labels, batch.values)])
    candidates = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    nearest = np.argsort(candidates[0], kind="stable")[: n_similar + 1]
    distances, indices, labels, values = (array[nearest] for array in candidates)
    table = data.source.take_rows(np.sort(indices)).take_rows(indices.argsort().argsort())
    names = [
        format_row_name(table, row, data.name_column, allow_identifiers)
        for row in range(table.n_rows)
    ]
    return SimilarRows(indices, names, labels, distances.clip(0), values, table, model)
