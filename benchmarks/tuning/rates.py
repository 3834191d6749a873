"""Conversion of a layer's activations to firing rates."""

import numpy as np

from striate.model_zoo.utils.errors import IncompatibleModelError

# Brain-Score's firing rates for macaque V1, in spikes per second.
MEDIAN_PEAK_RATE = 33.8
MEDIAN_SPONTANEOUS_RATE = 0.82
MAX_RATE = 243.1
MIN_RESPONSIVE_RATE = 5.0


class RateTransform:
    """Brain-Score's map from activations, which may be negative, to firing rates.

    It rectifies, applies the affine map that matches the layer's median peak and blank responses to macaque V1's, and
    rectifies again.

    Args:
        blank_responses: The (units,) rectified responses to the blank screen.
        peak_responses: The (units,) rectified responses to each unit's preferred grating.

    Attributes:
        is_driven: The (units,) mask of the units to which the affine map was fitted.
    """

    def __init__(self, blank_responses: np.ndarray, peak_responses: np.ndarray) -> None:
        evoked_responses = peak_responses - blank_responses
        threshold = max(MIN_RESPONSIVE_RATE / MAX_RATE * evoked_responses.max(), 1e-9)
        self.is_driven = evoked_responses > threshold
        if not self.is_driven.any():
            raise IncompatibleModelError(
                "No unit responds more to a grating than to a blank screen. Choose another `layer`."
            )
        median_blank = np.median(blank_responses[self.is_driven])
        median_peak = np.median(peak_responses[self.is_driven])
        self.slope = (MEDIAN_PEAK_RATE - MEDIAN_SPONTANEOUS_RATE) / (median_peak - median_blank)
        self.offset = MEDIAN_SPONTANEOUS_RATE - self.slope * median_blank

    def __call__(self, activations: np.ndarray) -> np.ndarray:
        """Return the firing rates for `activations`, in spikes per second."""
        return (self.slope * activations.clip(0) + self.offset).clip(0)
