"""A clustered column, and the features that encode it."""

from dataclasses import dataclass, field

import numpy as np

MAX_CATEGORIES = 100
MISSING_CODE = -1
# The columns that a prediction and a study append to their table.
PREDICTION_COLUMNS = ("cluster", "distance")
RESULT_COLUMNS = (*PREDICTION_COLUMNS, "silhouette")
OUTLIER_COLUMN = "outlier"  # follows them if the training table had outliers
NAME_COLUMN = "segment"  # precedes them if the clusters have names
POOLED_CATEGORY = "(other)"


@dataclass(frozen=True)
class Column:
    """A number is one feature; a category or a vector has several. The fields are stored keys."""

    name: str
    position: int  # from 1
    fill: list[float]  # the imputed value of each feature
    unit: str = ""
    categories: list[str] | None = None
    is_vector: bool = False
    missing_codes: list[float] = field(default_factory=list)
    log_scale: float | None = None  # the column is clustered as asinh(x / log_scale)
    limits: list[float] | None = None  # a value outside this range makes its row an outlier
    binary_span: float | None = None  # the difference between the values of a binary column
    pooled: list[str] = field(default_factory=list)  # these count as the last category
    date_order: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)  # the text that each of these counts as

    @property
    def is_number(self) -> bool:
        return self.categories is None and not self.is_vector

    @property
    def features(self) -> list[str]:
        if self.is_vector:
            return [f"{self.name}[{index}]" for index in range(len(self.fill))]
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]


@dataclass
class EncodedColumn:
    """A column of one table or batch, as one array per feature with NaN for missing values."""

    column: Column
    values: list[np.ndarray]
    has_infinity: bool = False  # infinite values are NaN too
    n_unknown: int = 0  # cells with a category that training did not see

    @property
    def index(self) -> int:
        return self.column.position - 1


def one_hot_encode(codes: np.ndarray, n_categories: int) -> list[np.ndarray]:
    """Return one 0/1 feature per category, with NaN for `MISSING_CODE`."""
    return [np.where(codes == MISSING_CODE, np.nan, codes == code) for code in range(n_categories)]
