"""The fitted preprocessor and centers, which label the rows of any table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._io import InputError, Table, TableSource, open_table, read_table
from kmeans_fast._io.errors import check_choice
from kmeans_fast._io.frames import to_frame
from kmeans_fast._runtime.threads import get_thread_count
from kmeans_fast._study.cluster_names import ClusterNames, get_default_names, parse_names
from kmeans_fast._study.columns import NAME_COLUMN, OUTLIER_COLUMN
from kmeans_fast._study.imputation import MISSING_STRATEGIES, ImputedData
from kmeans_fast._study.incomplete_rows import assign_by_observed_values
from kmeans_fast._study.migration import (
    LabeledIds,
    Migration,
    collect_ids,
    find_id_column,
    match_ids,
)
from kmeans_fast._study.model_file import read_model, serialize_model
from kmeans_fast._study.prediction_summary import PredictionSummary
from kmeans_fast._study.preprocessor import Preprocessor
from kmeans_fast._study.shift import TrainingSummary, format_shift_notes


class Assignment(NamedTuple):
    """The nearest center of each row of `data.values`, and the distance to it."""

    data: ImputedData
    labels: np.ndarray
    distances: np.ndarray

    def get_result_columns(self, silhouettes: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return the columns to append to the table, with one entry per table row."""
        columns = {"cluster": self.labels, "distance": self.distances}
        if silhouettes is not None:
            columns["silhouette"] = silhouettes
        if self.data.has_outlier_column:
            columns[OUTLIER_COLUMN] = self.data.is_outlier
        return {name: self.data.scatter_to_rows(values) for name, values in columns.items()}


@dataclass(eq=False, repr=False)
class Prediction:
    """The cluster of each row of a table. Printing it shows the shares and the shifts.

    Attributes
    ----------
    labels : ndarray of int
        Each row's cluster, or -1 for a row that cannot be clustered.
    distances : ndarray of float
        Each row's distance to its center in the scaled space, or NaN.
    is_outlier : ndarray of bool
        Whether the row has a value far outside the range of the training table.
    gaps : dict
        The number of missing values, by column.
    notes : list of str
        The assumptions made in reading the table.
    sizes : list of int
    shifts : dict
        A description of each column whose distribution differs from that in training.
    """

    table: Table
    labels: np.ndarray
    distances: np.ndarray
    gaps: dict[str, int]
    notes: list[str]
    is_outlier: np.ndarray
    model: Model
    summary: PredictionSummary

    @property
    def sizes(self) -> list[int]:
        return self.summary.sizes.tolist()

    @cached_property
    def shifts(self) -> dict[str, str]:
        return self.summary.detect_shifts()

    def __repr__(self) -> str:
        return "\n".join(
            [self.summary.format_table(), *self.notes, *format_shift_notes(self.shifts)]
        )

    def to_frame(self) -> Any:
        """Return the table and the results as a pandas or, for polars input, polars frame."""
        columns = {"cluster": self.labels, "distance": self.distances}
        if self.is_outlier.any():
            columns[OUTLIER_COLUMN] = np.where(self.labels < 0, -1, self.is_outlier)
        return to_frame(self.table, self.model.add_name_column(columns))


@dataclass(frozen=True, eq=False)
class Model:
    """The preprocessing and the centers of a study, which label new rows.

    Attributes
    ----------
    preprocessing : Preprocessor
    centers : ndarray of shape (k, n_dimensions)
        In the scaled space, or that of the principal components.
    names : list of str or None
        The clusters' names, if the user gave any.
    training : TrainingSummary or None
        The cluster sizes and the columns' quantiles in training, if the model file has them.
    """

    preprocessing: Preprocessor
    centers: np.ndarray
    names: list[str] | None = None
    training: TrainingSummary | None = None

    @property
    def cluster_names(self) -> list[str]:
        return self.names or get_default_names(len(self.centers))

    def with_names(self, names: ClusterNames) -> Model:
        """Return a copy with `names`, given as for `analyze`."""
        return replace(self, names=parse_names(names, self.cluster_names))

    def get_names(self, labels: np.ndarray) -> np.ndarray:
        """Return the name of each label, and None for -1."""
        return np.array([*self.cluster_names, None], object)[labels]

    def add_name_column(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Prepend the names of ``columns["cluster"]``, if the user gave any."""
        return (
            {NAME_COLUMN: self.get_names(columns["cluster"]), **columns} if self.names else columns
        )

    def predict(self, data: Any, *, missing: str | None = None, **read_options: Any) -> Prediction:
        """Label the rows of a table.

        Parameters
        ----------
        data : path, data frame, array, dict or list of dicts
            The new rows. Columns are matched by name, in any order.
        missing : {"observed", "median", "zero", "drop", "error"}, optional
            The strategy for missing values; by default that of training.
        **read_options
            `sheet`, `encoding`, `separator`, `decimal`, `header` and `summary_rows`, as for
            `analyze`.

        Returns
        -------
        Prediction
        """
        table = read_table(data, expected_names=self.preprocessing.expected_names, **read_options)
        assignment = self.assign_table(table, missing)
        labels, distances, *_ = assignment.get_result_columns().values()
        is_outlier = assignment.data.scatter_to_rows(assignment.data.is_outlier) > 0
        counts = assignment.data.counts
        notes = table.notes + counts.format_notes()
        summary = PredictionSummary(self, table.n_rows)
        summary.add_batch(assignment)
        missing_counts = dict(counts.imputed_cells)
        return Prediction(
            table, labels, distances, missing_counts, notes, is_outlier, self, summary
        )

    def compare(
        self,
        before: Any,
        after: Any,
        *,
        id_column: str | int | None = None,
        missing: str | None = None,
        **read_options: Any,
    ) -> Migration:
        """Label the tables of two periods, and count the rows that changed cluster.

        Parameters
        ----------
        before, after : path, data frame, dict or list of dicts
        id_column : str or int, optional
            The column that identifies a row in both tables. The default is the only one that is
            named as an identifier.
        missing, **read_options
            As for `predict`.

        Returns
        -------
        Migration
        """
        first, second = (self.open_table(data, **read_options) for data in (before, after))
        name = find_id_column(first.first_batch, second.first_batch, id_column)
        batches = self._label_batches(first, missing, PredictionSummary(self, first.n_rows))
        return self.compute_migration(collect_ids(batches, name), second, name, missing)

    def compute_migration(
        self, before: LabeledIds, after: TableSource, id_column: str, missing: str | None
    ) -> Migration:
        summary = PredictionSummary(self, after.n_rows)
        matches = match_ids(
            before, collect_ids(self._label_batches(after, missing, summary), id_column)
        )
        shifts = summary.detect_shifts()
        return Migration(self.cluster_names, id_column, *matches, after.first_batch, shifts)

    def open_table(self, data: Any, **read_options: Any) -> TableSource:
        return open_table(data, expected_names=self.preprocessing.expected_names, **read_options)

    def _label_batches(
        self, source: TableSource, missing: str | None, summary: PredictionSummary
    ) -> Iterator[tuple[Table, np.ndarray]]:
        for table in source:
            summary.add_batch(assignment := self.assign_table(table, missing))
            yield table, assignment.data.scatter_to_rows(assignment.labels)

    def to_json(self) -> str:
        """Return the text of model.json."""
        return serialize_model(self.preprocessing, self.centers, self.names, self.training)

    def assign_table(self, table: Table, missing: str | None = None) -> Assignment:
        """Preprocess a table or a batch, and assign its rows."""
        if missing is not None:
            check_choice("missing", missing, MISSING_STRATEGIES)
        data = self.preprocessing.encode_table(table, missing)
        return self.assign_points(data, self.preprocessing.transform(data.values))

    @np.errstate(over="ignore", invalid="ignore")
    def assign_points(self, data: ImputedData, points: np.ndarray) -> Assignment:
        """Assign `points`, the transformed `data.values`, to their nearest centers."""
        labels, sq_distances = np.empty(0, np.int32), np.empty(len(points))
        if len(points):
            dataset = DenseDataset(points, None, get_thread_count())
            try:
                labels = dataset.find_nearest(self.centers, sq_distances)
            except ValueError:
                raise _make_overflow_error(data, points) from None
        rows, values = data.get_incomplete_rows()
        if len(rows):
            labels[rows], sq_distances[rows] = assign_by_observed_values(
                self.preprocessing, values, self.centers
            )
        return Assignment(data, labels, np.sqrt(sq_distances))


def _make_overflow_error(data: ImputedData, points: np.ndarray) -> InputError:
    row = int(data.row_indices[np.abs(points).max(axis=1).argmax()])
    return InputError(
        f"{data.table.source}: row {data.table.get_row_number(row)} is so far from the centers "
        "that its squared distance overflows float64; correct or remove it"
    )


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a stored model.

    Parameters
    ----------
    path : path
        A model.json, or the directory that holds it.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the file is damaged, is not a model, or comes from a newer release.
    """
    return Model(*read_model(find_model_file(path)))


def find_model_file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / "model.json" if path.is_dir() else path
