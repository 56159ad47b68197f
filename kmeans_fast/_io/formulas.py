"""Escape the cells of a CSV file that a spreadsheet would evaluate as formulas."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kmeans_fast._io.number_format import build_number_pattern

FORMULA_PREFIXES = "=+-@＝＋－＠"
_FORMULA = r"(?s)^[\s\p{C}\p{Z}]*[-=+@＝＋－＠]."
# These start like a formula, but contain no function, reference or operation.
_LITERALS = (
    *(build_number_pattern(decimal) for decimal in ".,"),
    r"^[-+](?i:inf|infinity|nan)$",
    r"^-+ *[$€£¥]?$",  # a missing value, or zero in an accounting format
    r"^\+[0-9]+ [0-9(][-0-9(). ]*$",  # a telephone number
    r"^@[A-Za-z_][A-Za-z0-9_]*$",  # a user name
)
_CELL_REFERENCE = r"^@[A-Za-z]{1,3}[0-9]+$|^@(?i:r[0-9]*c[0-9]*)$|[A-Z][$][0-9]"


def escape_formulas(text: Any) -> tuple[Any, int]:
    """Prefix each formula in a column of strings with an apostrophe. Also return their count."""
    prefixes = [prefix.encode() for prefix in FORMULA_PREFIXES]
    if not any(prefix in buffer for buffer in get_string_buffers(text) for prefix in prefixes):
        return text, 0
    try:
        text.cast(pa.float64())  # several times faster than a regular expression
    except pa.ArrowInvalid:
        is_formula = pc.match_substring_regex(text, _FORMULA).fill_null(False).to_numpy().copy()
    else:
        return text, 0
    candidates = pc.utf8_trim(text.filter(is_formula), " ")
    is_literal = pc.match_substring_regex(candidates, "|".join(_LITERALS)).to_numpy()
    is_reference = pc.match_substring_regex(candidates, _CELL_REFERENCE).to_numpy()
    is_formula[is_formula.copy()] = is_reference | ~is_literal
    if not is_formula.any():
        return text, 0
    escaped = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    return escaped, int(is_formula.sum())


def get_string_buffers(text: Any) -> list[bytes]:
    """Return the UTF-8 data of each chunk, which is much faster to search than its cells."""
    return [bytes(chunk.buffers()[2] or b"") for chunk in text.chunks]
