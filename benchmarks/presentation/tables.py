"""Tables that are independent of the output format, and the formatting of their cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MISSING_CELL = "–"
MIN_STATED_P_VALUE = 0.001
FORMULA_PREFIXES = tuple("=+-@\t\r")  # a spreadsheet evaluates text that starts with one of these
MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]<>|&$@~#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


@dataclass(frozen=True)
class Table:
    """A table of unformatted values, with notes to show below it. A rule precedes each row in `section_starts`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()
    section_starts: Sequence[int] = ()


def format_cell(value: object, digits: int = 3) -> str:
    """Format a value as text: a float with `digits` decimals, a sequence in brackets, and None as a dash."""
    if value is None:
        return MISSING_CELL
    if isinstance(value, list | tuple):
        return f"[{', '.join(format_cell(element, digits) for element in value)}]"
    if isinstance(value, float):
        return f"{value:.{digits}f}"
    return str(value)


def format_with_interval(value: float, bounds: Sequence[float], digits: int = 3) -> str:
    """Format an estimate and its confidence interval, as in "0.500 [0.400, 0.600]"."""
    return f"{format_cell(value, digits)} {format_cell(bounds, digits)}"


def format_p_value(p_value: float) -> str:
    """Format a p-value with two significant digits."""
    return f"{p_value:.2g}"


def format_p_statement(p_value: float) -> str:
    """Format a p-value as a paper states it: "p = 0.031" or "p < 0.001"."""
    return f"p < {MIN_STATED_P_VALUE}" if p_value < MIN_STATED_P_VALUE else f"p = {format_p_value(p_value)}"


def escape_markdown(text: str) -> str:
    """Escape `text` for Markdown, as a single line. An underscore within a word is not markup."""
    single_line = " ".join(text.splitlines())
    return MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", single_line)


def escape_spreadsheet_text(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return value


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Join cells, which must be escaped already, into a Markdown table."""
    separator = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, separator, *rows))
