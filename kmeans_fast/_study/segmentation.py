"""The result of a study, as the plots and reports read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._io import Table
from kmeans_fast._io.writing import OutputBatch
from kmeans_fast._model_selection.result import SweepScores
from kmeans_fast._study.aggregation import RetainedRows
from kmeans_fast._study.column_keys import find_columns
from kmeans_fast._study.column_profiles import (
    ColumnProfile,
    build_column_profiles,
    select_total_fractions,
)
from kmeans_fast._study.decisions import Decision
from kmeans_fast._study.model import Assignment, Model
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.preprocessing import TrainingData
from kmeans_fast._study.profiles import Profile
from kmeans_fast._study.row_names import format_row_name
from kmeans_fast._study.similar_rows import N_SIMILAR_ROWS, SimilarRows, find_similar_rows
from kmeans_fast._study.size_limits import FixedLabelModel, LimitedFit
from kmeans_fast._study.stability import estimate_stability


@dataclass(eq=False, repr=False)
class Segmentation:
    """A clustered table. `kmeans_fast.Study` documents the public attributes.

    For a streamed table its memory does not grow with the rows; `Study` adds the per-row arrays.
    """

    data: TrainingData
    options: StudyOptions
    model: Model
    scores: SweepScores
    best_fit: KMeansResult  # with the sweep's numbering of the clusters
    inertia: float
    profiles: list[Profile]
    retained: RetainedRows
    scatter: tuple[str, str] | None
    weights: np.ndarray
    limited_fit: LimitedFit | None

    @cached_property
    def stability(self) -> np.ndarray:
        return estimate_stability(self.retained, self.model, self.limited_fit, self.options.seed)

    @cached_property
    def column_profiles(self) -> list[ColumnProfile]:
        return build_column_profiles(
            self.data, self.options, self.retained, self.iter_assignments()
        )

    @cached_property
    def total_fractions(self) -> dict[str, np.ndarray]:
        """Each cluster's fraction of the weight and of the totals that describe it, by column."""
        names, fractions = self.table.names, {}
        if self.data.weight_column is not None:
            fractions[names[self.data.weight_column]] = self.weights / self.weights.sum()
        requested = [names[i] for i in find_columns(self.table, self.options.total_column)]
        return fractions | select_total_fractions(self.column_profiles, requested)

    @property
    def similar_rows(self) -> SimilarRows | None:
        """The result for the option `similar_to`."""
        return self._similar_rows and replace(self._similar_rows, model=self.model)

    @cached_property
    def _similar_rows(self) -> SimilarRows | None:
        row = self.options.similar_to
        return None if row is None else self.find_similar(row)

    @property
    def names(self) -> list[str]:
        return self.model.cluster_names

    @property
    def short_names(self) -> list[str]:
        """The user's names, or else the bare numbers."""
        return self.model.names or [str(cluster) for cluster in range(self.k)]

    @property
    def table(self) -> Table:
        """The retained rows, which have the names, path and format of the source."""
        return self.retained.assignment.data.table

    @property
    def reason(self) -> str:
        k = self.options.k
        return self.scores.reason if k is None else f"k={k} was asked for."

    @property
    def k(self) -> int:
        return len(self.profiles)

    @property
    def n_rows(self) -> int:
        return self.data.counts.n_clustered

    @property
    def columns(self) -> list[str]:
        return self.model.preprocessing.features

    @property
    def left_out(self) -> dict[str, str]:
        return {self.table.names[i]: reason.value for i, reason in self.data.exclusions.items()}

    @property
    def decisions(self) -> list[Decision]:
        return self.model.preprocessing.decisions

    @property
    def gaps(self) -> dict[str, int]:
        return dict(self.data.counts.imputed_cells)

    @property
    def notes(self) -> list[str]:
        return self.data.notes

    @property
    def sizes(self) -> list[int]:
        return [profile.size for profile in self.profiles]

    @property
    def centers(self) -> np.ndarray:
        return np.array([profile.center for profile in self.profiles])

    @property
    def silhouette(self) -> float:
        means = [profile.silhouette for profile in self.profiles]
        return float(np.average(means, weights=self.sizes))

    @property
    def silhouettes_are_exact(self) -> bool:
        return self.retained.silhouettes_are_exact

    def iter_output_batches(self) -> Iterator[OutputBatch]:
        """Yield each batch of the table with its result columns."""
        reference = self.retained.reference
        if reference is None:
            columns = self.retained.assignment.get_result_columns(self.retained.silhouettes)
            yield self.table, self.model.add_name_column(columns)
            return
        for assignment in self.iter_assignments():
            data, preprocessor = assignment.data, self.model.preprocessing
            points = preprocessor.clip_outliers(data, preprocessor.transform(data.values))
            silhouettes = reference.estimate_silhouettes(points, assignment.labels)
            yield data.table, self.model.add_name_column(assignment.get_result_columns(silhouettes))

    def iter_assignments(self) -> Iterator[Assignment]:
        """Yield the clustered rows of each batch with their labels."""
        if not self.data.source.is_streamed:
            yield self.retained.assignment
            return
        model = self.model
        if self.limited_fit is not None:
            model = FixedLabelModel(model.preprocessing, model.centers, fit=self.limited_fit)
        for batch in self.data:
            yield model.assign_points(batch, model.preprocessing.transform(batch.values))

    def find_similar(self, row: str | int, n_similar: int = N_SIMILAR_ROWS) -> SimilarRows:
        """Find the rows most similar to one row of the table.

        Parameters
        ----------
        row : str or int
            Its cell in the name column, its number as in ``"row 12"``, or its index from 0.
        n_similar : int, default=5

        Returns
        -------
        SimilarRows
            `row`, followed by the others from the nearest.
        """
        allow_identifiers = self.options.name_column is not None
        return find_similar_rows(
            self.data, self.model, self.iter_assignments(), row, n_similar, allow_identifiers
        )

    def get_row_name(self, row_index: int) -> str:
        """Return the report's name for a retained row, given its index in the table."""
        retained_index = self.retained.source_indices.searchsorted(row_index)
        return format_row_name(
            self.table,
            int(self.retained.assignment.data.row_indices[retained_index]),
            self.data.name_column,
            allow_identifiers=self.options.name_column is not None,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that ``--json`` prints."""
        return {
            "k": self.k,
            "n_rows": self.n_rows,
            "columns": self.columns,
            "inertia": self.inertia,
            "silhouette": self.silhouette,
            "sizes": self.sizes,
            "centers": self.centers.tolist(),
        } | ({"names": self.names} if self.model.names else {})
