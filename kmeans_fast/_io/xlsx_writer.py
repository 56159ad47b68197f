"""Write an xlsx workbook: a table, streamed by batch, and optionally small formatted sheets."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.utils import get_column_letter

from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.errors import InputError
from kmeans_fast._io.file_formats import DATA_SHEET, MAX_SHEET_COLUMNS, MAX_SHEET_DATA_ROWS
from kmeans_fast._io.names import get_display_width
from kmeans_fast._io.table import Table
from kmeans_fast._io.xlsx_cells import concatenate_strings, render_column, render_values
from kmeans_fast._io.xlsx_styles import HEADER_STYLE, NAMESPACE, Style, StyleTable

_CHUNK_CELLS = 1 << 18
_N_MEASURED_ROWS = 20  # that decide a column's width
_COLUMN_WIDTH_RANGE = (9, 40)  # characters
_COLUMN_PADDING = 4  # includes the filter button
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_PACKAGE_SCHEMA = "http://schemas.openxmlformats.org/package/2006"
_RELATIONSHIP_SCHEMA = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"

type Cell = tuple[Any, Style]


class Sheet(NamedTuple):
    """A small sheet whose first row is its header."""

    name: str
    rows: list[list[Cell]]
    column_widths: list[int]


def write_workbook(
    path: Path, batches: Iterable[tuple[Table, Any]], extra_sheets: Sequence[Sheet] = ()
) -> None:
    """Write each table, given with its Arrow form, which may have additional columns."""
    styles = StyleTable()
    sheets = {DATA_SHEET: _render_data_sheet(batches, styles)}
    sheets |= {sheet.name: _render_extra_sheet(sheet, styles) for sheet in extra_sheets}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in _render_package_parts(list(sheets)).items():
            archive.writestr(name, _DECLARATION + xml)
        for number, chunks in enumerate(sheets.values(), 1):
            # Without ZIP64, which some spreadsheets reject, a member holds at most 2 GiB.
            with archive.open(f"xl/worksheets/sheet{number}.xml", "w") as member:
                n_bytes = 0
                for chunk in chunks:
                    if (n_bytes := n_bytes + len(chunk)) > zipfile.ZIP64_LIMIT:
                        raise InputError("the sheet exceeds 2 GiB; write .csv or .parquet instead")
                    member.write(chunk)
        archive.writestr("xl/styles.xml", _DECLARATION + styles.render_xml())


def _render_data_sheet(batches: Iterable[tuple[Table, Any]], styles: StyleTable) -> Iterator[Any]:
    n_rows = n_columns = 0
    for table, arrow_table in batches:
        n_columns = arrow_table.num_columns
        if n_rows + table.n_rows > MAX_SHEET_DATA_ROWS or n_columns > MAX_SHEET_COLUMNS:
            raise InputError(
                f"a sheet holds at most {MAX_SHEET_DATA_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} "
                "columns; write .csv or .parquet instead"
            )
        if not n_rows:
            yield _render_sheet_start(_measure_columns(table, arrow_table))
            header = render_values(arrow_table.column_names, [HEADER_STYLE] * n_columns, styles)
            yield from _render_rows([header[i : i + 1] for i in range(n_columns)], 1)
        parser = ColumnParser(replace(table, non_data_rows=[]))
        columns = [render_column(parser, *each, styles) for each in enumerate(arrow_table.columns)]
        yield from _render_rows(columns, n_rows + 2)
        n_rows += table.n_rows
    last_cell = f"{get_column_letter(n_columns)}{n_rows + 1}"
    yield f'</sheetData><autoFilter ref="A1:{last_cell}"/></worksheet>'.encode()


def _render_extra_sheet(sheet: Sheet, styles: StyleTable) -> Iterator[Any]:
    yield _render_sheet_start(sheet.column_widths)
    columns = [
        render_values([value for value, _ in cells], [style for _, style in cells], styles)
        for cells in zip_longest(*sheet.rows, fillvalue=(None, Style()))
    ]
    yield from _render_rows(columns, 1)
    yield b"</sheetData></worksheet>"


def _measure_columns(table: Table, arrow_table: Any) -> list[int]:
    widths = []
    for index, name in enumerate(arrow_table.column_names):
        cells = arrow_table.column(index)[:_N_MEASURED_ROWS].to_pylist()
        is_added = index >= len(table.columns)
        texts = [str(c) for c in cells if c is not None and not (is_added and type(c) is float)]
        widths.append(max(map(get_display_width, [name, *texts])) + _COLUMN_PADDING)
    return np.clip(widths, *_COLUMN_WIDTH_RANGE).tolist()


def _render_sheet_start(column_widths: list[int]) -> bytes:
    columns = "".join(
        f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
        for number, width in enumerate(column_widths, 1)
    )
    return (
        f'{_DECLARATION}<worksheet xmlns="{NAMESPACE}"><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        f"</sheetView></sheetViews><cols>{columns}</cols><sheetData>"
    ).encode()


def _render_rows(columns: list[Any], first_row_number: int) -> Iterator[Any]:
    """Yield the bytes of the rows, given the rendered cells of each column."""
    cells = pa.table(columns, names=[""] * len(columns))
    for chunk in cells.to_batches(max(1, _CHUNK_CELLS // len(columns))):
        numbers = pa.array(first_row_number + np.arange(chunk.num_rows)).cast(pa.string())
        first_row_number += chunk.num_rows
        elements = [
            concatenate_strings(f'<c r="{get_column_letter(position)}', numbers, '"', column)
            for position, column in enumerate(chunk.columns, 1)
        ]
        rows = pc.binary_join_element_wise(
            '<row r="', numbers, '">', *elements, "</row>", "", null_handling="replace"
        )
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()


def _render_package_parts(sheet_names: list[str]) -> dict[str, str]:
    """Return the members that list the sheets and the styles."""
    parts = [("worksheet", f"worksheets/sheet{i + 1}.xml") for i in range(len(sheet_names))]
    parts.append(("styles", "styles.xml"))
    overrides = "".join(
        f'<Override PartName="/xl/{target}" ContentType="{_CONTENT_TYPE}.{kind}+xml"/>'
        for kind, target in [("sheet.main", "workbook.xml"), *parts]
    )
    sheets = "".join(
        f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>'
        for number, name in enumerate(sheet_names, 1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE_SCHEMA}/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": _render_relationships([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook xmlns="{NAMESPACE}" xmlns:r="{_RELATIONSHIP_SCHEMA}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _render_relationships(parts),
    }


def _render_relationships(parts: list[tuple[str, str]]) -> str:
    items = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIP_SCHEMA}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(parts, 1)
    )
    return f'<Relationships xmlns="{_PACKAGE_SCHEMA}/relationships">{items}</Relationships>'
