"""Selection and recording of the units whose receptive fields are centred on the gratings."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.receptive_field_crop import (
    CroppedForward,
    IndexBox,
    build_cropped_forward,
    crop_maps,
    find_bounding_box,
)
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.activations.trial_counts import with_trial_count
from striate.benchmarks.tuning.marques.patch_resize import load_resized_screen
from striate.benchmarks.tuning.marques.stimuli import (
    BLANK,
    CENTRE_DEGREES,
    FREQUENCY_GRATINGS,
    ORIENTATION_GRATINGS,
    POSITIONS,
    RECEPTIVE_FIELD_GRATINGS,
    Grating,
    create_stimuli,
)
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.storage import get_cache_path

MAX_CENTROID_OFFSET_DEGREES = 0.15
RECEPTIVE_FIELD_THRESHOLD = 0.05  # relative to a unit's largest response
ROUNDING_TOLERANCE = 1e-6  # relative to the layer's largest activation; a smaller change from blank is no response
GRATINGS_PER_POSITION = len(RECEPTIVE_FIELD_GRATINGS) // len(POSITIONS) ** 2
UNIT_CHUNK_SIZE = 1 << 14
MAX_IN_MEMORY_BYTES = 1 << 30
CROPPED_BATCH_SIZE = 16
# Brain-Score's trial counts for a black box: for the receptive-field patches, and for all other gratings.
RECEPTIVE_FIELD_TRIAL_COUNT = 10
TUNING_TRIAL_COUNT = 20


class CentredUnitRecorder:
    """A recorder of the units whose receptive-field centroids lie within 0.15° of the gratings' centre.

    The constructor maps the receptive fields. For a (channel, y, x) layer, only the window of positions that contains
    the selected units is computed.
    """

    def __init__(self, source: ResponseSource, layer: str) -> None:
        self.source = source
        self.layer = layer
        self._cropped_forward = None
        runner = source.runner
        if runner is not None and runner.get_layout(layer).roles == ("channel", "y", "x"):
            examples = [
                RECEPTIVE_FIELD_GRATINGS[0],
                RECEPTIVE_FIELD_GRATINGS[-1],
                ORIENTATION_GRATINGS[9],
                FREQUENCY_GRATINGS[-9],
            ]
            with runner.inference_context():
                self._cropped_forward = build_cropped_forward(
                    runner, runner.get_layer(layer), self._prepare_inputs([BLANK]), self._prepare_inputs(examples)
                )
        if self._cropped_forward:
            self._window = self._find_candidate_window(self._cropped_forward)
        self._unit_indices: Tensor | slice = slice(None)
        offsets = np.linalg.norm(self._measure_centroids() - CENTRE_DEGREES, axis=1)
        self._select_units(torch.from_numpy(offsets <= MAX_CENTROID_OFFSET_DEGREES))

    def record_responses(self, gratings: Sequence[Grating], trial_count: int = TUNING_TRIAL_COUNT) -> np.ndarray:
        """Return the rectified (units, gratings) responses. A black box's are means over `trial_count` trials."""
        batches: list[Tensor] = []
        self._present_gratings(gratings, batches.append, trial_count)
        return torch.cat(batches).double().numpy().T

    def _prepare_inputs(self, gratings: Sequence[Grating]) -> Tensor:
        assert self.source.runner is not None
        return self.source.runner.prepare_inputs(self._create_image_loaders(gratings))

    def _create_image_loaders(self, gratings: Sequence[Grating]) -> list[ImageLoader]:
        image_loaders = create_stimuli(gratings).render(self.source.degrees)
        runner = self.source.runner
        if runner is None or type(runner.model.preprocess) is not Preprocessing:
            return image_loaders
        return [partial(load_resized_screen, load_screen, runner.model.preprocess) for load_screen in image_loaders]

    def _find_candidate_window(self, cropped_forward: CroppedForward) -> IndexBox:
        """Return the positions whose receptive fields contain the central patch. No other centroid can be near it."""
        assert self.source.runner is not None
        gratings = [grating for grating in RECEPTIVE_FIELD_GRATINGS if grating.y == grating.x == CENTRE_DEGREES]
        inputs = self._prepare_inputs(gratings)
        window = cropped_forward.find_affected_region(inputs)
        if cropped_forward.is_local:
            return window
        # A surround links all positions, but a centroid depends only on the responses that exceed the blank's.
        with self.source.runner.inference_context():
            peak_responses = cropped_forward(inputs, window).amax(0)
        evoked_responses = peak_responses - cropped_forward.background_output[0]
        is_excited = evoked_responses > ROUNDING_TOLERANCE * peak_responses.max()
        return find_bounding_box(is_excited.any(0)) if is_excited.any() else window

    def _select_units(self, is_selected: Tensor) -> None:
        """Restrict recording to the (units,) mask `is_selected`, and shrink the window to those units."""
        if not is_selected.any():
            raise IncompatibleModelError(
                f"No unit of {self.layer} has its receptive field within {MAX_CENTROID_OFFSET_DEGREES}° of the "
                "gratings' centre, so the leaderboard would give no score. Choose an earlier `layer`."
            )
        if self._cropped_forward:
            window_shape = crop_maps(self._cropped_forward.background_output[0], self._window).shape
            selection_maps = is_selected.view(window_shape)
            bounding_box = find_bounding_box(selection_maps.any(0))
            is_selected = crop_maps(selection_maps, bounding_box).flatten()
            self._window = bounding_box + self._window[:, :1]
        self._unit_indices = is_selected.nonzero().flatten()

    def _present_gratings(
        self,
        gratings: Sequence[Grating],
        callback: Callable[[Tensor], None],
        trial_count: int,
        batch_size: int = CROPPED_BATCH_SIZE,
    ) -> None:
        """Call `callback` with each batch of rectified (gratings, units) responses."""

        def process_batch(_layer: str, activations: Tensor) -> None:
            responses = activations.flatten(1)[:, self._unit_indices].to("cpu", torch.float32)
            if not responses.sum().isfinite():
                raise IncompatibleModelError(
                    f"The activations of {self.layer} are not all finite (NaN or infinity). Check the weights."
                )
            callback(responses.clamp_min(0))

        if not (self._cropped_forward and self.source.runner):
            image_loaders = self._create_image_loaders(gratings)
            with_trial_count(self.source, trial_count).record(image_loaders, [self.layer], process_batch)
            return
        with self.source.runner.inference_context():
            for start in track_progress(range(0, len(gratings), batch_size), "Gratings"):
                inputs = self._prepare_inputs(gratings[start : start + batch_size])
                process_batch(self.layer, self._cropped_forward(inputs, self._window))

    def _measure_centroids(self) -> np.ndarray:
        """Return the (units, 2) receptive-field centroids as (y, x) in degrees, or NaN for an unresponsive unit."""
        blank_responses = self.record_responses([BLANK], RECEPTIVE_FIELD_TRIAL_COUNT)[:, 0].astype(np.float32)
        with _allocate_zeros((len(POSITIONS) ** 2, len(blank_responses))) as peak_responses:
            grating_index = 0

            def update_peaks(batch: Tensor) -> None:
                nonlocal grating_index
                for responses in batch.numpy():
                    position_peaks = peak_responses[grating_index // GRATINGS_PER_POSITION]
                    np.maximum(position_peaks, responses, out=position_peaks)
                    grating_index += 1

            self._present_gratings(
                RECEPTIVE_FIELD_GRATINGS, update_peaks, RECEPTIVE_FIELD_TRIAL_COUNT, GRATINGS_PER_POSITION
            )
            return _compute_centroids(peak_responses, blank_responses)


@contextlib.contextmanager
def _allocate_zeros(shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield a float32 array of zeros, backed by a temporary file if it exceeds `MAX_IN_MEMORY_BYTES`."""
    if shape[0] * shape[1] * np.dtype(np.float32).itemsize <= MAX_IN_MEMORY_BYTES:
        yield np.zeros(shape, dtype=np.float32)
        return
    directory = get_cache_path("scratch")
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        yield np.memmap(file, np.float32, "w+", shape=shape)


def _compute_centroids(peak_responses: np.ndarray, blank_responses: np.ndarray) -> np.ndarray:
    """Return the (units, 2) centroids of the thresholded (positions, units) `peak_responses` above blank."""
    noise_floor = ROUNDING_TOLERANCE * peak_responses.max()
    coordinates = np.array(np.meshgrid(POSITIONS, POSITIONS, indexing="ij")).reshape(2, -1)
    centroids = []
    for start in range(0, len(blank_responses), UNIT_CHUNK_SIZE):
        chunk = slice(start, start + UNIT_CHUNK_SIZE)
        fields = peak_responses[:, chunk] - blank_responses[chunk]
        thresholds = np.maximum(RECEPTIVE_FIELD_THRESHOLD * fields.max(0), noise_floor)
        fields *= fields > thresholds
        with np.errstate(invalid="ignore"):
            centroids.append((coordinates @ fields / fields.sum(0, dtype=float)).T)
    return np.concatenate(centroids)
