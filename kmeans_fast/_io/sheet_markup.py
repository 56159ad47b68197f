"""Read from a sheet's XML what calamine omits: number formats, formulas and long integers.

Cells are addressed by (row, column), from 0. A binary workbook has no XML, and so no markup.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

type CellIndex = tuple[int, int]
type CellIndices = tuple[np.ndarray, np.ndarray]

_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# An XML parser with a Python callback per element takes longer than calamine's whole read.
_REFERENCE = rb"(?=[^>]*?\br=.([A-Z]+)([0-9]+))"
_FORMULA_CELL = re.compile(
    rb"<c\b" + _REFERENCE + rb"([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*))?"
)
_LONG_INTEGER = rb"<v>(-?[0-9]{16,})</v>"


@dataclass
class SheetMarkup:
    """The cells with each number format, and the other facts that the values do not show."""

    number_formats: list[tuple[str, CellIndices]] = field(default_factory=list)
    uncalculated_formulas: list[CellIndex] = field(default_factory=list)
    long_integers: dict[CellIndex, int] = field(default_factory=dict)
    merged_ranges: list[tuple[CellIndex, CellIndex]] = field(default_factory=list)  # ODS only


def list_members(content: bytes) -> list[str]:
    """Return the files in a zipped workbook. They show its format, which the suffix may not."""
    if not content.startswith(b"PK"):
        return []
    return zipfile.ZipFile(io.BytesIO(content)).namelist()


def read_markup(content: bytes, sheet_name: str) -> SheetMarkup:
    """Read the markup of one sheet of the workbook file `content`."""
    members = list_members(content)
    if "content.xml" in members:
        return _read_ods_markup(zipfile.ZipFile(io.BytesIO(content)), sheet_name)
    if "xl/workbook.xml" in members:
        return _read_xlsx_markup(zipfile.ZipFile(io.BytesIO(content)), sheet_name)
    return SheetMarkup()


def _read_xlsx_markup(archive: zipfile.ZipFile, sheet_name: str) -> SheetMarkup:
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    xml = _normalize_xml(archive.read(_find_sheet_member(archive, workbook, sheet_name)))
    markup = SheetMarkup()
    if formats := _read_style_formats(archive):
        styles = b"|".join(b"%d" % style for style in formats)
        cells = re.findall(rb"<c\b(?=[^>]*?\bs=.(%b)['\"])%b" % (styles, _REFERENCE), xml)
        if cells:
            cell_styles, letters, numbers = zip(*cells, strict=True)
            rows, columns = _parse_references(letters, numbers)
            style_indices = np.fromiter(map(int, cell_styles), np.intp)
            for code in set(formats.values()):
                is_match = np.isin(style_indices, [s for s in formats if formats[s] == code])
                markup.number_formats.append((code, (rows[is_match], columns[is_match])))
    if re.search(_LONG_INTEGER, xml):
        for *reference, digits in re.findall(
            rb"<c\b%b[^>]*>\s*%b" % (_REFERENCE, _LONG_INTEGER), xml
        ):
            markup.long_integers[_parse_reference(*reference)] = int(digits)
    if re.search(rb"<f[\s>/]", xml):
        settings = workbook.find("{*}calcPr")
        is_stale = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
        markup.uncalculated_formulas = _find_uncalculated_formulas(xml, is_stale)
    return markup


def _find_sheet_member(archive: zipfile.ZipFile, workbook: Any, sheet_name: str) -> str:
    sheet = next(s for s in workbook.iterfind("{*}sheets/*") if s.get("name") == sheet_name)
    identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in relationships if each.get("Id") == identifier)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _read_style_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    """Return the number format of each cell style that has one."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = BUILTIN_FORMATS | {
        int(each.attrib["numFmtId"]): each.attrib["formatCode"]
        for each in styles.iterfind("{*}numFmts/*")
    }
    identifiers = (int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/*"))
    formats = (codes.get(identifier, "General") for identifier in identifiers)
    return {style: code for style, code in enumerate(formats) if code != "General"}


def _normalize_xml(xml: bytes) -> bytes:
    """Remove the namespace prefix, and give each cell its optional reference attribute."""
    from openpyxl.utils import get_column_letter

    if prefix := re.search(rb"<(\w+:)worksheet\b", xml[:1000]):
        xml = xml.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
    if not re.search(rb'<c(?! r=")\b', xml):
        return xml
    row = column = -1

    def add_reference(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        reference = re.search(rb"\br=.([A-Z]*)([0-9]+)", tag[0])
        if tag[1] == b"row":
            row, column = int(reference[2]) - 1 if reference else row + 1, -1
        elif reference:
            row, column = _parse_reference(reference[1], reference[2])
        else:
            column += 1
            return b'<c r="%b%d"%b' % (get_column_letter(column + 1).encode(), row + 1, tag[2])
        return tag[0]

    return re.sub(rb"<(row|c)\b([^>]*>)", add_reference, xml)


def _parse_reference(letters: bytes, number: bytes) -> CellIndex:
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + letter - ord("A") + 1
    return int(number) - 1, column_number - 1


def _parse_references(letters: Sequence[bytes], numbers: Sequence[bytes]) -> CellIndices:
    columns = {each: _parse_reference(each, b"1")[1] for each in set(letters)}
    rows = np.fromiter(map(int, numbers), np.intp) - 1
    return rows, np.fromiter(map(columns.__getitem__, letters), np.intp)


def _find_uncalculated_formulas(xml: bytes, is_stale: bool) -> list[CellIndex]:
    """Libraries store no result, or 0 for every formula with a request to recalculate on load."""
    formulas = _FORMULA_CELL.findall(xml)
    calculated_columns = {letters for letters, _, _, value in formulas if value not in (b"", b"0")}
    return [
        _parse_reference(letters, number)
        for letters, number, attributes, value in formulas
        if (not value and not re.search(rb"\bt=.(str|inlineStr)", attributes))
        or (value == b"0" and is_stale and letters not in calculated_columns)
    ]


def _read_ods_markup(archive: zipfile.ZipFile, sheet_name: str) -> SheetMarkup:
    markup, percentages = SheetMarkup(), []
    row, is_selected = 0, False
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == f"{_ODS_TABLE}table":
            is_selected = element.get(f"{_ODS_TABLE}name") == sheet_name
        elif event == "end" and element.tag == f"{_ODS_TABLE}table-row":
            if is_selected:
                rows = range(row, row + _get_count(element, "rows-repeated"))
                percentages += _read_ods_row(element, rows, markup)
                row = rows.stop
            element.clear()
    if percentages:
        row_indices, column_indices = np.transpose(percentages)
        markup.number_formats.append(("0.00%", (row_indices, column_indices)))
    return markup


def _read_ods_row(element: Any, rows: range, markup: SheetMarkup) -> list[CellIndex]:
    """Add a row's formulas and merged ranges to `markup`, and return its percentage cells."""
    column, percentages = 0, []
    for cell in element:
        columns = range(column, column + _get_count(cell, "columns-repeated"))
        value_type = cell.get(f"{_ODS_OFFICE}value-type")
        if value_type == "percentage":
            percentages += [(i, j) for i in rows for j in columns]
        elif value_type is None and cell.get(f"{_ODS_TABLE}formula") and not len(cell):
            markup.uncalculated_formulas += [(i, j) for i in rows for j in columns]
        height, width = _get_count(cell, "rows-spanned"), _get_count(cell, "columns-spanned")
        if height * width > 1:
            markup.merged_ranges += [
                ((i, column), (i + height - 1, column + width - 1)) for i in rows
            ]
        column = columns.stop
    return percentages


def _get_count(element: Any, attribute: str) -> int:
    return max(1, int(element.get(f"{_ODS_TABLE}number-{attribute}", 1)))  # pandas writes 0
