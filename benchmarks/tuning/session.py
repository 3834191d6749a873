"""The grating recordings of one layer, which the tuning benchmarks share."""

import itertools
from functools import cached_property, lru_cache

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.tuning import properties
from striate.benchmarks.tuning.curves import ORIENTATIONS, PHASES, FullFieldTuning, select_frequencies_and_diameters
from striate.benchmarks.tuning.probe import CentralUnitProbe
from striate.benchmarks.tuning.rates import MIN_RESPONSIVE_RATE, RateTransform

SIZE_PHASES = PHASES[::2]
SIZE_PROPERTIES = ("surround_suppression_index", "grating_summation_field", "surround_diameter")


class TuningSession:
    """The tuning curves of a layer's responsive central units, in spikes per second.

    The constructor presents the full-field gratings. The size series is presented when it is first needed.

    Attributes:
        frequencies: The spatial frequencies that the input resolves, in cycles per degree.
        diameters: The aperture diameters that fit in the field of view, in degrees.
        probed_unit_count: The number of central units, responsive or not.
        unit_indices: The (units,) indices of the responsive units among the probed ones.
        full_field: Their orientation, frequency and phase curves.
    """

    def __init__(self, source: ResponseSource, layer: str) -> None:
        self._probe = CentralUnitProbe(source, layer)
        self._size_curves: np.ndarray | None = None
        self.frequencies, self.diameters = select_frequencies_and_diameters(self._probe.display)
        blank_responses, grating_responses = self._record_full_field_responses()
        self.probed_unit_count = len(blank_responses)
        peak_responses = grating_responses.clip(0).mean(-1).max((1, 2))
        self._rate_transform = RateTransform(blank_responses.clip(0), peak_responses)
        rates = self._rate_transform(grating_responses)
        is_responsive = rates.mean(-1).max((1, 2)) > MIN_RESPONSIVE_RATE
        self.unit_indices = np.flatnonzero(self._rate_transform.is_driven & is_responsive)
        self.full_field = FullFieldTuning(rates[self.unit_indices], self.frequencies)

    def compute_property(self, name: str) -> np.ndarray:
        """Return the (units,) values of the tuning property `name`."""
        if name in SIZE_PROPERTIES:
            return properties.compute_size_properties(self.record_size_curves(), self.diameters)[name]
        return self._full_field_properties[name]

    def record_size_curves(self) -> np.ndarray:
        """Return the (units, diameters) mean rates for patches of each unit's preferred grating, recording them once.

        Preferences are rounded down to multiples of 30° and of an octave, so that units share stimuli.
        """
        if self._size_curves is not None:
            return self._size_curves
        preferences = np.stack([self.full_field.frequency_indices, self.full_field.orientation_indices], axis=1)
        gratings, grating_indices = np.unique(preferences // 2 * 2, axis=0, return_inverse=True)
        image_loaders = []
        for frequency_index, orientation_index in gratings:
            frequency = self.frequencies[frequency_index]
            orientation = ORIENTATIONS[orientation_index]
            for diameter, phase in itertools.product(self.diameters, SIZE_PHASES):
                image_loaders.append(self._probe.display.create_grating_loader(orientation, frequency, phase, diameter))
        rates = self._rate_transform(self._probe.record_responses(image_loaders))
        mean_rates = rates.reshape(len(gratings), len(self.diameters), len(SIZE_PHASES), -1).mean(2)
        size_curves = mean_rates[grating_indices.ravel(), :, self.unit_indices]
        self._size_curves = size_curves
        return size_curves

    def _record_full_field_responses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (units,) blank responses and the (units, frequencies, orientations, phases) grating responses."""
        display = self._probe.display
        image_loaders = [display.create_blank_loader()]
        conditions = itertools.product(self.frequencies, ORIENTATIONS.tolist(), PHASES.tolist())
        for frequency, orientation, phase in conditions:
            image_loaders.append(display.create_grating_loader(orientation, frequency, phase))
        responses = self._probe.record_responses(image_loaders)
        return responses[0], responses[1:].T.reshape(-1, len(self.frequencies), len(ORIENTATIONS), len(PHASES))

    @cached_property
    def _full_field_properties(self) -> dict[str, np.ndarray]:
        return self.full_field.compute_properties()


@lru_cache(maxsize=1)
def record_session(source: ResponseSource, layer: str) -> TuningSession:
    """Return the session of `layer`. The last one is cached, since the benchmarks run consecutively on one layer."""
    return TuningSession(source, layer)
