"""The experiments on one layer. Each presents the units' preferred gratings, and yields curves and indices."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.tuning import properties
from striate.benchmarks.tuning.curves import (
    ORIENTATIONS,
    PHASES,
    FullFieldTuning,
    select_frequencies_and_diameters,
)
from striate.benchmarks.tuning.physiology import contrast
from striate.benchmarks.tuning.physiology.receptive_fields import locate_receptive_fields
from striate.benchmarks.tuning.physiology.recorder import StimulusRecorder
from striate.benchmarks.tuning.physiology.stimuli import BLANK, Grating, Stimulus, combine_gratings
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import track_progress

CONTRASTS = (0.01, 0.03, 0.06, 0.12, 0.25, 0.5, 0.75, 1.0)
# A plaid's two contrasts sum to at most 1, so that no pixel is clipped.
TEST_CONTRASTS = (0.0, 0.06, 0.12, 0.25, 0.5)
MASK_CONTRASTS = (0.0, 0.25, 0.5)
ORIENTATION_CONTRASTS = (0.06, 0.25, 1.0)
# The mean over three phases cancels the first two harmonics. For a rectified or a squared filter, it is closer to the
# mean over the cycle than that over four phases is.
DRIFT_PHASES = (0, 120, 240)
SURROUNDS = ("none", "parallel", "orthogonal")
# A change from the blank below this fraction of the layer's largest activation is float32 rounding error.
ROUNDING_TOLERANCE = 1e-6
MIN_PEAK_FRACTION = 1e-4  # of the same activation; a unit with a smaller peak response is unresponsive

Key = TypeVar("Key", bound=Hashable)


class Variable(NamedTuple):
    """A result with a row for each responsive unit, and the names of its other dimensions."""

    values: np.ndarray
    dimensions: tuple[str, ...] = ()


Variables = dict[str, Variable]


class PhysiologySession:
    """The experiments on the responsive units of a layer. The constructor presents the full-field gratings.

    A response is the activation minus the activation for a blank screen, rectified, and then averaged over phases.

    Attributes:
        recorder: The recorder of the layer's units.
        coordinates: The stimulus values along each dimension of the results.
        blank_activations: The activation of every recorded unit for a blank screen.
        unit_indices: The (units,) indices of the responsive units among the recorded ones.
    """

    def __init__(self, source: ResponseSource, layer: str) -> None:
        self.recorder = StimulusRecorder(source, layer)
        self._frequencies, self._diameters = select_frequencies_and_diameters(self.recorder.display)
        self.coordinates = {
            "orientation": ORIENTATIONS,
            "frequency": self._frequencies,
            "phase": PHASES,
            "diameter": self._diameters,
            "contrast": np.array(CONTRASTS),
            "test_contrast": np.array(TEST_CONTRASTS),
            "mask_contrast": np.array(MASK_CONTRASTS),
            "orientation_contrast": np.array(ORIENTATION_CONTRASTS),
            "surround": np.array(SURROUNDS),
        }
        self._results: dict[str, Variables] = {}
        conditions = itertools.product(self._frequencies.tolist(), ORIENTATIONS.tolist(), PHASES.tolist())
        stimuli = [(Grating(orientation, frequency, phase),) for frequency, orientation, phase in conditions]
        activations = self.recorder.record_stimuli([BLANK, *stimuli], "Full-field gratings")
        self.blank_activations = activations[0]
        self._activation_scale = np.abs(activations).max()
        responses = self._compute_responses(activations[1:], np.arange(activations.shape[1]))
        self._full_field_responses = responses.reshape(-1, len(self._frequencies), len(ORIENTATIONS), len(PHASES))
        peak_responses = self._full_field_responses.mean(-1).max((1, 2))
        self.unit_indices = np.flatnonzero(peak_responses > MIN_PEAK_FRACTION * self._activation_scale)
        if not len(self.unit_indices):
            raise IncompatibleModelError(
                f"No unit of {layer} responds more to a grating than to a blank screen. Choose another `layer`."
            )
        self._find_preferred_gratings()

    def restrict_units(self, unit_indices: Sequence[int]) -> None:
        """Limit later experiments to the responsive units among `unit_indices`, which index the recorded units."""
        selected_indices = np.intersect1d(self.unit_indices, unit_indices)
        if not len(selected_indices):
            raise IncompatibleModelError(
                f"None of the `units` responds more to a grating than to a blank screen. Unit {self.unit_indices[0]} "
                "is the first that does."
            )
        self.unit_indices = selected_indices
        self._results.clear()
        self._find_preferred_gratings()

    def run_experiment(self, name: str) -> Variables:
        """Return the curves and indices of the experiment `name`, running it only at the first call."""
        experiments = {
            "gratings": self._analyze_full_field,
            "size": self._measure_size_tuning,
            "contrast": self._measure_contrast_response,
            "plaid": self._measure_plaid_responses,
            "bandwidth": self._measure_bandwidth_by_contrast,
            "surround": self._measure_surround_suppression,
        }
        if name not in self._results:
            with self.recorder.hold_model():
                self._results[name] = experiments[name]()
        return self._results[name]

    def _find_preferred_gratings(self) -> None:
        self._full_field = FullFieldTuning(self._full_field_responses[self.unit_indices], self._frequencies)
        orientations = ORIENTATIONS[self._full_field.orientation_indices].tolist()
        frequencies = self._frequencies[self._full_field.frequency_indices].tolist()
        self._gratings = [Grating(*preference, 0) for preference in zip(orientations, frequencies, strict=True)]

    def _compute_responses(self, activations: np.ndarray, unit_indices: np.ndarray) -> np.ndarray:
        """Return the (units, stimuli) responses of `unit_indices`, from (stimuli, recorded units) `activations`."""
        changes = (activations[:, unit_indices] - self.blank_activations[unit_indices]).T
        return np.where(changes > ROUNDING_TOLERANCE * self._activation_scale, changes, 0)

    def _record_curves(
        self, label: str, keys: Sequence[Key], create_conditions: Callable[[Key], list[list[Stimulus]]]
    ) -> np.ndarray:
        """Return the (units, conditions) mean responses. Units with equal keys are recorded together.

        Args:
            label: Names the experiment in the progress display.
            keys: For each unit, the value that determines its stimuli.
            create_conditions: Returns, for a key, each condition's stimuli, which differ only in phase.
        """
        rows_by_key = defaultdict(list)
        for row, key in enumerate(keys):
            rows_by_key[key].append(row)
        curves = np.empty((len(keys), len(create_conditions(keys[0]))))
        for key, rows in track_progress(list(rows_by_key.items()), label):
            conditions = create_conditions(key)
            activations = self.recorder.record_stimuli(list(itertools.chain.from_iterable(conditions)))
            responses = self._compute_responses(activations, self.unit_indices[rows])
            phase_counts = np.array([len(stimuli) for stimuli in conditions])
            curves[rows] = np.add.reduceat(responses, phase_counts.cumsum() - phase_counts, axis=1) / phase_counts
        return curves

    def _analyze_full_field(self) -> Variables:
        return {
            "orientation_response": Variable(self._full_field.orientation_curves, ("orientation",)),
            "frequency_response": Variable(self._full_field.frequency_curves, ("frequency",)),
            "phase_response": Variable(self._full_field.phase_curves, ("phase",)),
            "peak_response": Variable(self._full_field.orientation_curves.max(1)),
            **_wrap_indices(self._full_field.compute_properties()),
        }

    def _measure_size_tuning(self) -> Variables:
        """Present patches of the preferred grating, centred on each unit's receptive field."""
        display = self.recorder.display
        self._offsets_px = np.zeros((len(self.unit_indices), 2))
        if not self.recorder.has_common_centre:
            self._offsets_px = locate_receptive_fields(self.recorder, self.blank_activations)[self.unit_indices]

        def create_conditions(grating: Grating) -> list[list[Stimulus]]:
            return [_drift_grating(grating._replace(diameter=diameter)) for diameter in self._diameters.tolist()]

        curves = self._record_curves("Size tuning", self._list_centred_gratings(), create_conditions)
        centres_px = self._offsets_px + display.centre_px - (display.size_px - 1) / 2
        return {
            "size_response": Variable(curves, ("diameter",)),
            "receptive_field_x": Variable(centres_px[:, 1] / display.pixels_per_degree),
            "receptive_field_y": Variable(-centres_px[:, 0] / display.pixels_per_degree),
            **_wrap_indices(properties.compute_size_properties(curves, self._diameters)),
        }

    def _list_centred_gratings(self) -> list[Grating]:
        pairs = zip(self._gratings, self._offsets_px.tolist(), strict=True)
        return [grating._replace(offset_px=(row, column)) for grating, (row, column) in pairs]

    def _measure_contrast_response(self) -> Variables:
        def create_conditions(grating: Grating) -> list[list[Stimulus]]:
            return [_drift_grating(grating._replace(contrast=value)) for value in CONTRASTS]

        curves = self._record_curves("Contrast response", self._gratings, create_conditions)
        contrasts = self.coordinates["contrast"]
        fit = contrast.fit_naka_rushton(curves, contrasts)
        # The data do not constrain a c50 outside the presented range, nor the maximum that goes with it.
        is_in_range = (contrasts[0] <= fit.c50) & (fit.c50 <= contrasts[-1])
        self._fit = fit._replace(c50=np.where(is_in_range, fit.c50, np.nan))
        shapes = contrast.evaluate_naka_rushton(contrasts, fit.c50[:, None], fit.exponent[:, None])
        return {
            "contrast_response": Variable(curves, ("contrast",)),
            "fitted_contrast_response": Variable(fit.max_response[:, None] * shapes, ("contrast",)),
            "c50": Variable(self._fit.c50),
            "exponent": Variable(fit.exponent),
            "fit_quality": Variable(fit.quality),
            "saturation_index": Variable(contrast.compute_saturation_index(curves, contrasts)),
        }

    def _measure_plaid_responses(self) -> Variables:
        """Present the preferred grating with an orthogonal mask. The contrast experiment gives the unmasked row."""

        def create_conditions(grating: Grating) -> list[list[Stimulus]]:
            conditions = []
            for mask_contrast, test_contrast in itertools.product(MASK_CONTRASTS[1:], TEST_CONTRASTS):
                mask = _rotate_grating(grating)._replace(contrast=mask_contrast)
                conditions.append(_drift_independently(grating._replace(contrast=test_contrast), mask))
            return conditions

        contrast_curves = self.run_experiment("contrast")["contrast_response"].values
        curves = np.zeros((len(self._gratings), len(MASK_CONTRASTS), len(TEST_CONTRASTS)))
        curves[:, 0, 1:] = contrast_curves[:, np.isin(CONTRASTS, TEST_CONTRASTS)]
        curves[:, 1:] = self._record_curves("Plaids", self._gratings, create_conditions).reshape(curves[:, 1:].shape)
        shifts = contrast.compute_c50_shift(curves, self.coordinates["test_contrast"], self._fit)
        return {
            "plaid_response": Variable(curves, ("mask_contrast", "test_contrast")),
            "cross_orientation_index": Variable(contrast.compute_suppression(curves[:, -1, -1], curves[:, 0, -1])),
            "c50_shift": Variable(shifts[:, -1]),
        }

    def _measure_bandwidth_by_contrast(self) -> Variables:
        """Present all orientations at the preferred frequency."""

        def create_conditions(frequency: float) -> list[list[Stimulus]]:
            pairs = itertools.product(ORIENTATION_CONTRASTS, ORIENTATIONS.tolist())
            return [_drift_grating(Grating(orientation, frequency, 0, value)) for value, orientation in pairs]

        frequencies = [grating.frequency for grating in self._gratings]
        curves = self._record_curves("Orientation by contrast", frequencies, create_conditions)
        curves = curves.reshape(-1, len(ORIENTATIONS))
        _, bandwidths = properties.find_orientation_peak(curves, ORIENTATIONS)
        shape = len(frequencies), len(ORIENTATION_CONTRASTS)
        bandwidths = np.where(curves.any(1), bandwidths, np.nan).reshape(shape)
        dimensions = "orientation_contrast", "orientation"
        return {
            "orientation_contrast_response": Variable(curves.reshape(*shape, -1), dimensions),
            "bandwidth_by_contrast": Variable(bandwidths, dimensions[:1]),
            "bandwidth_change": Variable(bandwidths[:, -1] - bandwidths[:, -2]),
        }

    def _measure_surround_suppression(self) -> Variables:
        """Add a surround to the smallest patch that gives 95% of the unit's peak response in the size experiment."""

        def create_parallel_condition(grating: Grating) -> list[list[Stimulus]]:
            return [_drift_grating(grating)]  # a surround in phase with the centre completes a full-field grating

        def create_orthogonal_condition(centre: Grating) -> list[list[Stimulus]]:
            surround = _rotate_grating(centre)._replace(is_surround=True)
            return [_drift_independently(centre, surround)]

        size_curves = self.run_experiment("size")["size_response"].values
        diameter_indices = properties.find_summation_indices(size_curves)
        diameters = self._diameters[diameter_indices]
        gratings = self._list_centred_gratings()
        centres = [grating._replace(diameter=value) for grating, value in zip(gratings, diameters, strict=True)]
        curves = np.hstack(
            [
                np.take_along_axis(size_curves, diameter_indices[:, None], axis=1),
                self._record_curves("Parallel surrounds", gratings, create_parallel_condition),
                self._record_curves("Orthogonal surrounds", centres, create_orthogonal_condition),
            ]
        )
        parallel, orthogonal = contrast.compute_suppression(curves[:, 1:], curves[:, :1]).T
        return {
            "surround_response": Variable(curves, ("surround",)),
            "centre_diameter": Variable(diameters),
            "parallel_suppression": Variable(parallel),
            "orthogonal_suppression": Variable(orthogonal),
            "surround_selectivity": Variable(parallel - orthogonal),
        }


def _wrap_indices(values_by_name: dict[str, np.ndarray]) -> Variables:
    return {name: Variable(values) for name, values in values_by_name.items()}


def _rotate_grating(grating: Grating) -> Grating:
    """Return the orthogonal grating."""
    return grating._replace(orientation=(grating.orientation + 90) % 180)


def _drift_grating(grating: Grating) -> list[Stimulus]:
    """Return `grating` at each of `DRIFT_PHASES`."""
    return [combine_gratings(grating._replace(phase=phase)) for phase in DRIFT_PHASES]


def _drift_independently(first: Grating, second: Grating) -> list[Stimulus]:
    """Return the sum of two gratings at every pair of phases, so that their interference averages out."""
    pairs = itertools.product(_drift_grating(first), _drift_grating(second))
    return [first_stimulus + second_stimulus for first_stimulus, second_stimulus in pairs]


@lru_cache(maxsize=1)
def start_shared_session(source: ResponseSource, layer: str) -> PhysiologySession:
    """Return the session of `layer`. The last one is cached, since the benchmarks run consecutively on one layer."""
    return PhysiologySession(source, layer)
