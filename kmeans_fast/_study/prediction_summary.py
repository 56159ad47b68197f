"""Compare the rows that a model labels with those that it was trained on."""

from typing import TYPE_CHECKING

import numpy as np

from kmeans_fast._io.text_grid import Grid, align_columns
from kmeans_fast._study.imputation import RowCounts
from kmeans_fast._study.number_text import format_fraction
from kmeans_fast._study.shift import detect_shifts, sample_values

if TYPE_CHECKING:
    from kmeans_fast._study.model import Assignment, Model


class PredictionSummary:
    """The cluster sizes and a sample of the values, accumulated over the batches of a table."""

    def __init__(self, model: Model, n_table_rows: int) -> None:
        self._model, self._n_table_rows = model, n_table_rows
        self._samples: list[np.ndarray] = []
        self.counts, self.sizes = RowCounts(), np.zeros(len(model.centers), int)

    def add_batch(self, batch: Assignment) -> None:
        self.counts += batch.data.counts
        self.sizes += np.bincount(batch.labels, minlength=len(self.sizes))
        self._samples.append(sample_values(batch.data, self._n_table_rows))

    def detect_shifts(self) -> dict[str, str]:
        if (training := self._model.training) is None:
            return {}
        values = np.concatenate(self._samples)
        return detect_shifts(self._model.preprocessing, training.distributions, values)

    def format_grid(self) -> Grid:
        """Return each cluster's size and share, beside its share in training if that is stored."""
        columns = [
            ["cluster", *self._model.cluster_names],
            ["rows", *(f"{size:,}" for size in self.sizes)],
            ["share", *map(format_fraction, self.sizes / max(1, self.sizes.sum()))],
        ]
        if (training := self._model.training) is not None:
            fractions = np.divide(training.sizes, sum(training.sizes))
            columns.append(["in training", *map(format_fraction, fractions)])
        return [list(row) for row in zip(*columns, strict=True)]

    def format_table(self) -> str:
        return "\n".join(align_columns(self.format_grid(), n_left_aligned=1))
