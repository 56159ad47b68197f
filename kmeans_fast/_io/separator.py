"""Detect the separator of a delimited text file from its first lines and its suffix."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from kmeans_fast._io.header import detect_header
from kmeans_fast._io.number_format import is_missing, is_number
from kmeans_fast._io.text_rows import Row, count_nonempty, is_comment_row

# In order of preference. A space stands for any run of spaces and tabs.
SEPARATORS = "\t,;| "
SUFFIX_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".psv": "|", ".csv": "\t,;|"}
MAX_SCORED_ROWS = 30
MAX_SCORED_COLUMNS = 200
MAX_UNSPLIT_FRACTION = 0.5  # of the rows, in which a cell contains another candidate separator
MIN_PADDED_FRACTION = 0.5  # of the rows; in a padded file, more have a space after each separator


class SeparatorScore(NamedTuple):
    """The evidence for a separator. Scores compare field by field, in this order."""

    matches_header: bool
    matches_suffix: bool
    n_regular_rows: int
    splits_all_fields: bool
    is_tab: bool
    has_decimal_commas: bool
    has_numbers: bool


def detect_separator(lines: list[str], suffix: str) -> str:
    """Return the separator that gives the data rows the width of the header."""
    text = "".join(lines)
    present = [separator for separator in SEPARATORS if separator in text]
    if len(present) == 1 and present != [" "] and lines[-1].count(present[0]) > 1:
        return present[0]
    parsed = {separator: list(parse_lines(lines, separator, True)) for separator in present}
    candidates = [each for each in present if _is_candidate(each, parsed[each], lines)]
    if len(candidates) > 1:
        return max(candidates, key=lambda each: _score(each, parsed[each], candidates, suffix))
    if candidates:
        return candidates[0]
    # A single column, or rows that mostly end after their first cell.
    if "\t" in text:
        return "\t"
    has_unquoted_commas = any(len(row) > 1 for row in csv.reader(lines[1:]))
    return ";" if has_unquoted_commas else ","


def has_padding(lines: list[str], separator: str) -> bool:
    """Return whether a space follows each separator."""
    if separator == " " or not any(separator + " " in line for line in lines):
        return False
    rows = [row for row in csv.reader(lines, delimiter=separator) if len(row) > 1]
    n_padded_rows = sum(row[1][:1] == row[-1][:1] == " " for row in rows)
    return n_padded_rows > MIN_PADDED_FRACTION * len(rows)


def has_repeated_tabs(rows: list[list[str]]) -> bool:
    """Return whether tabs align the columns: the rows' widths differ only by empty cells."""
    rows = [row for row in rows if count_nonempty(row)]
    return len(set(map(len, rows))) > 1 and len(set(map(count_nonempty, rows))) == 1


def parse_lines(lines: Iterable[str], separator: str, is_padded: bool, strict: bool = False) -> Any:
    """Return a `csv.reader`. With `is_padded`, spaces after a separator belong to no cell."""
    if separator == " ":
        lines, is_padded = (line.replace("\t", " ").strip() for line in lines), True
    return csv.reader(lines, delimiter=separator, skipinitialspace=is_padded, strict=strict)


def get_modal_width(rows: Iterable[Row]) -> int:
    """Return the most common number of cells in a nonempty row; the larger one in a tie."""
    widths = Counter(len(row) for row in rows if row)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_candidate(separator: str, rows: list[list[str]], lines: list[str]) -> bool:
    width = get_modal_width(rows)
    if width < 2 or not any(cell.strip() for row in rows for cell in row):
        return False
    has_one_name = len(rows[0]) == 1 and not is_number(lines[0]) and bool(rows[1])
    if has_one_name and all(is_number(line) or is_missing(line) for line in lines[1:]):
        return False  # a single column of numbers such as 1,5 or 1 234
    if separator == " ":  # without numbers, these are the words of a single column
        return any(is_number(cell) for row in rows if len(row) == width for cell in row)
    return True


def _score(
    separator: str, rows: list[list[str]], candidates: list[str], suffix: str
) -> SeparatorScore:
    header_index, first_data_index = detect_header(rows, None, "")
    data_rows = [row for row in rows[first_data_index:] if row]
    if header_index is None:
        header = next((row for row in rows if row and not is_comment_row(row)), [])
    else:
        header = rows[header_index]
    sample = [row[:MAX_SCORED_COLUMNS] for row in data_rows[:MAX_SCORED_ROWS]]
    numbers = {cell for row in sample for cell in row if is_number(cell)}
    others = [other for other in candidates if other != separator]
    if separator == "\t" and numbers:  # then spaces are part of a cell, as in a phone number
        others = [other for other in others if other != " "]
    n_unsplit_rows = sum(
        any(_contains_fields(cell, others) for cell in row if cell not in numbers) for row in sample
    )
    return SeparatorScore(
        matches_header=_matches_header(header, data_rows, separator),
        matches_suffix=separator in SUFFIX_SEPARATORS.get(suffix, ""),
        n_regular_rows=sum(len(row) == len(header) for row in rows[header_index:]),
        splits_all_fields=n_unsplit_rows <= MAX_UNSPLIT_FRACTION * len(sample),
        is_tab=separator == "\t",
        has_decimal_commas=separator not in ", " and any("," in cell for cell in numbers),
        has_numbers=bool(numbers),
    )


def _matches_header(header: Row, data_rows: Sequence[Row], separator: str) -> bool:
    """Return whether most data rows fit under `header`, and some row fills it."""
    width = len(_strip_trailing_cells(header))
    # NumPy writes "#" before the names, and R writes no name above the row names.
    widths = {width, width - (header[:1] == ["#"]), width + (separator in " \t")}
    modal_width = get_modal_width(map(_strip_trailing_cells, data_rows))
    max_width = max(map(len, data_rows), default=0)
    return len(header) > 1 and any(modal_width <= each <= max_width for each in widths)


def _strip_trailing_cells(row: Row) -> Row:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return row[:width]


def _contains_fields(cell: str, separators: list[str]) -> bool:
    """Return whether one of `separators` occurs in `cell` other than as punctuation of prose."""
    return any(
        len(parts := cell.split()) > 1 and all(map(is_number, parts))
        if separator == " "
        else re.search(f"{re.escape(separator)}(?! )", cell)
        for separator in separators
    )
