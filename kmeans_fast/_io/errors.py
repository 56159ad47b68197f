"""The error for invalid input. Each interface formats the parameters that its message names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert

type Message = str | Template


@dataclass(frozen=True)
class Parameter:
    """A parameter of `analyze` or `predict` that a message names, optionally with a value."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """A table, a parameter or a model file is invalid; the message names the cause.

    Parameters
    ----------
    message : str or Template
        A template may interpolate `Parameter` objects and other templates.
    """

    def __init__(self, message: Message) -> None:
        self._parts = list(_flatten_message(message))
        super().__init__(self.format_message(str))

    @property
    def parameters(self) -> list[str]:
        """The distinct names of the parameters in the message."""
        return list(dict.fromkeys(part.name for part in self._parts if isinstance(part, Parameter)))

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter in the message."""
        return next(iter(self.parameters), None)

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Return the message, with each parameter formatted by `format_parameter`."""
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else part for part in self._parts
        )


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise an `InputError` unless the `value` of the parameter `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(t"{Parameter(name)} must be one of {', '.join(choices)}, got {value!r}")


def _flatten_message(message: Message) -> Iterator[str | Parameter]:
    for part in message if isinstance(message, Template) else [message]:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Parameter):
            yield part.value
        elif isinstance(part.value, Template):
            yield from _flatten_message(part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)
