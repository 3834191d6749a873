"""The noise ceiling of a regression on one recording."""

from dataclasses import dataclass

import numpy as np

from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics.ceilings import (
    MIN_CEILING_Z_SCORE,
    describe_unreliable_ceiling,
    estimate_split_half_null_std,
    estimate_variance_null_std,
)
from striate.benchmarks.metrics.correlation import aggregate_correlations, nan_mean
from striate.benchmarks.metrics.reliability import MIN_REPEATED_STIMULI, UnitReliability

MAX_UNREPEATED_FRACTION = 0.1  # of the units; above it, the repeated units do not represent the median unit


@dataclass(frozen=True, eq=False)
class NoiseCeiling:
    """The median reliability of the units that each split scores.

    Attributes:
        reliability: That of the responses to the test stimuli, which have at least 2 repeats.
        is_scored: Whether each split scores each unit, (splits, units).
    """

    reliability: UnitReliability
    is_scored: np.ndarray

    def compute_ceiling(self, is_selected: np.ndarray | bool = True) -> float | None:
        """Return the ceiling of the selected units, or None if it is unknown or not clearly above zero."""
        unit_indices = np.flatnonzero((self.is_scored & is_selected).any(0))
        if self._count_unrepeated_units(unit_indices) > MAX_UNREPEATED_FRACTION * len(unit_indices):
            return None
        has_incomplete_units = self.reliability.is_incomplete[unit_indices].any()
        estimate_null_std = estimate_variance_null_std if has_incomplete_units else estimate_split_half_null_std
        ceiling = self._compute_median_reliability(is_selected)
        null_std = estimate_null_std(self.reliability.trials, unit_indices)
        return ceiling if ceiling > MIN_CEILING_Z_SCORE * null_std else None

    def list_notes(self, ceiling: float | None) -> list[Note]:
        """Return the notes that qualify `ceiling`, the result of `compute_ceiling` for all units."""
        unit_indices = np.flatnonzero(self.is_scored.any(0))
        unrepeated_count = self._count_unrepeated_units(unit_indices)
        if unrepeated_count > MAX_UNREPEATED_FRACTION * len(unit_indices):
            text = (
                f"{unrepeated_count} of the {len(unit_indices)} units have repeats of fewer than "
                f"{MIN_REPEATED_STIMULI} stimuli, so there is no noise ceiling. The score is the raw value."
            )
            return [Note(text)]
        if ceiling is None:
            return [describe_unreliable_ceiling(self._compute_median_reliability(True))]
        if self.reliability.is_incomplete[unit_indices].any():
            text = (
                "The stimuli have too unequal numbers of repeats for split halves, so the ceiling is estimated from "
                "the variance between trials and each stimulus's number of repeats."
            )
            return [Note(text)]
        return []

    def _count_unrepeated_units(self, unit_indices: np.ndarray) -> int:
        is_undefined = np.isnan(self.reliability.by_split[0, unit_indices])
        return int((self.reliability.is_incomplete[unit_indices] & is_undefined).sum())

    def _compute_median_reliability(self, is_selected: np.ndarray | bool) -> float:
        reliabilities = np.where((self.is_scored & is_selected)[:, None], self.reliability.by_split, np.nan)
        return float(nan_mean(aggregate_correlations(reliabilities), 0))
