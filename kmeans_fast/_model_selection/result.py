"""What `sweep` returns, and its text and HTML representations."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from kmeans_fast._runtime.extras import require_modules
from kmeans_fast._runtime.types import Floats

if TYPE_CHECKING:
    from kmeans_fast._kmeans import KMeans

_FORMATS = {
    "inertia": ".6g",
    "silhouette": ".4f",
    "silhouette_error": ".4f",
    "calinski_harabasz": ".6g",
    "davies_bouldin": ".4f",
}


@dataclass(frozen=True, eq=False, repr=False)
class SweepScores:
    """A `SweepResult` without its estimator, which takes most of a second to import."""

    ks: np.ndarray
    inertia: Floats
    silhouette: Floats
    silhouette_error: Floats
    calinski_harabasz: Floats
    davies_bouldin: Floats
    elbow_k: int
    silhouette_k: int
    best_k: int
    runner_up_k: int | None
    has_structure: bool
    reason: str

    def to_frame(self) -> Any:
        """Return the inertia and the scores as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by k.
        """
        require_modules("to_frame", "pandas")
        import pandas as pd

        columns = {name: getattr(self, name) for name in _FORMATS}
        return pd.DataFrame(columns, index=pd.Index(self.ks, name="k"))

    def _format_cells(self) -> list[list[str]]:
        """Return the header and a row for each k."""
        names = [n for n in _FORMATS if n != "silhouette_error" or self.silhouette_error.any()]
        k_by_annotation = {
            "chosen": self.best_k,
            "elbow": self.elbow_k,
            "silhouette": self.silhouette_k,
        }
        table = [["k", *names, ""]]
        for index, k in enumerate(self.ks):
            values = [format(getattr(self, name)[index], _FORMATS[name]) for name in names]
            annotations = ", ".join(name for name, value in k_by_annotation.items() if value == k)
            table.append([str(k), *(v.replace("nan", "-") for v in values), annotations])
        return table

    def __repr__(self) -> str:
        table = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        widths[-1] = 0  # annotations are left-aligned
        lines = ["  ".join(map(str.rjust, row, widths, strict=True)).rstrip() for row in table]
        title = f"SweepResult(best_k={self.best_k}, has_structure={self.has_structure})"
        return "\n".join([title, *lines, self.reason])

    def _repr_html_(self) -> str:
        header, *rows = self._format_cells()
        body = "".join(
            ('<tr style="font-weight: bold">' if k == self.best_k else "<tr>")
            + "".join(f"<td>{cell}</td>" for cell in row)
            + "</tr>"
            for k, row in zip(self.ks, rows, strict=True)
        )
        head = "".join(f"<th>{name}</th>" for name in header)
        return (
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<p>{escape(self.reason)}</p>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(SweepScores):
    """The scores of each number of clusters, and the selected one.

    Attributes
    ----------
    ks : ndarray of int
        The numbers of clusters tried, ascending. The next five arrays have an entry for each.
    inertia : ndarray
        The lowest inertia found with at most k clusters, so it never increases.
    silhouette : ndarray
        The mean silhouette; higher is better. NaN for a single cluster, as are the scores below.
    silhouette_error : ndarray
        Its standard error; 0 where all rows were scored.
    calinski_harabasz : ndarray
        Higher is better.
    davies_bouldin : ndarray
        Lower is better.
    elbow_k : int
        The k with the largest ratio of the slopes of log inertia against log k before and after it.
    silhouette_k : int
        The k with the highest silhouette.
    best_k : int
        The k that maximizes the product of that ratio and the silhouette, or else the largest k
        above it whose clusters are all separated and whose silhouette is about as high. A k that
        splits off several single rows is passed over.
    runner_up_k : int or None
        The k with the highest product among the others, or None if there is none.
    best_model : KMeans
        Fitted, with `best_k` clusters.
    has_structure : bool
        False if the rows cluster no better than structureless data of the same shape, with or
        without the skew of their columns.
    reason : str
        Why `best_k` was chosen, in one sentence.
    """

    best_model: KMeans
