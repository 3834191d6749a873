"""The grating parameters and the full-field tuning curves that the benchmarks and `measure_tuning` share."""

import numpy as np

from striate.benchmarks.tuning import properties
from striate.benchmarks.tuning.gratings import GratingDisplay
from striate.model_zoo.utils.errors import IncompatibleModelError

ORIENTATIONS = np.arange(0, 180, 15)
PHASES = np.arange(0, 360, 45)
# Half an octave apart, at the centres of the published bins: 0.42 to 19 cycles per degree, and 0.15° upwards.
FREQUENCIES = 2 ** np.arange(-1.25, 4.5, 0.5)
DIAMETERS = 2 ** np.arange(-2.75, 4, 0.5)
MAX_CYCLES_PER_PIXEL = 0.45


def select_frequencies_and_diameters(display: GratingDisplay) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of `FREQUENCIES` that `display` resolves, and those of `DIAMETERS` that fit on it."""
    frequencies = FREQUENCIES[MAX_CYCLES_PER_PIXEL * display.pixels_per_degree >= FREQUENCIES]
    diameters = DIAMETERS[display.degrees >= DIAMETERS]
    if not len(frequencies) or not len(diameters):
        raise IncompatibleModelError(
            f"An input of {display.size_px} pixels over {display.degrees:g}° cannot display the gratings. "
            "Change `field_of_view`."
        )
    return frequencies, diameters


class FullFieldTuning:
    """The curves through each unit's preferred grating, which is the one with the largest mean response over phases.

    Args:
        responses: The non-negative (units, frequencies, orientations, phases) responses to full-field gratings.
        frequencies: In cycles per degree.

    Attributes:
        frequency_indices: The (units,) indices of the preferred gratings in `frequencies`.
        orientation_indices: Their (units,) indices in `ORIENTATIONS`.
        orientation_curves: The (units, orientations) mean responses at the preferred frequency.
        frequency_curves: The (units, frequencies) mean responses at the preferred orientation.
        phase_curves: The (units, phases) responses to the preferred grating.
    """

    def __init__(self, responses: np.ndarray, frequencies: np.ndarray) -> None:
        self.frequencies = frequencies
        mean_responses = responses.mean(-1)
        units = np.arange(len(responses))
        preferred_conditions = mean_responses.reshape(len(responses), -1).argmax(1)
        frequency_indices, orientation_indices = np.unravel_index(preferred_conditions, mean_responses.shape[1:])
        self.frequency_indices = frequency_indices
        self.orientation_indices = orientation_indices
        self.orientation_curves = mean_responses[units, frequency_indices]
        self.frequency_curves = mean_responses[units, :, orientation_indices]
        self.phase_curves = responses[units, frequency_indices, orientation_indices]

    def compute_properties(self) -> dict[str, np.ndarray]:
        """Return the (units,) values of each orientation, frequency and phase property, by name."""
        preferred, bandwidth = properties.find_orientation_peak(self.orientation_curves, ORIENTATIONS)
        frequency_bandwidth = properties.compute_frequency_bandwidth(self.frequency_curves, self.frequencies)
        return {
            "circular_variance": properties.compute_circular_variance(self.orientation_curves, ORIENTATIONS),
            "orientation_bandwidth": bandwidth,
            "orthogonal_preferred_ratio": properties.compute_orthogonal_preferred_ratio(self.orientation_curves),
            "preferred_orientation": np.where(np.isnan(bandwidth), np.nan, properties.wrap_orientation(preferred)),
            "modulation_ratio": properties.compute_harmonic_ratio(self.phase_curves, 1),
            "second_harmonic_ratio": properties.compute_harmonic_ratio(self.phase_curves, 2),
            "peak_spatial_frequency": self.frequencies[self.frequency_indices],
            "spatial_frequency_bandwidth": frequency_bandwidth,
        }
