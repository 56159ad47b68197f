"""Read CSV, TSV and other delimited text. Every cell remains a string."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.header import HEAD_ROWS, Layout, detect_header
from kmeans_fast._io.margins import trim_empty_margins
from kmeans_fast._io.non_data_rows import detect_non_data_rows
from kmeans_fast._io.options import SEPARATOR_PATTERN, ReadOptions
from kmeans_fast._io.separator import (
    detect_separator,
    get_modal_width,
    has_padding,
    has_repeated_tabs,
    parse_lines,
)
from kmeans_fast._io.table import Table
from kmeans_fast._io.text_rows import count_nonempty

_CHUNK_ROWS = 20_000
_ARROW_BLOCK_BYTES = 1 << 23


def read_delimited(path: Path, options: ReadOptions) -> Table:
    """Read a text file. Its first rows determine the separator and the header, unless given."""
    data, separator = _read_as_utf8(path, options.encoding or "utf-8"), options.separator
    head_lines = list(islice(_iterate_lines(data), HEAD_ROWS + (options.header or 0)))
    if head_lines and (directive := re.fullmatch(rf"sep=({SEPARATOR_PATTERN})\s*", head_lines[0])):
        separator, head_lines[0] = separator or directive[1], "\n"
    try:
        separator = separator or detect_separator(head_lines, path.suffix.lower())
        is_padded = has_padding(head_lines, separator)
        reader = parse_lines(head_lines, separator, is_padded)
        head, line_offsets = [], [0]  # a quoted cell can span lines
        for row in reader:
            head.append(row)
            line_offsets.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}: this is not a table: {error}") from None

    layout = detect_header(head, options.header, str(path), options.expected_names)
    is_tab_aligned = separator == "\t" and has_repeated_tabs(head[layout.start_index :])
    if is_tab_aligned:
        head = [[cell for cell in row if cell.strip()] for row in head]
        layout = detect_header(head, options.header, str(path), options.expected_names)
    names = _get_column_names(head, layout, separator)
    width = len(names) if names else get_modal_width(head[layout.first_data_index :])
    table = Table(
        str(path), names, [], path, layout.first_data_index + 1, separator, options.decimal
    )
    n_skipped_lines = line_offsets[layout.first_data_index]
    if not is_padded and not is_tab_aligned:
        table.columns = _read_regular_rows(data, separator, n_skipped_lines, width)
    if not table.columns:
        lines = islice(_iterate_lines(data), n_skipped_lines, None)
        rows = _normalize_rows(parse_lines(lines, separator, is_padded, strict=True), width, table)
        table.columns = _convert_rows(rows, width)
    trim_empty_margins(table, layout)
    detect_non_data_rows(table, options.summary_rows)
    return table


def _read_as_utf8(path: Path, encoding: str) -> bytes:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(
            t"{path}: unknown encoding {encoding!r}; change {Parameter('encoding')}"
        ) from None
    except UnicodeError:
        raise InputError(
            t"{path}: this is not {encoding} text; pass its encoding, such as "
            t"{Parameter('encoding', 'gbk')} (Chinese Excel), cp1252 (Western Excel) or utf-16"
        ) from None


def _iterate_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _get_column_names(head: list[list[str]], layout: Layout, separator: str) -> list[str] | None:
    if layout.header_index is None:
        return None
    names, data_rows = head[layout.header_index], head[layout.first_data_index :]
    width = get_modal_width(data_rows)
    if names and separator in " \t":
        if names[0] == "#" and len(names) == width + 1:  # NumPy writes its header as a comment
            return names[1:]
        if len(names) == width - 1 and all(row[-1] for row in data_rows if row):
            return ["", *names]  # R writes no name above the row names
    return names


def _read_regular_rows(data: bytes, separator: str, n_skipped_lines: int, width: int) -> list[Any]:
    """Read with Arrow's parallel parser. Return no columns if a row may be malformed."""
    names = [str(i) for i in range(width)]
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=n_skipped_lines, block_size=_ARROW_BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid:
        return []
    # After an unclosed quote in the last column, Arrow reads the following rows as one cell.
    return [] if pc.any(pc.match_substring(columns[-1], "\n")).as_py() else columns


def _normalize_rows(rows: Iterator[list[str]], width: int, table: Table) -> Iterator[list[str]]:
    """Yield rows of `width` cells, and note in `table` which were padded or collapsed."""
    row_number = table.first_row_number - 1
    padded_rows, collapsed_rows = [], []
    try:
        for row_number, row in enumerate(rows, table.first_row_number):
            has_extra_cells = any(cell.strip() for cell in row[width:])
            if has_extra_cells and table.separator == "\t" and count_nonempty(row) == width:
                row = [cell for cell in row if cell.strip()]
                collapsed_rows.append(row_number)
            elif has_extra_cells:
                raise InputError(
                    f"{table.source}: row {row_number} has {len(row)} cells, expected {width}; "
                    f"quote each cell that contains {table.separator!r}"
                )
            if 1 < len(row) < width:
                padded_rows.append(row_number)
            yield row[:width] + [""] * (width - len(row))
    except csv.Error as error:
        raise InputError(
            f"{table.source}: row {row_number + 1} has an unescaped or unclosed quote ({error})"
        ) from None
    for description, numbers in (
        ("Rows with repeated tabs, read as one", collapsed_rows),
        ("Rows with too few cells, padded with missing values", padded_rows),
    ):
        if numbers:
            table.notes.append(f"{description}: {len(numbers):,}, from row {numbers[0]}.")


def _convert_rows(rows: Iterator[list[str]], width: int) -> list[Any]:
    columns: list[list[Any]] = [[] for _ in range(width)]
    for chunk in batched(rows, _CHUNK_ROWS, strict=False):
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in columns]
