"""The validated parameters that say how a file is read."""

import re
from dataclasses import dataclass

from kmeans_fast._io.errors import InputError, Parameter, check_choice

SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}
SEPARATOR_PATTERN = r'[^\0\n\r"\x80-\U0010ffff]'


@dataclass(kw_only=True)
class ReadOptions:
    """`kmeans_fast.analyze` documents these, except for `expected_names`.

    Those are the columns of a fitted model, or an empty list if its table had no header.
    """

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    summary_rows: str = "exclude"
    expected_names: list[str] | None = None

    def __post_init__(self) -> None:
        check_choice("summary_rows", self.summary_rows, ("exclude", "keep"))
        self.separator = separator = SEPARATOR_ALIASES.get(self.separator or "", self.separator)
        if separator is not None and not re.fullmatch(SEPARATOR_PATTERN, separator):
            raise InputError(
                t"{Parameter('separator')} must be one ASCII character, 'tab' or 'space', "
                t"and not a quote or a line break; got {separator!r}"
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(t"{Parameter('decimal')} must be '.' or ',', got {self.decimal!r}")
        if self.header is not None and self.header < 0:
            raise InputError(
                t"{Parameter('header')} must be a row number from 1, or 0 for no header, "
                t"got {self.header}"
            )
