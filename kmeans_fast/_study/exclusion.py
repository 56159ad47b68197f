"""Why a column is not clustered."""

from enum import Enum


class ExclusionReason(Enum):
    """The values are the texts of `Study.left_out` and of the report."""

    EXCLUDED = "excluded"
    NOT_REQUESTED = "not among --columns"
    WEIGHT = "the weight"
    INDEX = "the index"
    EARLIER_RESULT = "the result of an earlier study"
    TEXT = "text"
    MIXED_TEXT = "numbers mixed with text"
    RAGGED_LISTS = "lists of different lengths"
    DATE = "a date"
    IDENTIFIER_NAME = "an identifier, by its name"
    ZERO_PADDED = "an identifier, by its leading zeros"
    ROW_NUMBER = "an identifier: it numbers or ranks the rows"
    RANK = "a rank, by its name"
    UNNAMED_KEY = "an identifier: long, distinct whole numbers in the first column"
    EMPTY = "empty"
    MOSTLY_EMPTY = "mostly empty"
    UNNAMED_MOSTLY_EMPTY = "unnamed and mostly empty"
    INFINITE = "no finite value"
    CONSTANT = "constant"
