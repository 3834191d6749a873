"""Helpers for generated sentences."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Paragraph: TypeAlias = list[str | tuple[str, ...]]  # text fragments, and tuples of citation keys


def format_list(items: Iterable[object]) -> str:
    """Join the distinct `items`, as in "a, b and c"."""
    *leading, last = map(str, dict.fromkeys(items))
    return f"{', '.join(leading)} and {last}" if leading else last


def format_count(item_count: int, noun: str) -> str:
    """Format a count with a regular noun, as in "1 image" or "1,000 images"."""
    return f"1 {noun}" if item_count == 1 else f"{item_count:,} {noun}s"


def label_seeds(condition: str, seed_count: int) -> list[str]:
    """Return a label for each seed of `condition`, as in "DN #1". A single model has the condition's name."""
    return [f"{condition} #{index + 1}" for index in range(seed_count)] if seed_count > 1 else [condition]


def format_seed_names(names: Sequence[str]) -> str:
    """Return one label for a group of seeds: "DN (3 seeds)" for those of `label_seeds`, or else "a and 2 more"."""
    if len(names) == 1:
        return names[0]
    condition = names[0].removesuffix(" #1")
    if list(names) == label_seeds(condition, len(names)):
        return f"{condition} ({len(names)} seeds)"
    return f"{names[0]} and {len(names) - 1} more"
