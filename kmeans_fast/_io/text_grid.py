"""Lay out a grid of strings for a terminal or a notebook."""

from html import escape

from kmeans_fast._io.names import get_display_width

_LINE_WIDTH = 100
_MIN_COLUMNS_PER_BLOCK = 4
_COLUMN_SEPARATOR = "  "

type Grid = list[list[str]]


def render_html_table(rows: Grid) -> str:
    """Return a table whose first row is the header. Every cell is escaped."""

    def render_row(row: list[str], tag: str) -> str:
        # A notebook would typeset the text between two dollar signs as TeX.
        texts = (escape(cell).replace("$", "<span>$</span>") for cell in row)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "".join(render_row(row, "td") for row in rows[1:])
    return f"<table><thead>{render_row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def wrap_text(text: str, width: int) -> list[str]:
    """Wrap to `width` terminal cells, preferably before a parenthesis or after a word."""
    lines = []
    while get_display_width(text) > width:
        end = next(i for i in range(len(text)) if get_display_width(text[: i + 1]) > width)
        parenthesis = max(text.rfind(character, 3, end + 1) for character in "(（")
        delimiter = max(text.rfind(character, 5, end + 1) for character in " _/=")
        end = parenthesis if parenthesis > 0 else delimiter + 1 or end
        lines.append(text[:end].strip())
        text = text[end:].strip()
    return [*lines, text] if text else lines or [""]


def _get_column_widths(rows: Grid) -> list[int]:
    return [max(map(get_display_width, column)) for column in zip(*rows, strict=True)]


def align_columns(rows: Grid, n_left_aligned: int) -> list[str]:
    widths = _get_column_widths(rows)

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - get_display_width(cell))
        return cell + padding if index < n_left_aligned else padding + cell

    return [
        _COLUMN_SEPARATOR.join(pad_cell(i, cell) for i, cell in enumerate(row)).rstrip()
        for row in rows
    ]


def split_columns(rows: Grid) -> list[Grid]:
    """Split a wide table into several that each repeat the first column."""
    first_width, *widths = _get_column_widths(rows)
    n_fitting = (_LINE_WIDTH - first_width) // (max(widths) + len(_COLUMN_SEPARATOR))
    starts = range(1, max(len(widths), 2), max(_MIN_COLUMNS_PER_BLOCK, n_fitting))
    stops = [*starts[1:], None]  # the last column, the overall mean, is never alone in a block
    return [
        [[row[0], *row[start:stop]] for row in rows]
        for start, stop in zip(starts, stops, strict=True)
    ]
