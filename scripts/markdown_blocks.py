"""The generated blocks of the manual, each between `<!-- NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable
from pathlib import Path

from striate.benchmarks.presentation.tables import Table, format_cell, format_markdown_table
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import write_bytes

Blocks = dict[tuple[Path, str], str]  # the text of each block, by its page and name


def format_tables(tables: Iterable[Table]) -> str:
    """Return `tables` as Markdown. The text is not escaped, so it must not come from a user."""
    paragraphs: list[str] = []
    for table in tables:
        rows = [[format_cell(value) for value in row] for row in table.rows]
        paragraphs += [table.title, format_markdown_table(table.header, rows), *table.notes]
    return "\n\n".join(filter(None, paragraphs))


def replace_block(page: Path, name: str, content: str) -> None:
    """Replace the text of the block `name` in the file `page` with `content`."""
    pattern = re.compile(rf"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    old_text = page.read_text(encoding="utf-8")
    new_text, match_count = pattern.subn(lambda match: f"{match[1]}{content}\n{match[2]}", old_text)
    if not match_count:
        raise StriateError(f"{page} has no block '<!-- {name} -->'. Add one, closed by '<!-- end -->'.")
    write_bytes(page, new_text.encode())


def replace_blocks(blocks: Blocks) -> None:
    """Write each of `blocks` into its page."""
    for (page, name), content in blocks.items():
        replace_block(page, name, content)
