"""The divisive-normalization paper's robustness test: a t-test over seeds at each corruption and severity."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from striate.benchmarks.measurement import convert_to_json
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.details import RobustnessDetails
from striate.model_zoo.utils.storage import Json


def adjust_holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the Holm–Bonferroni adjusted `p_values`, in the input order."""
    unadjusted = np.asarray(p_values, float)
    order = unadjusted.argsort()
    multipliers = np.arange(len(unadjusted), 0, -1)
    adjusted = np.empty_like(unadjusted)
    adjusted[order] = np.maximum.accumulate(unadjusted[order] * multipliers).clip(max=1)
    return adjusted


def run_corruption_tests(a: Sequence[Result], b: Sequence[Result]) -> list[Json]:
    """Run Student's t-test between the seeds in `a` and `b`, at each corruption and severity.

    The tested measure is the relative drop, or the accuracy if a clean accuracy is missing or zero.

    Returns:
        A record for each test, where `p_holm` is adjusted for all of them. It is empty if a model has only one seed.
    """
    if min(len(a), len(b)) < 2:
        return []
    is_relative = all(result.get_details(RobustnessDetails)["clean_accuracy"] for result in (*a, *b))
    values_a = np.array([_compute_tested_values(result, is_relative) for result in a])
    values_b = np.array([_compute_tested_values(result, is_relative) for result in b])
    means_a = values_a.mean(0)
    means_b = values_b.mean(0)
    t_values, p_values = stats.ttest_ind_from_stats(
        means_a, values_a.std(0, ddof=1), len(a), means_b, values_b.std(0, ddof=1), len(b)
    )
    p_values = np.nan_to_num(p_values, nan=1)  # NaN where every seed of both models gave the same value
    adjusted_p_values = adjust_holm(p_values)
    records = []
    for index, (corruption, severity) in enumerate(_flatten_accuracies(a[0])):
        record = {
            "corruption": corruption,
            "severity": severity,
            "measure": "relative drop" if is_relative else "accuracy",
            "a": means_a[index],
            "b": means_b[index],
            "t": t_values[index],
            "p_value": p_values[index],
            "p_holm": adjusted_p_values[index],
        }
        records.append(convert_to_json(record))
    return records


def _flatten_accuracies(result: Result) -> dict[tuple[str, int], float]:
    """Return the accuracies of `result` by (corruption, severity)."""
    accuracies = {}
    for corruption, accuracy_by_severity in result.get_details(RobustnessDetails)["accuracy"].items():
        for severity, accuracy in accuracy_by_severity.items():
            accuracies[corruption, int(severity)] = accuracy
    return accuracies


def _compute_tested_values(result: Result, is_relative: bool) -> np.ndarray:
    """Return the (variants,) relative drops or accuracies of `result`."""
    accuracies = np.array(list(_flatten_accuracies(result).values()))
    if not is_relative:
        return accuracies
    return 1 - accuracies / np.array(result.get_details(RobustnessDetails)["clean_accuracy"])
