"""The Markdown that both reference pages use."""

import re

CODE_SPAN_PATTERN = re.compile(r"(`[^`]*`)")
MARKUP_ESCAPES = str.maketrans({"*": r"\*", "<": "&lt;"})


def escape_prose(text: str) -> str:
    """Escape the characters of `text` that would start emphasis or an HTML tag, except in code spans."""
    parts = CODE_SPAN_PATTERN.split(text)
    parts[::2] = [prose.translate(MARKUP_ESCAPES) for prose in parts[::2]]
    return "".join(parts)


def format_list_item(term: str, description: str) -> str:
    """Return a list item with `term` as code, followed by `description` on the same line."""
    return f"- `{term}`: {escape_prose(' '.join(description.split()))}"


def format_link(label: str, heading: str) -> str:
    """Return a link to `heading` on the same page."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{label}](#{anchor})"
