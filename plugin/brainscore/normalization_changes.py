"""The dates on which brain-score.org changed how a column is normalized, from its `benchmark_changes.yaml`."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from striate.benchmarks.presentation.text import format_list


class NormalizationChange(NamedTuple):
    """From `date` on, the columns that match `pattern` use `new_formula`."""

    pattern: str
    date: str
    old_formula: str = "(r / ceiling)²"
    new_formula: str = "r² / ceiling"


CHANGES = (
    NormalizationChange("FreemanZiemba2013.*-pls", "2026-01-15"),
    NormalizationChange("MajajHong2015.*-pls", "2026-01-15"),
    NormalizationChange("Sanghavi*2020.*-pls", "2026-01-15"),
    NormalizationChange("Gifford2022.*-ridgecv", "2026-02-23"),
    NormalizationChange("Hebart2023_fmri.*-ridgecv", "2026-02-24"),
    NormalizationChange("Papale2025.*-ridgecv", "2026-03-02"),
    NormalizationChange("Zerbe2026_fmri*-ridgecv", "2026-12-19", "r² / sqrt(ceiling)", "r² / ceiling"),
    NormalizationChange("Maniquet2024-confusion_similarity", "2026-12-19", "r / reliability", "r / sqrt(reliability)"),
)


def describe_normalization(dates: Mapping[str, str | None]) -> str:
    """Return a sentence that gives the formula of each column whose normalization changed in 2026.

    Args:
        dates: The export date of each column, as YYYY-MM-DD, or None if it is unknown.
    """
    data_sets_by_formula = defaultdict(list)
    for column, date in dates.items():
        change = next((change for change in CHANGES if fnmatchcase(column, change.pattern)), None)
        if change is None:
            continue
        if date is None:
            formula = f"either {change.old_formula} or {change.new_formula}"
        elif date < change.date:
            formula = change.old_formula
        else:
            formula = change.new_formula
        data_sets_by_formula[formula].append(column.partition(".")[0])

    sentence = "From January 2026 on, the site changed the normalization of some columns, and so the means over them"
    clauses = [f"those of {format_list(names)} use {formula}" for formula, names in data_sets_by_formula.items()]
    return f"{sentence}; by their date, {'; '.join(clauses)}." if clauses else f"{sentence}."
