"""Column widths that fit a table into a terminal without breaking a number or an identifier."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

COLUMN_GAP = 2
MAX_UNWRAPPED_WIDTH = 24  # a longer cell can wrap at its spaces


class ColumnSize(NamedTuple):
    """A column's width with all possible wrapping, and without any."""

    minimum: int
    preferred: int


def measure_column(heading: str, cells: Sequence[str]) -> ColumnSize:
    """Return the range of widths at which a column is readable."""
    minimum = max(map(cell_len, heading.split()), default=1)
    for cell in cells:
        longest_word = max(map(cell_len, cell.split()), default=0)
        minimum = max(minimum, longest_word, min(cell_len(cell), MAX_UNWRAPPED_WIDTH))
    return ColumnSize(minimum, max(minimum, *map(cell_len, [heading, *cells])))


def split_columns(sizes: Sequence[ColumnSize], line_width: int) -> list[dict[int, int]]:
    """Split a table into blocks of columns that each fit in `line_width`. Every block repeats the first column.

    Returns:
        For each block, the width of each of its columns by column index.
    """
    # A word is folded only if it would leave too little width for the other columns, as a long path does.
    first_width = sizes[0].minimum
    if first_width > line_width * 2 // 3:
        first_width = max(1, line_width // 3)
    remaining_width = max(1, line_width - first_width - COLUMN_GAP)
    minimums = [first_width, *(min(size.minimum, remaining_width) for size in sizes[1:])]
    blocks = [{0: minimums[0]}]
    for index in range(1, len(sizes)):
        if _get_block_width(blocks[-1]) + COLUMN_GAP + minimums[index] > line_width:
            blocks.append({0: minimums[0]})
        blocks[-1][index] = minimums[index]
    for block in blocks:
        # The columns that need the least extra width to avoid wrapping get it first.
        for index in sorted(block, key=lambda index: sizes[index].preferred - minimums[index]):
            spare_width = max(0, line_width - _get_block_width(block))
            block[index] = min(sizes[index].preferred, block[index] + spare_width)
    return blocks


def _get_block_width(block: dict[int, int]) -> int:
    return sum(block.values()) + COLUMN_GAP * (len(block) - 1)
