"""The orientation, spatial frequency and colour selectivity of a bank's filters."""

from functools import cached_property

import numpy as np

from striate.benchmarks.filters.bank import FilterBank
from striate.benchmarks.tuning.properties import HALF_POWER, compute_orientation_vector, find_crossings

CELL_TYPES = ("oriented", "single-opponent", "double-opponent", "other")
COLOUR_SELECTIVITY_THRESHOLD = 1 - HALF_POWER  # at which half of the power is chromatic
ORIENTATION_SELECTIVITY_THRESHOLD = 0.35


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


class FilterSelectivity:
    """The selectivity of each filter of `bank`. An unresponsive filter has NaN properties and the type "other".

    Attributes:
        is_responsive: The (filters,) mask of those that respond to any grating.
        amplitude: The (filters, frequencies, orientations) response amplitudes, relative to each filter's maximum.
        preferred_frequency_indices: The (filters,) indices into `bank.frequencies` of the preferred gratings.
        preferred_orientation_indices: The same for `bank.orientations`.
        frequency_curves: The (filters, frequencies) amplitudes at the preferred orientation.
    """

    def __init__(self, bank: FilterBank) -> None:
        self.bank = bank
        self._filter_indices = np.arange(len(bank))
        total_power = np.einsum("nfocc->nfo", bank.power).astype(float)
        peak_power = total_power.max((1, 2))
        self.is_responsive = peak_power > 0
        self.amplitude = np.sqrt(total_power / np.where(self.is_responsive, peak_power, 1)[:, None, None])
        # A grating with less than half a cycle across the filter carries little information on orientation.
        min_frequency = 0.5 / max(bank.filters.shape[2:]) if bank.filters is not None else bank.frequencies[1]
        eligible_amplitude = np.where((bank.frequencies >= min_frequency)[:, None], self.amplitude, -1)
        flat_peak_indices = eligible_amplitude.reshape(len(bank), -1).argmax(1)
        self.preferred_frequency_indices = flat_peak_indices // len(bank.orientations)
        self.preferred_orientation_indices = flat_peak_indices % len(bank.orientations)
        self.frequency_curves = self.amplitude[self._filter_indices, :, self.preferred_orientation_indices]

    @cached_property
    def orientation_vectors(self) -> np.ndarray:
        """The (filters,) selectivity × e^{2iθ}, from the power at the preferred frequency, or 0 if unresponsive."""
        power_curves = self.amplitude[self._filter_indices, self.preferred_frequency_indices] ** 2
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(compute_orientation_vector(power_curves, self.bank.orientations))

    @property
    def is_oriented(self) -> np.ndarray:
        """The (filters,) mask of orientation-selective filters."""
        is_selective = np.abs(self.orientation_vectors) > ORIENTATION_SELECTIVITY_THRESHOLD
        return is_selective & (self.bank.orientation_error is None)

    @cached_property
    def colour_power(self) -> np.ndarray:
        """The (filters, 3, 3) power, of trace 1. Gratings are weighted by their power, to discount weak, noisy ones."""
        weights = self.amplitude.astype(self.bank.power.dtype) ** 2
        pooled_power = np.einsum("nfo,nfocd->ncd", weights, self.bank.power)
        traces = np.einsum("ncc->n", pooled_power)
        return np.nan_to_num(_divide_or_nan(pooled_power.astype(float), traces[:, None, None]))

    @cached_property
    def colour_selectivity(self) -> np.ndarray:
        """The (filters,) fraction of the response that is lost when the preferred stimulus is converted to grey."""
        luminance_amplitude = np.sqrt(self.colour_power[:, 0, 0].clip(0, 1))
        return np.where(self.is_responsive, 1 - luminance_amplitude, np.nan)

    @cached_property
    def cell_types(self) -> np.ndarray:
        """The (filters,) entries of `CELL_TYPES`."""
        is_chromatic = self.colour_selectivity > COLOUR_SELECTIVITY_THRESHOLD
        is_low_pass = self.frequency_curves[:, 0] > HALF_POWER * self.frequency_curves.max(1)
        conditions = [~is_chromatic & self.is_oriented, is_chromatic & is_low_pass, is_chromatic]
        return np.select(conditions, CELL_TYPES[:3], CELL_TYPES[3])

    def compute_spatial_properties(self) -> dict[str, np.ndarray]:
        """Return the orientation in degrees, its selectivity, the frequency, and its bandwidth in octaves."""
        frequencies = self.bank.frequencies
        lower_cutoff, upper_cutoff = find_crossings(self.frequency_curves, frequencies, HALF_POWER)
        columns = {
            "orientation": np.degrees(np.angle(self.orientation_vectors)) / 2 % 180,
            "orientation_selectivity": np.abs(self.orientation_vectors),
            "frequency": frequencies[self.frequency_curves.argmax(1)],
            "frequency_bandwidth": np.log2(_divide_or_nan(upper_cutoff, lower_cutoff)),
        }
        return self.mask_undefined(columns)

    def mask_undefined(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the spatial properties in `columns`, with NaN for filters that are unresponsive or too small."""
        is_defined = self.is_responsive & (self.bank.orientation_error is None)
        return {name: np.where(is_defined, values, np.nan) for name, values in columns.items()}

    def compute_chromatic_properties(self) -> dict[str, np.ndarray]:
        """Return the principal colour axis in opponent coordinates, and the colour selectivity."""
        _, eigenvectors = np.linalg.eigh(self.colour_power)
        axes = eigenvectors[..., -1]
        largest_components = axes[self._filter_indices, np.abs(axes).argmax(1)]
        axes *= np.sign(largest_components)[:, None]  # an eigenvector's sign is arbitrary
        axes[~self.is_responsive] = np.nan
        return {
            "axis_luminance": axes[:, 0],
            "axis_red_green": axes[:, 1],
            "axis_yellow_blue": axes[:, 2],
            "colour_selectivity": self.colour_selectivity,
        }

    def compute_profiles(self, align_orientations: bool = False) -> np.ndarray:
        """Return a unit-norm row for each filter: its luminance and chromatic amplitudes for all gratings.

        Args:
            align_orientations: Rotate each filter's preferred orientation to 0°, for a rotation-invariant profile.
        """
        power = self.bank.power
        luminance_power = power[..., 0, 0]
        chromatic_power = power[..., 1, 1] + power[..., 2, 2]
        amplitudes = np.sqrt(np.stack([luminance_power, chromatic_power], axis=1).clip(0))
        if align_orientations:
            orientation_count = len(self.bank.orientations)
            shifts = np.rint(np.angle(self.orientation_vectors) / (2 * np.pi) * orientation_count).astype(int)
            indices = (np.arange(orientation_count) + shifts[:, None]) % orientation_count
            amplitudes = np.take_along_axis(amplitudes, indices[:, None, None], axis=3)
        profiles = amplitudes.reshape(len(power), -1)
        return np.nan_to_num(_divide_or_nan(profiles, np.linalg.norm(profiles, axis=1, keepdims=True)))


def compute_phase_offsets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the phase offset of each of (pairs, height, width) filter pairs, at the pair's strongest frequency.

    The offset is in degrees and ignores the filters' signs: 90 is a quadrature pair, and 0 is a repeated filter.
    """
    pair_count, height, width = first.shape
    spectra = np.fft.rfft2(np.stack([first, second]), s=[2 * height, 2 * width])
    spectra[..., 0, 0] = 0  # the DC component has no phase
    spectra = spectra.reshape(2, pair_count, -1)
    peak_indices = np.square(np.abs(spectra)).sum(0).argmax(1)
    first_peaks, second_peaks = spectra[:, np.arange(pair_count), peak_indices]
    phase_differences = np.angle(first_peaks * second_peaks.conj())
    return np.degrees(np.arcsin(np.abs(np.sin(phase_differences))))
