"""The stored form of a model, model.json."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_fast._io import InputError
from kmeans_fast._io.arrow_types import DURATION_UNIT
from kmeans_fast._study.cluster_names import get_default_names, parse_names
from kmeans_fast._study.columns import Column
from kmeans_fast._study.date_parsing import DATE_ORDERS
from kmeans_fast._study.decisions import Decision
from kmeans_fast._study.imputation import MISSING_STRATEGIES
from kmeans_fast._study.positions import Position
from kmeans_fast._study.preprocessor import Preprocessor
from kmeans_fast._study.scaling import SCALE_METHODS, Scaler
from kmeans_fast._study.shift import QUANTILE_LEVELS, Distributions, TrainingSummary

FORMAT = "kmeans-fast-model"
# Raise this when an older release would misread the file, and keep reading every earlier version.
# Version 2 adds durations in days, positions, two missing strategies and the other column keys.
LATEST_VERSION = 2
_VERSION_1_COLUMN_KEYS = ("name", "position", "fill", "unit", "categories")
_VERSION_1_STRATEGIES = ("median", "drop", "error")
_TEXT_RULE_KEYS = ("pooled", "aliases", "date_order")
_MAX_COUNT = 2**53

type JsonObject = dict[str, Any]
type ModelFields = tuple[Preprocessor, np.ndarray, list[str] | None, TrainingSummary | None]


def serialize_model(
    preprocessor: Preprocessor,
    centers: np.ndarray,
    names: list[str] | None,
    training: TrainingSummary | None,
) -> str:
    """Return the file's text, in the oldest version that can hold the model."""
    columns, pca = [_serialize_column(column) for column in preprocessor.columns], None
    needs_version_2 = (
        any(len(c) > len(_VERSION_1_COLUMN_KEYS) or c["unit"] == DURATION_UNIT for c in columns)
        or preprocessor.missing not in _VERSION_1_STRATEGIES
        or preprocessor.positions
    )
    if preprocessor.pca_mean is not None:
        pca = {"mean": preprocessor.pca_mean, "components": preprocessor.pca_components}
    stored = {
        "format": FORMAT,
        "version": 2 if needs_version_2 else 1,
        "table": {
            "has_header": preprocessor.has_header,
            "n_columns": preprocessor.n_table_columns,
            "decimal": preprocessor.decimal,
        },
        "decisions": [decision._asdict() for decision in preprocessor.decisions],
        "columns": columns,
        "positions": [position._asdict() for position in preprocessor.positions],
        "has_outliers": preprocessor.has_outliers,
        "missing": preprocessor.missing,
        "scale": {"method": preprocessor.scale_method, **preprocessor.scaler._asdict()},
        "pca": pca,
        "centers": centers,
        "names": names,
        "training": training and {"sizes": training.sizes, **training.distributions._asdict()},
    }
    return json.dumps(stored, indent=1, ensure_ascii=False, default=np.ndarray.tolist) + "\n"


def _serialize_column(column: Column) -> JsonObject:
    items = asdict(column).items()
    return {key: value for key, value in items if value or key in _VERSION_1_COLUMN_KEYS}


def read_model(path: Path) -> ModelFields:
    """Return the fields of a `Model` from a file of any version up to the latest."""
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the model file is damaged, or is not JSON ({error})") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{path}: this is not a kmeans-fast model file")
    version = stored.get("version")
    if type(version) is int and version > LATEST_VERSION:
        raise InputError(
            f"{path}: the model has version {version}, newer than this release reads "
            f"({LATEST_VERSION}); upgrade kmeans-fast"
        )
    try:
        _check_key("version", type(version) is int and version >= 1)
        preprocessor, centers = _parse_model(stored)
        names = _parse_names(stored.get("names"), len(centers))
        training = _parse_training(stored.get("training"), len(centers), len(preprocessor.features))
        return preprocessor, centers, names, training
    except KeyError as error:
        raise InputError(f"{path}: the model file is damaged: {error} is missing") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: the model file is damaged: {error}") from None


def _parse_model(stored: JsonObject) -> tuple[Preprocessor, np.ndarray]:
    table, scale, pca = stored["table"], stored["scale"], stored["pca"]
    _check_key("table", table["decimal"] in (None, ".", ",") and type(table["has_header"]) is bool)
    _check_key("missing", stored["missing"] in MISSING_STRATEGIES)
    _check_key("method", scale["method"] in SCALE_METHODS)
    columns = [_parse_column(column, table["n_columns"]) for column in stored["columns"]]
    n_features = sum(len(column.fill) for column in columns)
    positions = [_parse_position(each, n_features) for each in stored.get("positions", [])]
    n_features += len(positions)
    decisions = [Decision(**decision) for decision in stored.get("decisions", [])]
    _check_key("decisions", all(_is_text_list(list(decision)) for decision in decisions))
    _check_key("has_outliers", type(stored.get("has_outliers", False)) is bool)
    preprocessor = Preprocessor(
        columns=columns,
        has_header=table["has_header"],
        n_table_columns=table["n_columns"],
        decimal=table["decimal"],
        missing=stored["missing"],
        scale_method=scale["method"],
        scaler=Scaler(*(_parse_array(scale, key, n_features) for key in Scaler._fields)),
        pca_mean=None if pca is None else _parse_array(pca, "mean", n_features),
        pca_components=None if pca is None else _parse_array(pca, "components", n_features, ndim=2),
        positions=positions,
        has_outliers=stored.get("has_outliers", False),
        decisions=decisions,
    )
    _check_key("divisor", np.all(preprocessor.scaler.divisor > 0))
    n_dimensions = n_features if pca is None else len(pca["components"])
    return preprocessor, _parse_array(stored, "centers", n_dimensions, ndim=2)


def _parse_names(names: Any, n_clusters: int) -> list[str] | None:
    if names is None:
        return None
    _check_key("names", _is_text_list(names))
    return parse_names(names, get_default_names(n_clusters))


def _parse_training(
    stored: JsonObject | None, n_clusters: int, n_features: int
) -> TrainingSummary | None:
    if stored is None:
        return None
    sizes = _parse_counts(stored, "sizes", n_clusters)
    counts = [_parse_counts(stored, key, n_features) for key in Distributions._fields[:2]]
    tables = [
        _parse_array(stored, key, len(QUANTILE_LEVELS), 2) for key in Distributions._fields[2:]
    ]
    _check_key("training", sizes.min() > 0)
    _check_key("training", all(len(table) == n_features for table in tables))
    return TrainingSummary(sizes.tolist(), Distributions(*counts, *tables))


def _parse_column(stored: JsonObject, n_table_columns: int) -> Column:
    name, position, unit = stored["name"], stored["position"], stored["unit"]
    categories, is_vector = stored["categories"], stored.get("is_vector", False)
    _check_key("columns", _is_text(name) and _is_text(unit))
    _check_key("position", type(position) is int and 1 <= position <= n_table_columns)
    _check_key("is_vector", is_vector is False or (is_vector is True and categories is None))
    n_features = len(stored["fill"]) if is_vector else 1
    if categories is not None:
        _check_key("categories", _is_text_list(categories))
        n_features = len(categories)
    fill = _parse_array(stored, "fill", n_features).tolist()
    rules: JsonObject = {key: stored[key] for key in _TEXT_RULE_KEYS if key in stored}
    _check_key("pooled", _is_text_list(rules.get("pooled", [])))
    aliases, texts = rules.get("aliases", {}), [*(categories or []), *rules.get("pooled", [])]
    _check_key("aliases", isinstance(aliases, dict) and all(t in texts for t in aliases.values()))
    _check_key("date_order", rules.get("date_order") in (None, *DATE_ORDERS))
    for key in stored.keys() & {"missing_codes", "limits"}:
        rules[key] = _parse_array(stored, key, 2 if key == "limits" else len(stored[key])).tolist()
    for key in stored.keys() & {"log_scale", "binary_span"}:
        rules[key] = _parse_number(stored, key)
        _check_key(key, rules[key] > 0)
    return Column(name, position, fill, unit, categories, is_vector, **rules)


def _parse_position(stored: JsonObject, n_features: int) -> Position:
    features = stored["latitude"], stored["longitude"]
    _check_key(
        "positions", all(type(index) is int and 0 <= index < n_features for index in features)
    )
    return Position(*features, _parse_number(stored, "meridian"))


def _parse_counts(stored: JsonObject, key: str, width: int) -> np.ndarray:
    counts = _parse_array(stored, key, width)
    _check_key(key, counts.min() >= 0 and counts.max() <= _MAX_COUNT)
    return counts.astype(int)


def _parse_number(stored: JsonObject, key: str) -> float:
    return float(_parse_array({key: [stored[key]]}, key, 1)[0])


def _is_text(value: Any) -> bool:
    """JSON can escape an unpaired surrogate, which no output could encode."""
    return isinstance(value, str) and not re.search("[\ud800-\udfff]", value)


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _parse_array(stored: JsonObject, key: str, width: int, ndim: int = 1) -> np.ndarray:
    array = np.array(stored[key], dtype=object)
    _check_key(key, array.ndim == ndim and array.size and array.shape[-1] == width)
    _check_key(key, all(type(value) in (int, float) for value in array.flat))
    array = array.astype(np.float64)
    _check_key(key, np.isfinite(array).all())
    return array


def _check_key(key: str, is_valid: Any) -> None:
    if not is_valid:
        raise ValueError(f"{key!r} is not valid")
