"""Numbers that stand for a missing value, such as -999, or 99 on a scale from 0 to 10."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table

type MissingValues = str | float | Iterable[float] | Mapping[str | int, float | Iterable[float]]
# Codes by column key; the key None applies to every column.
type DeclaredCodes = dict[str | int | None, list[float]]

_CONVENTIONAL_CODE = re.compile(r"-?(9+(\.9+)?|9+[78]|77+|88+)|-[1-9]00+|-999\.25|-?3276[78]|65535")
_MAX_CODES_PER_END = 4
_MIN_REPEATS = 3
_MIN_SINGLE_CODE = 97  # a smaller code must be repeated
_MIN_SMALL_CODE_FRACTION = 0.01
_MIN_CONTINUOUS_VALUES = 10
_MIN_SCALE_VALUES = 4
_MIN_DISTANCE_STEPS = 2
_MIN_SPIKE_RATIO = 5


def parse_missing_values(missing_values: MissingValues) -> DeclaredCodes | None:
    """Parse the option, whose text form is ``-999,age=99``. None means detection."""
    pairs: list[tuple[str | int | None, object]]
    match missing_values:
        case str("auto"):
            return None
        case str("none"):
            return {}
        case str():
            parts = (item.rpartition("=") for item in missing_values.split(","))
            pairs = [(key.strip() or None, code) for key, _, code in parts]
        case Mapping():
            pairs = list(missing_values.items())
        case _:
            pairs = [(None, missing_values)]
    declared: DeclaredCodes = {}
    try:
        for key, codes in pairs:
            items = [codes] if isinstance(codes, str | Real) else list(codes)  # type: ignore[call-overload]
            declared.setdefault(key, []).extend(np.asarray_chkfinite(items, float).tolist())
    except TypeError, ValueError:
        raise InputError(
            t"{Parameter('missing_values')} must be auto, none, or finite numbers such as "
            t"-999,age=99, got {missing_values!r}"
        ) from None
    return declared


def get_declared_codes(table: Table, index: int, declared: DeclaredCodes) -> list[float]:
    keys = [key for key in declared if key is None or table.find_column(key) == index]
    return sorted({code for key in keys for code in declared[key]})


def mask_codes(values: np.ndarray, codes: list[float]) -> None:
    """Set the `codes` in `values` to NaN."""
    for code in codes:
        values[values == code] = np.nan


def detect_missing_codes(observed: np.ndarray) -> list[float]:
    """Return the lowest and highest values that are codes and not measurements."""
    minimum, maximum = observed.min(), observed.max()
    if not (_is_conventional(minimum) or _is_conventional(maximum) or _is_negative_int(minimum)):
        return []
    values, counts = np.unique(observed, return_counts=True)
    n_low = n_high = 0
    # Codes at one end widen the range against which those at the other end are judged.
    for trial_low, trial_high in np.ndindex(_MAX_CODES_PER_END + 1, _MAX_CODES_PER_END + 1):
        stop = len(values) - trial_high
        if stop - trial_low < 2 or trial_low + trial_high <= n_low + n_high:
            continue
        low, rest, high = slice(trial_low), slice(trial_low, stop), slice(stop, None)
        if all(
            not len(values[end])
            or _are_distant_codes(values[end], counts[end], values[rest], len(observed))
            or _are_negative_codes(values[end], counts[end], values[rest], counts[rest])
            for end in (low, high)
        ):
            n_low, n_high = trial_low, trial_high
    return [*values[:n_low].tolist(), *values[len(values) - n_high :].tolist()]


def _is_conventional(value: float) -> bool:
    return bool(_CONVENTIONAL_CODE.fullmatch(f"{value:.15g}"))


def _is_negative_int(value: float) -> bool:
    return value < 0 and value % 1 == 0


def _are_distant_codes(
    codes: np.ndarray, counts: np.ndarray, rest: np.ndarray, n_values: int
) -> bool:
    """Conventional codes, at least the range of the `rest` away from it."""
    span = rest[-1] - rest[0]
    distance = max(rest[0] - codes[-1], codes[0] - rest[-1])
    min_count = max(_MIN_REPEATS, _MIN_SMALL_CODE_FRACTION * n_values)
    return bool(
        all(map(_is_conventional, codes))
        and distance >= max(span, _MIN_DISTANCE_STEPS + 1)
        and (len(rest) >= _MIN_CONTINUOUS_VALUES or span <= 2 * len(rest))  # not prices 9, 29, 99
        and (np.abs(codes).min() >= _MIN_SINGLE_CODE or counts.sum() >= min_count)
    )


def _are_negative_codes(
    codes: np.ndarray, counts: np.ndarray, rest: np.ndarray, rest_counts: np.ndarray
) -> bool:
    """Repeated negative integers that do not continue an otherwise nonnegative column."""
    if rest[0] < 0 or len(rest) < _MIN_SCALE_VALUES or not all(map(_is_negative_int, codes)):
        return False
    step = np.median(np.diff(rest[:_MIN_CONTINUOUS_VALUES]))
    is_separate = rest[0] - codes[-1] >= _MIN_DISTANCE_STEPS * step
    is_spike = counts.max() > _MIN_SPIKE_RATIO * rest_counts[:_MIN_SCALE_VALUES].max()
    # Several codes could be the levels of a negative group, unless they are far more frequent.
    is_repeated = counts.min() >= _MIN_REPEATS and len(codes) == 1
    return bool(is_spike or (is_separate and is_repeated))
