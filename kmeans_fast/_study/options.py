"""The options of a study, validated before the table is read."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from kmeans_fast._io import InputError, Parameter
from kmeans_fast._io.errors import check_choice
from kmeans_fast._model_selection.search import INIT_METHODS
from kmeans_fast._study.cluster_names import ClusterNames
from kmeans_fast._study.column_keys import ColumnKeys
from kmeans_fast._study.date_parsing import DATE_ORDERS
from kmeans_fast._study.imputation import MISSING_STRATEGIES
from kmeans_fast._study.missing_codes import MissingValues, parse_missing_values
from kmeans_fast._study.scaling import SCALE_METHODS
from kmeans_fast._study.skew import TRANSFORMS
from kmeans_fast._validation.parameters import RANDOM_STATE

type KRange = str | tuple[int, int] | Iterable[int]
type KValues = range | list[int]


@dataclass
class StudyOptions:
    """The parameters of `kmeans_fast.analyze` that define the clustering and its report.

    `ks` holds the ascending values of k from `k` or `k_range`, or None for the automatic range.
    """

    columns: ColumnKeys | None = None
    exclude: ColumnKeys | None = None
    missing: str = "observed"
    missing_values: MissingValues = "auto"
    transform: str = "auto"
    outliers: str = "flag"
    categorical: str = "balanced"
    coordinates: ColumnKeys = "auto"
    date_order: str = "auto"
    scale: str = "standard"
    pca: int | None = None
    k: int | None = None
    k_range: KRange | None = None
    init: str = "k-means++"
    seed: int | None = 0
    size_min: float | None = None
    size_max: float | None = None
    equal_size: bool = False
    weight_column: str | int | None = None
    names: ClusterNames | None = None
    profile_columns: ColumnKeys | None = None
    total_column: ColumnKeys | None = None
    similar_to: str | int | None = None
    name_column: str | int | None = None
    scatter: ColumnKeys | None = None
    verbose: bool | None = None

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, MISSING_STRATEGIES)
        self.declared_codes = parse_missing_values(self.missing_values)
        check_choice("transform", self.transform, TRANSFORMS)
        check_choice("outliers", self.outliers, ("flag", "keep"))
        check_choice("categorical", self.categorical, ("balanced", "scaled"))
        check_choice("date_order", self.date_order, (*DATE_ORDERS, "none"))
        check_choice("scale", self.scale, SCALE_METHODS)
        check_choice("init", self.init, INIT_METHODS)
        if not RANDOM_STATE.is_satisfied_by(self.seed):
            raise InputError(
                t"{Parameter('seed')} must be an integer from 0 to 2**32 - 1, got {self.seed!r}"
            )
        self.ks = _parse_k_range(self.k_range) if self.k is None else [self._check_k(self.k)]
        self._check_size_limits()

    @property
    def has_size_limits(self) -> bool:
        return self.equal_size or self.size_min is not None or self.size_max is not None

    def _check_size_limits(self) -> None:
        for name, size in ("size_min", self.size_min), ("size_max", self.size_max):
            if size is None:
                continue
            if not isinstance(size, Real) or not 0 < size < math.inf:
                raise InputError(t"{Parameter(name)} must be a positive number, got {size!r}")
            if self.equal_size:
                raise InputError(t"pass {Parameter('equal_size')} or {Parameter(name)}, not both")

    def _check_k(self, k: int) -> int:
        if self.k_range is not None:
            raise InputError(t"pass {Parameter('k')} or {Parameter('k_range')}, not both")
        if not isinstance(k, Integral) or k < 2:
            raise InputError(t"{Parameter('k')} must be an integer >= 2, got {k!r}")
        return int(k)


def _parse_k_range(k_range: KRange | None) -> KValues | None:
    ks: KValues = []
    match k_range:
        case None | str("auto"):
            return None
        case str():
            if bounds := re.fullmatch(r"\s*(\d+)\s*[:：-]\s*(\d+)\s*", k_range):
                ks = range(int(bounds[1]), int(bounds[2]) + 1)
        case tuple((Integral() as first, Integral() as last)):
            ks = range(int(first), int(last) + 1)
        case Iterable():
            values = list(k_range)
            if all(isinstance(k, Integral) for k in values):
                ks = sorted(set(map(int, values)))
    if not ks or ks[0] < 1 or ks[-1] < 2:
        raise InputError(
            t"{Parameter('k_range')} must be A:B with 1 <= A <= B and B >= 2, got {k_range!r}"
        )
    return ks


def select_fields(options_class: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `arguments` that are fields of the dataclass `options_class`."""
    return {f.name: arguments[f.name] for f in fields(options_class) if f.name in arguments}
