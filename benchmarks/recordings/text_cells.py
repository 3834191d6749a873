"""Classification of the cells of a table of text, and the parsing of its numbers."""

import re

import numpy as np
import pandas as pd

from striate.model_zoo.utils.errors import StriateError

SAMPLED_ROW_COUNT = 200
MISSING_CELLS = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "–", "—"))
NUMBER_PATTERN = re.compile(r"[-+−]?(?:\d[\d.,'\s]*|[.,]\d+)(?:[eE][-+]?\d+)?")
THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


def is_number(cell: str) -> bool:
    """Return whether all of `cell` is a numeric literal."""
    return NUMBER_PATTERN.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is one of `MISSING_CELLS`, ignoring case."""
    return cell.lower() in MISSING_CELLS


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value."""
    return not is_number(cell) and not is_missing(cell)


def is_numeric(column: np.ndarray) -> bool:
    """Return whether a column is mostly numbers. A stray word in it is then an error, not a reason to drop it."""
    if all(map(is_number, column[:: len(column) // 8 + 1])):
        return True
    known = [cell for cell in column[:: len(column) // SAMPLED_ROW_COUNT + 1] if not is_missing(cell)]
    return not known or sum(map(is_number, known)) > len(known) / 2


def parse_floats(cells: pd.DataFrame) -> np.ndarray:
    """Parse every cell, with NaN for a missing one. A comma is a decimal mark, unless it could separate thousands."""
    codes, texts = pd.factorize(cells.to_numpy(dtype=object).ravel())

    def make_cell_error(text_index: int, problem: str) -> StriateError:
        row, column = divmod(int(np.argmax(codes == text_index)), cells.shape[1])
        return StriateError(
            f"Line {cells.index[row]}, column '{cells.columns[column]}': '{texts[text_index]}' {problem}"
        )

    all_text = "\n".join(texts)
    normalized = texts
    if "," in all_text:
        with_comma = [index for index, text in enumerate(texts) if "," in text]
        if re.search(r"\d\.\d", all_text) or all(THOUSANDS_PATTERN.fullmatch(texts[index]) for index in with_comma):
            problem = "may have a thousands separator or a decimal comma. Save plain numbers, such as 1234.5."
            raise make_cell_error(with_comma[0], problem)
    if "," in all_text or "−" in all_text:
        normalized = np.array([text.replace(",", ".").replace("−", "-") for text in texts], dtype=object)
    values = pd.to_numeric(normalized, errors="coerce").astype(float)
    for index in np.flatnonzero(np.isnan(values)):
        if not is_missing(texts[index]):
            raise make_cell_error(int(index), "is not a number. Correct it, or leave the cell empty.")
    return values[codes].reshape(cells.shape)
