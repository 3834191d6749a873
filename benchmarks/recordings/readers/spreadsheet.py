"""CSV, TSV and xlsx files as tables of text, without their titles, footnotes and empty rows.

A table is a DataFrame of trimmed strings in one block, indexed by line number. It may have 10,000 columns, so the
functions here work on its array, never column by column through pandas.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from striate.benchmarks.recordings.columns import Columns
from striate.benchmarks.recordings.text_cells import SAMPLED_ROW_COUNT, is_number, is_word
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_TABLE_BYTES = 2 << 30
MAX_PADDING_CELLS = 50_000_000  # added to make rows of unequal length rectangular
SAMPLED_LINE_LENGTH = 1000  # to find the separator
FOOTNOTE_PATTERN = re.compile(r" |^\W{2,}$")  # several words, or a rule
SUMMARY_PATTERN = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median|std|sd|sem|overall", re.IGNORECASE)


def read_cells(path: Path, sheet: str | None = None) -> pd.DataFrame:
    """Read the cells of a table. The first row may be a header: see `apply_header`."""
    with wrap_errors(f"Cannot read {path}", "Save it as xlsx, or as CSV in UTF-8."):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise StriateError(f"{path} exceeds the limit of 2 GiB for a table. Save the responses as .npy or NetCDF.")
        if path.suffix.lower() == ".xlsx":
            rows = _read_sheet(path, sheet)
        else:
            rows = _split_text(path.read_text(encoding="utf-8-sig"))
    cells = _build_cells(rows)
    is_filled = cells != ""
    filled_counts = is_filled.sum(1)
    if not filled_counts.any():
        raise StriateError(f"{path} is empty.")
    # A title or a footnote fills far fewer cells than a row of the table.
    min_count = min(np.median(filled_counts[filled_counts > 0]), max(2, filled_counts.max() / 2))
    first_row, last_row = np.flatnonzero(filled_counts >= min_count)[[0, -1]]
    if first_row and not is_filled[first_row - 1, 0] and is_filled[first_row - 1, 1:].all():
        first_row -= 1  # a header with one title beside an untitled index
    is_kept = filled_counts > 0
    is_kept[:first_row] = False
    for row in range(last_row + 1, len(cells)):
        is_kept[row] &= not (filled_counts[row] == 1 and FOOTNOTE_PATTERN.search(cells[row, 0]))
    line_numbers = np.flatnonzero(is_kept) + 1
    return pd.DataFrame(cells[is_kept][:, is_filled[is_kept].any(0)], index=line_numbers, dtype=object)


def list_sheets(path: Path) -> list[str]:
    """Return the sheet names of an .xlsx file, or an empty list for any other format."""
    if path.suffix.lower() != ".xlsx":
        return []
    with pd.ExcelFile(path) as workbook:
        return [str(name) for name in workbook.sheet_names]


def _read_sheet(path: Path, sheet: str | None) -> list[list[str]]:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    sheets = {name: cells for name, cells in sheets.items() if cells.size} or sheets
    if len(sheets) == 1:
        (sheet,) = sheets
    elif sheet is None:
        raise StriateError(f"{path} has the sheets {', '.join(sheets)}. Select one with `variable`, or save it alone.")
    elif sheet not in sheets:
        raise make_unknown_name_error("sheet", sheet, sheets)
    return sheets[sheet].fillna("").to_numpy().tolist()


def _split_text(text: str) -> list[list[str]]:
    lines = text.split("\n", SAMPLED_ROW_COUNT)[:SAMPLED_ROW_COUNT]
    sample = [line[:SAMPLED_LINE_LENGTH] for line in lines if line.strip()] or [""]
    for separator in "\t;|,":  # the comma is last, because it may also be the decimal mark
        split_count = sum(len(next(csv.reader([line], delimiter=separator), [])) > 1 for line in sample)
        if split_count > len(sample) / 2:
            return list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    words = sample[-1].split()[:10]
    if len(words) > 2 and all(map(is_number, words[1:])):  # as `numpy.savetxt` writes
        return [line.split() for line in text.split("\n")]
    return list(csv.reader(io.StringIO(text), skipinitialspace=True))


def _build_cells(rows: list[list[str]]) -> np.ndarray:
    """Return the trimmed cells as a rectangular array of objects."""
    width = max(map(len, rows), default=0)
    if width * len(rows) - sum(map(len, rows)) > MAX_PADDING_CELLS:
        raise StriateError(f"The table's rows must have similar lengths; the longest of {len(rows)} has {width} cells.")
    cells = np.full((len(rows), width), "", dtype=object)
    for cell_row, row in zip(cells, rows, strict=True):
        cell_row[: len(row)] = list(map(str.strip, row))
    return cells


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert a table in memory to text, as `apply_header` would return it from its CSV file."""
    if isinstance(table.columns, pd.MultiIndex):
        table = table.set_axis(["_".join(map(str, levels)).strip("_") for levels in table.columns], axis=1)
    has_index = any(table.index.names) or not table.index.equals(pd.RangeIndex(len(table)))
    text = table.to_csv(sep="\t", index=has_index)
    cells = _build_cells(list(csv.reader(io.StringIO(text), delimiter="\t")))
    if not cells.size:
        raise StriateError("The table has no columns.")
    return apply_header(pd.DataFrame(cells, index=range(1, len(cells) + 1), dtype=object))


def apply_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Use the first row as the column names. Its copies, which concatenated exports contain, are dropped."""
    values = cells.to_numpy()
    names = [name or f"column {number}" for number, name in enumerate(values[0], start=1)]
    for name, occurrence_count in Counter(names).items():
        if occurrence_count > 1:
            raise StriateError(f"Line {cells.index[0]} has the column '{name}' more than once. Rename one of them.")
    is_data = (values != values[0]).any(1)
    return pd.DataFrame(
        values[is_data], index=cells.index[is_data], columns=pd.Index(names, dtype=object), dtype=object
    )


def apply_default_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a table without a header `column 1`, `column 2` and so on."""
    return cells.set_axis([f"column {number}" for number in range(1, cells.shape[1] + 1)], axis=1)


def get_columns(table: pd.DataFrame) -> Columns:
    """Return the columns of `table` as arrays, by title."""
    return dict(zip(table.columns, table.to_numpy().T, strict=True))


def drop_summary_rows(table: pd.DataFrame, is_key: Callable[[str], bool] | None = None) -> pd.DataFrame:
    """Drop each row that is labelled "Total", "Mean" or the like, and has no other text.

    Args:
        table: A table of text.
        is_key: Returns whether such a label names something real, such as an image `mean.png`.
    """
    cells = table.to_numpy()
    is_summary = np.zeros(len(table), dtype=bool)
    for column in cells.T:
        if len(column) > 1 and is_number(column[-1]) and is_number(column[0]) and is_number(column[len(column) // 2]):
            continue
        for label, occurrence_count in Counter(column).items():
            is_summary_label = occurrence_count == 1 and SUMMARY_PATTERN.fullmatch(label.rstrip(":."))
            if is_summary_label and not (is_key and is_key(label)):
                row = int((column == label).argmax())
                is_summary[row] = not any(is_word(cell) and cell != label for cell in cells[row])
    return table[~is_summary] if is_summary.any() else table
