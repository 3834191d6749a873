"""Rendering of a `Table` as LaTeX, Markdown or HTML. User-supplied names are always escaped."""

import html
import re
from collections.abc import Sequence

from striate.benchmarks.presentation.tables import Table, escape_markdown, format_cell, format_markdown_table
from striate.model_zoo.utils.errors import StriateError
from striate.reporting.display_names import wrap_label

MAX_LATEX_ROWS = 40  # in one float, which cannot break across pages
MAX_VALUE_COLUMNS = 4  # in one float of a table with key columns
HEADING_WIDTH = 24  # in characters

# pdfLaTeX's default fonts may have no glyph for a character outside this set.
NON_LATEX_CHARACTER = re.compile(r"[^ -~°±²×À-ÏÑ-ÖØ-Ýà-ïñ-öø-ýßα-ω–−]")
NEGATIVE_SIGN = re.compile(r"(?<![^\s\[(])-(?=\d+\.\d)")
LATEX_LABEL = re.compile(r"[A-Za-z0-9:._-]+")
LATEX_PREAMBLE_COMMENT = r"% Needs \usepackage{graphicx,booktabs}."
# Some journals' templates forbid booktabs.
LATEX_RULE_DEFAULTS = "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom"))


def escape_latex(text: str) -> str:
    """Escape `text` for pdfLaTeX. A character that may have no glyph is written as its code point."""
    from pylatexenc.latexencode import unicode_to_latex

    printable_text = NON_LATEX_CHARACTER.sub(lambda match: f"[U+{ord(match[0]):04X}]", text)
    typeset_text = NEGATIVE_SIGN.sub("−", printable_text)
    return str(unicode_to_latex(typeset_text, replacement_latex_protection="braces-all", unknown_char_warning=False))


def render_latex_table(table: Table, label: str, key_column_count: int = 0) -> str:
    """Render `table` as floats of at most `MAX_LATEX_ROWS` rows, scaled down to the line width if necessary.

    Args:
        table: The table.
        label: The LaTeX label of the first float.
        key_column_count: If positive, the other columns are centred and divided among floats, which repeat these.
    """
    if not LATEX_LABEL.fullmatch(label):
        raise StriateError(f"`label` must consist of letters, digits and the characters :._-; got {label!r}.")
    all_columns = list(range(len(table.header)))
    column_groups = [all_columns]
    if key_column_count:
        starts = range(key_column_count, len(all_columns), MAX_VALUE_COLUMNS)
        key_columns = all_columns[:key_column_count]
        column_groups = [key_columns + all_columns[start : start + MAX_VALUE_COLUMNS] for start in starts]

    lines = [LATEX_PREAMBLE_COMMENT]
    caption = rf"\caption{{{escape_latex(_join_caption(table))}}}\label{{{label}}}"
    for columns in column_groups:
        alignment = "l" + ("c" if key_column_count else "l") * (len(columns) - 1)
        for start in range(0, len(table.rows), MAX_LATEX_ROWS):
            lines += [
                r"\begin{table}",
                rf"\centering\small{LATEX_RULE_DEFAULTS}",
                caption,
                r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{alignment}}}",
                *_render_latex_rows(table, range(start, min(start + MAX_LATEX_ROWS, len(table.rows))), columns),
                r"\end{tabular}}",
                r"\end{table}",
            ]
            caption = rf"\caption{{Table~\ref{{{label}}}, continued.}}"
    return "\n".join(lines)


def _render_latex_rows(table: Table, row_indices: range, columns: Sequence[int]) -> list[str]:
    """Return the lines of the header and of the selected cells, with their rules."""
    headings = [_render_latex_heading(table.header[column]) for column in columns]
    lines = [r"\toprule", " & ".join(headings) + r" \\"]
    for row_index in row_indices:
        if row_index == row_indices.start or row_index in table.section_starts:
            lines.append(r"\midrule")
        # The braces keep a leading [ or * from being an argument of the preceding \\.
        cells = [f"{{{escape_latex(format_cell(table.rows[row_index][column]))}}}" for column in columns]
        lines.append(" & ".join(cells) + r" \\")
    return [*lines, r"\bottomrule"]


def _render_latex_heading(heading: str) -> str:
    lines = [f"{{{escape_latex(line)}}}" for line in wrap_label(heading, HEADING_WIDTH)]
    stacked_lines = r"\\".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{stacked_lines}\end{{tabular}}" if len(lines) > 1 else stacked_lines


def render_markdown_table(table: Table) -> str:
    """Render `table` below its caption."""
    header = [escape_markdown(heading) for heading in table.header]
    rows = [[escape_markdown(format_cell(value)) for value in row] for row in table.rows]
    return f"{escape_markdown(_join_caption(table))}\n\n{format_markdown_table(header, rows)}"


def render_html_table(table: Table) -> str:
    """Render `table` for a notebook, without styles."""

    def render_row(row: Sequence[object], tag: str) -> str:
        cells = "".join(f"<{tag}>{html.escape(format_cell(value))}</{tag}>" for value in row)
        return f"<tr>{cells}</tr>"

    caption = f"<caption>{html.escape(_join_caption(table))}</caption>"
    body = "".join(render_row(row, "td") for row in table.rows)
    return f"<table>{caption}<thead>{render_row(table.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _join_caption(table: Table) -> str:
    return " ".join([table.title, *table.notes])
