"""The cell styles of an xlsx workbook."""

from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from openpyxl.styles.numbers import BUILTIN_FORMATS_MAX_SIZE, BUILTIN_FORMATS_REVERSE

NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_N_RESERVED_FILLS = 2


class Style(NamedTuple):
    number_format: str | None = None
    is_bold: bool = False
    fill: str | None = None  # RRGGBB
    is_wrapped: bool = False
    alignment: str = "general"


HEADER_STYLE = Style(is_bold=True, fill="E5E8EE", is_wrapped=True)


class StyleTable:
    """Assigns an index to each distinct style."""

    def __init__(self) -> None:
        self._indices = {Style(): 0}

    def format_attribute(self, style: Style) -> str:
        """Return the attribute that gives a cell `style`."""
        index = self._indices.setdefault(style, len(self._indices))
        return f' s="{index}"' if index else ""

    def render_xml(self) -> str:
        formats: dict[str, int] = {}
        fills: dict[str, int] = {}
        records = []
        for code, is_bold, fill, is_wrapped, alignment in self._indices:
            code = code or "General"
            format_id = BUILTIN_FORMATS_REVERSE.get(code)
            if format_id is None:
                format_id = formats.setdefault(code, BUILTIN_FORMATS_MAX_SIZE + len(formats))
            fill_id = fills.setdefault(fill, _N_RESERVED_FILLS + len(fills)) if fill else 0
            records.append(
                f'<xf numFmtId="{format_id}" fontId="{is_bold:d}" fillId="{fill_id}" borderId="0" '
                'xfId="0" applyNumberFormat="1" applyFont="1" applyFill="1" applyAlignment="1">'
                f'<alignment horizontal="{alignment}" vertical="top" wrapText="{is_wrapped:d}"/>'
                "</xf>"
            )
        patterns = ['patternType="none">', 'patternType="gray125">']
        patterns += [f'patternType="solid"><fgColor rgb="FF{color}"/>' for color in fills]
        sections = {
            "numFmts": [
                f'<numFmt numFmtId="{identifier}" formatCode={quoteattr(code)}/>'
                for code, identifier in formats.items()
            ],
            "fonts": [
                f'<font>{weight}<sz val="11"/><name val="Calibri"/></font>'
                for weight in ("", "<b/>")
            ],
            "fills": [f"<fill><patternFill {each}</patternFill></fill>" for each in patterns],
            "borders": ["<border><left/><right/><top/><bottom/><diagonal/></border>"],
            "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
            "cellXfs": records,
            "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
        }
        body = "".join(
            f'<{tag} count="{len(items)}">{"".join(items)}</{tag}>'
            for tag, items in sections.items()
            if items
        )
        return f'<styleSheet xmlns="{NAMESPACE}">{body}</styleSheet>'
