"""BibTeX entries for data sets, metrics and models, by citation key."""

import re
from collections.abc import Iterable
from pathlib import Path

BIBLIOGRAPHY_FILE = Path(__file__).with_suffix(".bib")


def get_bibtex(keys: Iterable[str], extra_bibtex: Iterable[str] = ()) -> str:
    """Return the entry of each distinct key in `keys`, in order. Unknown keys are omitted.

    Args:
        keys: Citation keys.
        extra_bibtex: BibTeX from plugin packages, which is searched in addition to the built-in bibliography.
    """
    bibliography = "\n".join([BIBLIOGRAPHY_FILE.read_text(encoding="utf-8"), *extra_bibtex])
    entries_by_key = {}
    for entry in re.split(r"(?m)^(?=@)", bibliography):
        if entry.startswith("@"):
            key = entry[entry.index("{") + 1 : entry.index(",")]
            entries_by_key[key] = entry.strip()
    return "\n\n".join(entries_by_key[key] for key in dict.fromkeys(keys) if key in entries_by_key)
