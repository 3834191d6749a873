"""Selection of the single reference that brain-score.org shows for a plugin."""

import re
from collections.abc import Sequence

from striate.benchmarks.presentation.references import get_bibtex
from striate.model_zoo.sources.base import CITATION_NEEDED


def select_site_citation(keys: Sequence[str], user_bibtex: str | None = None) -> str:
    """Return `user_bibtex`, or else the first entry of `keys` with the DOI or URL that the site requires.

    The result is empty if the model's paper is unknown, so that a library's authors are not credited with it.
    """
    if user_bibtex is not None:
        return user_bibtex.strip()
    for key in keys:
        if key == CITATION_NEEDED:
            break
        bibtex = get_bibtex([key])
        if re.search(r"(?m)^\s*(doi|url) =", bibtex):
            return bibtex
    return ""
