"""The types of `Result.details` for the filter benchmarks."""

from typing import TypedDict


class ContrastSummary(TypedDict):
    """The fields of a `GroupContrast` that a result stores."""

    within: float
    between: float
    difference: float
    effect_size: float
    p_value: float


class GroupSummary(TypedDict):
    """The composition of one group of filters.

    Attributes:
        cell_type: The most common cell type.
        purity: The fraction of the filters that have that type.
        coverage: The fraction of four 45° bins that contain an oriented filter, or None if the filters are too small.
    """

    cell_type: str
    purity: float
    coverage: float | None


class NullHistogram(TypedDict):
    """The histogram of the within − between difference over permutations of the filters."""

    counts: list[int]
    edges: list[float]


# What the filters were measured from: "weights" or "responses". The key is a reserved word.
_FilterOrigin = TypedDict("_FilterOrigin", {"from": str})


class FilterDetails(ContrastSummary, _FilterOrigin):
    """The details of a filter benchmark. The inherited contrast is that of `measure`.

    Attributes:
        measure: The name of the scored similarity measure.
        measures: The contrast of that measure and of those reported with it, by name.
        at_initialization: The same for the model's initial weights, or None if those are unknown.
        filters: The number of filters.
        group_size: The number of consecutive filters in a group.
        groups: The summary of each group.
        cell_types: The number of filters of each type.
        shuffles: The number of permutations in the test.
        null: The null distribution.
    """

    measure: str
    measures: dict[str, ContrastSummary]
    at_initialization: dict[str, ContrastSummary] | None
    filters: int
    group_size: int
    groups: list[GroupSummary]
    cell_types: dict[str, int]
    shuffles: int
    null: NullHistogram
