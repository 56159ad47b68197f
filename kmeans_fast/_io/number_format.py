"""The text formats of numbers and missing values. The patterns suit both `re` and Arrow."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import product

# Eurostat writes these letters after a value, or after ":" for a missing one: p is provisional.
STATUS_FLAGS = "bcdefnprsuz"
SPREADSHEET_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
)
# Lowercase markers of a missing value. "None" and "-" are valid categories, but not numbers.
MISSING_TEXT_MARKERS = ("", "na", "n/a", "nan", "null", "<na>", "#n/a", "?")
MISSING_NUMBER_MARKERS = (
    *MISSING_TEXT_MARKERS,
    *("none", "n.a.", "\\n", "-", "--", "–", "—", ".", "..", "...", ":"),
    *SPREADSHEET_ERRORS,
    *(f":{space}{a}{b}" for space, a, b in product(("", " "), STATUS_FLAGS, ("", *STATUS_FLAGS))),
)
CURRENCY_SYMBOLS = "€£¥₹₩₽₺₪฿₫"
CURRENCY_CODES = ("USD", "EUR", "GBP", "CHF", "CNY", "RMB", "JPY", "INR")

_CURRENCY = f"(?:[A-Z]{{0,2}}[$]|[{CURRENCY_SYMBOLS}]|(?:{'|'.join(CURRENCY_CODES)}) )"
_UNIT = f" ?[%‰${CURRENCY_SYMBOLS}元]| ?°[CF]?| ?(?:[kmc]?[gm]|lbs?)| [A-Za-zμ/]{{1,5}}[23]?"
INFINITY_PATTERN = r"^[-+−]?(?:(?i:inf|infinity)|∞)$"
# An accounting format shows 0 as a dash beside the currency.
ACCOUNTING_ZERO_PATTERN = rf"^\s*(?:({_CURRENCY}) *[-–]|[-–] *({_CURRENCY}))\s*$"
ACCOUNTING_ZERO_REPLACEMENT = r"\1\2 0"


def build_number_pattern(decimal: str) -> str:
    """Return the pattern of a number with the decimal separator `decimal`, a sign and a unit."""
    point, grouping = ("[.]", ",") if decimal == "." else (",", "[.]")
    integer = (
        f"[1-9][0-9]{{0,2}}(?:(?:{grouping}|[ '’])[0-9]{{3}})+"
        f"|[1-9][0-9]?(?:{grouping}[0-9]{{2}})+{grouping}[0-9]{{3}}"  # lakhs: 12,34,567
        "|[0-9]+"
    )
    digits = f"(?:(?:{integer})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    return (
        f"^(?P<open>[-−–+(]?) ?(?P<prefix>{_CURRENCY}?) *(?P<sign>[-−–+(]?)"
        f"(?P<digits>{digits})(?P<suffix>(?:{_UNIT})?)(?P<close>[-)]?)$"
    )


_NUMBER_PATTERNS = {decimal: re.compile(build_number_pattern(decimal)) for decimal in ".,"}
# The fast path. Group 1 matches if the point cannot be a thousands separator.
_PLAIN_NUMBER = re.compile(r"-?(?:[0-9]+|[1-9][0-9]{0,2}[.][0-9]{3}|([0-9]+[.][0-9]+))")
_MISSING_NUMBER_SET = frozenset(MISSING_NUMBER_MARKERS)


def is_missing(cell: str) -> bool:
    return not cell[-1:].isdigit() and _normalize_cell(cell).lower() in _MISSING_NUMBER_SET


def is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell) or _match_decimal_separators(cell))


def count_decimal_separators(cells: Iterable[str]) -> Counter[str]:
    """Count the cells by the decimal separators that make them numbers: ".", ",", ".," or ""."""
    return Counter(map(_match_decimal_separators, cells))


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip()


def _match_decimal_separators(cell: str) -> str:
    if match := _PLAIN_NUMBER.fullmatch(cell):
        return "." if match[1] else ".,"
    cell = re.sub(ACCOUNTING_ZERO_PATTERN, ACCOUNTING_ZERO_REPLACEMENT, _normalize_cell(cell))
    if re.match(INFINITY_PATTERN, cell):
        return ".,"
    return "".join(decimal for decimal, pattern in _NUMBER_PATTERNS.items() if pattern.match(cell))
