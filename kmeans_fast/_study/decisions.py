"""The automatic choices of a study, each with the option that overrides it."""

from typing import NamedTuple


class Decision(NamedTuple):
    """One choice that the preprocessing made.

    Attributes
    ----------
    text : str
        What was done, and to which columns or rows.
    option : str
        The parameter of `analyze` that overrides it.
    value : str
        A value of that parameter which does so; empty if it depends on the table.
    """

    text: str
    option: str
    value: str = ""

    def __str__(self) -> str:
        override = f"--{self.option.replace('_', '-')} {self.value}".rstrip()
        return f"{self.text} [override: {override}]"
