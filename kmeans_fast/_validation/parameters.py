"""Constraints on scalar parameters, with scikit-learn's error messages."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

_REAL_TYPES = (float, int, Real)  # the abstract class is last because its check is slow
_BOOLEAN_TYPES = (bool, np.bool_)
_RNG_TYPES = (np.random.RandomState, np.random.Generator)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class Constraint(NamedTuple):
    """The valid values of a parameter. Join alternatives with ``|``."""

    description: str
    is_satisfied_by: Callable[[Any], bool]

    def __or__(self, other: Constraint) -> Constraint:
        first, second = self.is_satisfied_by, other.is_satisfied_by
        description = f"{self.description} or {other.description}"
        return Constraint(description, lambda value: first(value) or second(value))


def _is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)


def integer_at_least(minimum: int) -> Constraint:
    return Constraint(
        f"an int in the range [{minimum}, inf)",
        lambda value: _is_integer(value) and value >= minimum,
    )


def real_in_range(start: float, stop: float = np.inf) -> Constraint:
    return Constraint(
        f"a float in the range [{start}, {stop})",
        lambda value: isinstance(value, _REAL_TYPES) and start <= float(value) < stop,
    )


def one_of(*options: str) -> Constraint:
    description = f"a str among {{{', '.join(map(repr, options))}}}"
    return Constraint(description, lambda value: isinstance(value, str) and value in options)


NONE = Constraint("None", lambda value: value is None)
BOOLEAN = Constraint("an instance of 'bool'", lambda value: isinstance(value, _BOOLEAN_TYPES))
CALLABLE = Constraint("a callable", callable)
ARRAY_LIKE = Constraint(
    "an array-like",
    lambda v: not isinstance(v, str) and (hasattr(v, "__array__") or hasattr(v, "__len__")),
)
VERBOSE = integer_at_least(0) | BOOLEAN
N_THREADS = NONE | Constraint("a nonzero int", lambda value: _is_integer(value) and value != 0)
RANDOM_STATE = (
    NONE
    | Constraint("an int in the range [0, 4294967295]", lambda v: _is_integer(v) and 0 <= v < 2**32)
    | Constraint("a NumPy RandomState or Generator", lambda value: isinstance(value, _RNG_TYPES))
)


def check_parameters(
    caller_name: str, constraints: Mapping[str, Constraint], values: Mapping[str, Any]
) -> None:
    for name, constraint in constraints.items():
        if not constraint.is_satisfied_by(values[name]):
            raise InvalidParameterError(
                f"The {name!r} parameter of {caller_name} must be {constraint.description}. "
                f"Got {values[name]!r} instead."
            )
