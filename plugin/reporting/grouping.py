"""Grouping of results."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from striate.benchmarks.results import Result


def group_results(results: Iterable[Result], key: Callable[[Result], Hashable]) -> list[list[Result]]:
    """Partition `results` by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return list(groups.values())
