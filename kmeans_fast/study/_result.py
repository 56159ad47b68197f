"""The result of `analyze`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._io.frames import create_frame, to_frame
from kmeans_fast._io.names import deduplicate_names
from kmeans_fast._io.writing import OutputBatch
from kmeans_fast._model_selection.result import SweepResult
from kmeans_fast._report.output_directory import write_study
from kmeans_fast._report.text import format_summary, render_notebook_tables
from kmeans_fast._runtime.memory import allocate_result
from kmeans_fast._study.cluster_names import ClusterNames
from kmeans_fast._study.columns import OUTLIER_COLUMN, RESULT_COLUMNS
from kmeans_fast._study.migration import Migration, collect_ids, find_id_column
from kmeans_fast._study.model import Prediction
from kmeans_fast._study.segmentation import Segmentation


@dataclass(eq=False, repr=False)
class Study(Segmentation):
    """The result of `analyze`. Printing it shows the sweep, the choice and the centers.

    Attributes
    ----------
    k : int
        The number of clusters. They are numbered from 0, largest first.
    labels, distances, silhouettes : ndarray
        One value for each row of the table; -1 or NaN for a row that cannot be clustered.
    is_outlier : ndarray of bool
        Whether the row has an isolated extreme value. It is labeled, but was not fitted.
    silhouettes_are_exact : bool
        False for a large table, whose rows are compared with a sample of each cluster.
    n_rows : int
        The number of rows that were clustered.
    columns : list of str
        The clustered columns; a text column gives one ``name=category`` for each category.
    sizes : list of int
    weights : ndarray
        Each cluster's summed `weight_column`, or else its size.
    names : list of str
        The clusters' names; by default "Cluster 0" and so on.
    stability : ndarray
        Each cluster's mean Jaccard similarity to its best match in bootstrap refits (Hennig 2007).
        From 0.75 it is stable, and below 0.6 unstable.
    column_profiles : list of ColumnProfile
        The medians, shares of the total and category shares of the columns, clustered or not,
        from the one that best separates the clusters.
    centers : ndarray of shape (k, len(columns))
        Each cluster's means, in original units.
    inertia, silhouette : float
        In the scaled space, or that of the principal components.
    sweep : SweepResult
        The scores of each k tried. Its `best_model` keeps its own numbering of the clusters.
    reason : str
        Why this k was chosen.
    profiles : list of Profile
        Each cluster's top features, nearest rows and outliers.
    decisions : list of Decision
        Each automatic choice of the preprocessing, with the option that overrides it.
    left_out : dict
        The reason for each column that was not clustered.
    gaps : dict
        The number of missing values, by column.
    notes : list of str
        The assumptions made in reading the table.
    model : Model
        The preprocessing and the centers.
    """

    labels: np.ndarray
    distances: np.ndarray
    silhouettes: np.ndarray
    is_outlier: np.ndarray

    @cached_property
    def sweep(self) -> SweepResult:
        # These import scikit-learn, which takes longer than most studies.
        from kmeans_fast._base import publish_fit
        from kmeans_fast._kmeans import KMeans, get_result_attributes

        result, options = self.best_fit, self.options
        n_clusters, n_features = result.centers.shape
        model = KMeans(n_clusters, init=options.init, random_state=options.seed, refine=True)
        # The centers have the dtype of the rows, which is all that the attributes depend on.
        attributes = get_result_attributes(result, as_dataset(result.centers), EUCLIDEAN)
        publish_fit(model, attributes | {"n_features_in_": n_features})
        return SweepResult(**vars(self.scores), best_model=model)

    def predict(self, data: Any, **options: Any) -> Prediction:
        """Label the rows of another table; see `Model.predict`."""
        return self.model.predict(data, **options)

    def compare(
        self,
        data: Any,
        *,
        id_column: str | int | None = None,
        missing: str | None = None,
        **read_options: Any,
    ) -> Migration:
        """Count the moves from this study's labels to those of `data`; see `Model.compare`."""
        after = self.model.open_table(data, **read_options)
        name = find_id_column(self.table, after.first_batch, id_column)
        batches = ((table, columns["cluster"]) for table, columns in self.iter_output_batches())
        return self.model.compute_migration(collect_ids(batches, name), after, name, missing)

    def set_names(self, names: ClusterNames) -> Self:
        """Name the clusters in the report, the plots, the model and the predictions.

        Parameters
        ----------
        names : list of str, comma-separated str or dict of int to str
            One distinct name per cluster, from cluster 0. A dict may name only some.

        Returns
        -------
        Study
            This study. Its labeled tables get a ``segment`` column.
        """
        self.model = self.model.with_names(names)
        return self

    def save(self, folder: str | os.PathLike[str], *, workbook: bool = False) -> list[Path]:
        """Write the labeled table, the profiles, the model, the report and the figures.

        Parameters
        ----------
        folder : path
            The output directory. An earlier study in it is replaced atomically.
        workbook : bool, default=False
            Also write clusters.xlsx, with data, summary and profile sheets. A workbook as input
            always gives it.

        Returns
        -------
        list of Path
            The files written.

        Raises
        ------
        InputError
            If the input, or a file that is not an earlier study's, would be overwritten.
        """
        return write_study(self, Path(folder).expanduser(), workbook)

    def to_frame(self) -> Any:
        """Return the table as a data frame, with the results as its last columns.

        Every frame of a study is a polars frame if its input was, and otherwise a pandas frame.
        A streamed file is read again, all of it into memory.
        """
        source = self.data.source
        table = source.take_rows(np.arange(source.n_rows)) if source.is_streamed else self.table
        return to_frame(table, self._get_result_columns(slice(None)))

    def centers_frame(self) -> Any:
        """Return the centers in original units as a data frame, one row per cluster."""
        index = deduplicate_names([*self.columns, "cluster"])[-1]
        columns = dict(zip(self.columns, self.centers.T, strict=True))
        return create_frame({index: np.arange(self.k), **columns}, self.table, index)

    def profile_frame(self) -> Any:
        """Return `column_profiles` as a data frame: a row per statistic, a column per cluster."""
        rows = [(each, row) for each in self.column_profiles for row in each.iter_statistics()]
        values = np.reshape([row.values for _, row in rows], (len(rows), self.k + 1))
        titles = deduplicate_names(
            ["column", "statistic", "separation", "is_clustered", *self.names, "all"]
        )
        columns = [
            [profile.name for profile, _ in rows],
            [row.label for _, row in rows],
            [profile.separation for profile, _ in rows],
            [profile.is_clustered for profile, _ in rows],
            *values.T,
        ]
        return create_frame(dict(zip(titles, columns, strict=True)), self.table)

    def iter_output_batches(self) -> Iterator[OutputBatch]:
        for table in self.data.source:
            rows = slice(table.start_index, table.start_index + table.n_rows)
            yield table, self._get_result_columns(rows)

    def _get_result_columns(self, rows: slice) -> dict[str, np.ndarray]:
        arrays = self.labels[rows], self.distances[rows], self.silhouettes[rows]
        columns = dict(zip(RESULT_COLUMNS, arrays, strict=True))
        if self.model.preprocessing.has_outliers:
            columns[OUTLIER_COLUMN] = np.where(self.labels[rows] < 0, -1, self.is_outlier[rows])
        return self.model.add_name_column(columns)

    def __repr__(self) -> str:
        return format_summary(self)

    def _repr_html_(self) -> str:
        return render_notebook_tables(self)


def create_study(segmentation: Segmentation) -> Study:
    """Add the per-row results. Arrays that exceed the working memory are backed by a file."""
    shape = (segmentation.data.source.n_rows,)
    labels, distances, silhouettes = arrays = [
        allocate_result(shape, t) for t in (int, float, float)
    ]
    is_outlier = allocate_result(shape, bool)
    for table, columns in segmentation.iter_output_batches():
        rows = slice(table.start_index, table.start_index + table.n_rows)
        for array, name in zip(arrays, RESULT_COLUMNS, strict=True):
            array[rows] = columns[name]
        is_outlier[rows] = columns.get(OUTLIER_COLUMN, 0) > 0
    study = Study(
        **vars(segmentation),
        labels=labels,
        distances=distances,
        silhouettes=silhouettes,
        is_outlier=is_outlier,
    )
    # These are computed on first use, when a streamed file may be gone and an error would be late.
    options = study.options
    if study.data.source.is_streamed or options.total_column or options.profile_columns:
        _ = study.total_fractions
    _ = study.similar_rows
    return study
