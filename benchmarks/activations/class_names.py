"""Parsing of the user's list of a model's classes. This module does not load torch."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from striate.model_zoo.datasets.classes import SYNSET_PATTERN
from striate.model_zoo.utils.errors import StriateError, wrap_errors

BACKGROUND_PATTERN = re.compile(r"background|dummy|unused|unknown|other")
HEADER_PATTERN = re.compile(
    r"(?<![a-z])(synsets?|wnids?|class(es)?|labels?|names?|ids?|index|imagenet|ilsvrc)(?![a-z])"
)


def read_class_names(source: str | Path | Sequence[str] | None) -> list[str] | None:
    """Return the lower-case class of each output, from a list or from a text file with a line for each.

    A line with a synset is reduced to that synset.
    """
    if source is None:
        return None
    if isinstance(source, str | Path):
        with wrap_errors(f"Cannot read the classes in {source}", "Save them as UTF-8 text, one to a line."):
            source = Path(source).expanduser().read_text(encoding="utf-8-sig").splitlines()
    lines = [str(line).strip(" \t,;\"'").lower() for line in source]
    names = [line for line in lines if line]
    unique_names = names
    if any(map(SYNSET_PATTERN.search, names)):
        names = _parse_synset_lines(names)
        unique_names = list(filter(SYNSET_PATTERN.fullmatch, names))  # several outputs may be "unused"
    if not names:
        raise StriateError("`classes` must name each of the model's outputs once, one to a line; it is empty.")
    name, repeat_count = Counter(unique_names).most_common(1)[0]
    if repeat_count > 1:
        raise StriateError(
            f"`classes` must name each of the model's outputs once; it has '{name}' {repeat_count} times."
        )
    return names


def _parse_synset_lines(lines: Sequence[str]) -> list[str]:
    """Return each line's synset. A line with none, such as "background", is an output too, unless it is a header."""
    names: list[str] = []
    for line in lines:
        if synset := SYNSET_PATTERN.search(line):
            names.append(synset[0])
            continue
        is_comment = line.startswith("#") or not re.search(r"\w", line)
        is_header = not names and HEADER_PATTERN.search(line) and not BACKGROUND_PATTERN.search(line)
        if not (is_comment or is_header):
            names.append(line)
    return names
