"""The paired differences that `report` and `cite` show."""

from collections.abc import Sequence
from dataclasses import replace

from striate.benchmarks.results import Result
from striate.scoring.comparison import Difference, compute_differences_from_first


def compute_labelled_differences(results: Sequence[Result]) -> list[Difference]:
    """Compare the first model with each other one, and label each difference like its row in the score table.

    The protocol alone is ambiguous where the models were compared at several layers of one benchmark.
    """
    variants = {(result.id, result.model, result.protocol): result.variant for result in results}
    return [
        replace(difference, benchmark=variants[difference.ids[0], difference.a[0], difference.benchmark])
        for difference in compute_differences_from_first(results)
    ]


def adjust_p_values(differences: Sequence[Difference]) -> list[float]:
    """Return the p-value of each of `differences`, adjusted by Holm's method for all of them."""
    if not differences:
        return []  # avoids SciPy's import time
    from striate.benchmarks.robustness.significance import adjust_holm

    return adjust_holm([difference.p_value for difference in differences]).tolist()
