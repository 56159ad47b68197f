"""Count the rows that moved between clusters from one period to the next."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._io.arrow_types import to_text
from kmeans_fast._io.frames import create_frame
from kmeans_fast._io.names import deduplicate_names, normalize_name
from kmeans_fast._io.text_grid import Grid, align_columns, render_html_table, split_columns
from kmeans_fast._study import name_patterns
from kmeans_fast._study.number_text import format_fraction
from kmeans_fast._study.shift import format_shift_notes

_ID_COLUMN = Parameter("id_column")


class LabeledIds(NamedTuple):
    """The clustered rows of one period."""

    source: str
    ids: Any  # Arrow strings
    keys: Any  # the same, normalized for matching
    labels: np.ndarray


@dataclass(eq=False, repr=False)
class Migration:
    """The moves between clusters from one period to the next. Printing it shows the table.

    Attributes
    ----------
    counts : ndarray of shape (k + 1, k + 1)
        ``counts[i, j]`` rows moved from cluster i to cluster j. The last row counts the rows that
        are new in the second period, and the last column those that are absent from it.
    names : list of str
        The clusters' names.
    id_column : str
        The column by which rows were matched.
    ids : ndarray of str
        Each identifier of either period.
    labels_before, labels_after : ndarray of int
        The cluster of each of `ids`, or -1 if it is absent or unlabeled in that period.
    shifts : dict
        A description of each column whose distribution in the second period differs from training.
    """

    names: list[str]
    id_column: str
    ids: np.ndarray
    labels_before: np.ndarray
    labels_after: np.ndarray
    table: Table  # decides the library of `to_frame`
    shifts: dict[str, str]

    @property
    def counts(self) -> np.ndarray:
        counts = np.zeros((len(self.names) + 1,) * 2, int)
        np.add.at(counts, (self.labels_before, self.labels_after), 1)
        return counts

    def to_frame(self) -> Any:
        """Return `counts` as a data frame, with a row for each cluster of the first period."""
        *columns, index = deduplicate_names([*self.names, "(absent)", "before"])
        counts = dict(zip(columns, self.counts.T, strict=True))
        return create_frame({index: [*self.names, "(new)"], **counts}, self.table, index)

    def _format_grid(self) -> Grid:
        counts = self.counts
        rows = [["before \\ after", *self.names, "(absent)", "total", "stayed"]]
        for index, (name, row) in enumerate(zip([*self.names, "(new)"], counts, strict=True)):
            has_fraction = index < len(self.names) and row.any()
            stayed = format_fraction(row[index] / row.sum()) if has_fraction else ""
            rows.append([name, *(f"{count:,}" for count in (*row, row.sum())), stayed])
        return [*rows, ["total", *(f"{count:,}" for count in counts.sum(axis=0)), "", ""]]

    def _format_notes(self) -> list[str]:
        matched = self.counts[:-1, :-1]
        n_moved = matched.sum() - matched.trace()
        return [
            f"{n_moved:,} of the {matched.sum():,} rows in both periods changed cluster "
            f"({format_fraction(n_moved / matched.sum())}), matched by {self.id_column}.",
            *format_shift_notes(self.shifts),
        ]

    def __repr__(self) -> str:
        blocks = [align_columns(block, 1) for block in split_columns(self._format_grid())]
        return "\n\n".join(map("\n".join, [*blocks, self._format_notes()]))

    def _repr_html_(self) -> str:
        notes = [[note] for note in self._format_notes()]
        return render_html_table(self._format_grid()) + render_html_table(notes)


def find_id_column(before: Table, after: Table, key: str | int | None) -> str:
    """Return the name of `key`, or else of the only identifier column that both tables have."""
    if key is not None:
        return before.names[before.find_column(key)]
    after_names = set(map(normalize_name, after.names))
    candidates = [
        name
        for name in before.names
        if normalize_name(name) in after_names
        and name_patterns.IDENTIFIER.search(name_patterns.split_words(name))
    ]
    if len(candidates) != 1:
        detail = f", one of {', '.join(candidates)}" if candidates else ""
        raise InputError(
            t"pass {_ID_COLUMN}, the column that identifies a row in both tables{detail}"
        )
    return candidates[0]


def collect_ids(batches: Iterable[tuple[Table, np.ndarray]], id_column: str) -> LabeledIds:
    """Return the identifiers of the labeled rows, given each batch with a label per row."""
    import pyarrow as pa
    import pyarrow.compute as pc

    chunks, label_parts = [], []
    for table, labels in batches:
        index = table.find_column(id_column)
        ids = pc.utf8_trim_whitespace(to_text(table.columns[index])).fill_null("")
        if len(empty_rows := np.flatnonzero(pc.equal(ids, "").to_numpy() & (labels >= 0))):
            raise table.make_cell_error(int(empty_rows[0]), index, t"{_ID_COLUMN} has no value")
        chunks += ids.filter(labels >= 0).chunks
        label_parts.append(labels[labels >= 0])
    ids = pa.chunked_array(chunks, pa.string())
    # One export may pad an integer with zeros, and another may write it as a float.
    keys = pc.replace_substring_regex(ids, r"^0*([0-9]+)(\.0)?$", r"\1")
    counts = keys.value_counts()
    if len(counts) < len(ids):
        repeated = counts.filter(pc.greater(counts.field("counts"), 1))[0].as_py()
        raise InputError(
            t"{table.source}: {_ID_COLUMN} must be unique, but {id_column} "
            t"{repeated['values']!r} is in {repeated['counts']:,} rows"
        )
    return LabeledIds(table.source, ids, keys, np.concatenate(label_parts))


def match_ids(before: LabeledIds, after: LabeledIds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the identifiers of either period, and their labels in each, with -1 if absent."""
    import pyarrow as pa
    import pyarrow.compute as pc

    is_new = pc.invert(pc.is_in(after.keys, before.keys))
    ids, keys = (
        pa.chunked_array(first.chunks + second.filter(is_new).chunks, pa.string())
        for first, second in ((before.ids, after.ids), (before.keys, after.keys))
    )
    if len(ids) == len(before.ids) + len(after.ids):
        raise InputError(t"{before.source} and {after.source} share no value of {_ID_COLUMN}")
    labels_before, labels_after = (
        np.append(period.labels, -1)[pc.index_in(keys, period.keys).fill_null(-1).to_numpy()]
        for period in (before, after)
    )
    return ids.to_numpy(), labels_before, labels_after
