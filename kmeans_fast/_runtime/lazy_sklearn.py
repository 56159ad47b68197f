"""scikit-learn's functions, imported on first use: the import takes longer than a small study."""

from importlib import import_module
from typing import Any

_MODULE_BY_NAME = {
    "assert_all_finite": "utils",
    "check_array": "utils",
    "check_consistent_length": "utils",
    "check_random_state": "utils",
    "column_or_1d": "utils",
    "validate_data": "utils.validation",
    "silhouette_samples": "metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(name)
    value = globals()[name] = getattr(import_module(f"sklearn.{_MODULE_BY_NAME[name]}"), name)
    return value
