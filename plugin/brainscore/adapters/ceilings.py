"""The noise ceiling of a Brain-Score benchmark, computed by Brain-Score's code."""

from typing import Any
from unittest import mock

import numpy as np
import scipy.stats
from brainscore_core.metrics import Score
from brainscore_vision.metric_helpers.xarray_utils import XarrayCorrelation

from striate.benchmarks.metrics.correlation import correlate_units
from striate.brainscore.adapters.metric_export import get_neuroid_coords
from striate.brainscore.environment import isolate_brainscore


def compute_native_ceiling(native_benchmark: Any) -> Score:
    """Return `native_benchmark.ceiling`, with its correlations vectorized.

    Brain-Score loops over the units, which takes minutes for the voxels of a whole brain.
    """
    correlate_in_loop = XarrayCorrelation.__call__

    def correlate_vectorized(self: Any, first: Any, second: Any) -> Score:
        is_matrix = {*first.dims, *second.dims} == {"presentation", "neuroid"}
        if self._correlation is not scipy.stats.pearsonr or not is_matrix:
            return correlate_in_loop(self, first, second)
        sort_keys = [self._correlation_coord, self._neuroid_coord]
        sorted_first = first.sortby(sort_keys).transpose("presentation", "neuroid")
        sorted_second = second.sortby(sort_keys).transpose("presentation", "neuroid")
        is_aligned = all(np.array_equal(sorted_first[key].values, sorted_second[key].values) for key in sort_keys)
        if not (is_aligned and np.isfinite(sorted_first.values).all() and np.isfinite(sorted_second.values).all()):
            return correlate_in_loop(self, first, second)
        correlations = correlate_units(sorted_first.values.astype(float), sorted_second.values.astype(float))
        return Score(correlations, coords=get_neuroid_coords(sorted_second), dims=["neuroid"])

    with (
        isolate_brainscore(native_benchmark.identifier),
        mock.patch.object(XarrayCorrelation, "__call__", correlate_vectorized),
    ):
        return native_benchmark.ceiling
