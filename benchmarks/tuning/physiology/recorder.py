"""Presentation of floating-point stimuli to a layer's units, computing only their receptive fields where possible."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
from torch import Tensor

from striate.benchmarks.activations.batch_sizes import MAX_BATCH_SIZE
from striate.benchmarks.activations.hooks import ActivationCallback
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.receptive_field_crop import CroppedForward, build_cropped_forward
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.tuning.gratings import GratingDisplay, convert_contrast_to_image
from striate.benchmarks.tuning.physiology.stimuli import BLANK, Grating, InputConverter, Stimulus, render_stimuli
from striate.benchmarks.tuning.probe import CentralUnitProbe
from striate.model_zoo.sources.encoding.network import UNITS_LAYER, EncodingNetwork
from striate.model_zoo.utils.progress import track_progress

BLACK_BOX_BATCH_SIZE = 256


def get_encoder_layer(runner: ModelRunner) -> str | None:
    """Return the layer that holds a fitted encoder's units, or None for any other model."""
    return UNITS_LAYER if isinstance(runner.model.module, EncodingNetwork) else None


class StimulusRecorder:
    """A recorder of the units that `CentralUnitProbe` selects.

    Attributes:
        display: The screen, with its centre on the mean of the units' receptive fields.
        unit_names: The (units,) labels: an encoder's unit names, a map's channel indices, or else flat indices.
        has_common_centre: Whether the units are the channels at one position of a map.
        is_quantized: Whether the model receives the stimuli as 8-bit images.
    """

    def __init__(self, source: ResponseSource, layer: str) -> None:
        self._runner = source.runner
        encoder_names = None
        if self._runner is not None and layer == get_encoder_layer(self._runner):
            encoder_names = cast(EncodingNetwork, self._runner.model.module).metadata.units
        self._probe = CentralUnitProbe(source, layer, records_all_units=encoder_names is not None)
        self.display = self._probe.display
        self.unit_names = self._probe.list_unit_indices() if encoder_names is None else np.array(encoder_names)
        self.has_common_centre = self._probe.layout.grid_indices is not None
        self.is_quantized = True
        self._rendered_display = self.display
        self._batch_size = BLACK_BOX_BATCH_SIZE
        self._cropped_forward: CroppedForward | None = None
        if self._runner is not None:
            self._configure_runner(self._runner)

    def _configure_runner(self, runner: ModelRunner) -> None:
        """Restrict the rendering and the forward pass to the receptive fields, as far as the model permits."""
        self._converter = InputConverter(runner, self.display)
        self.is_quantized = self._converter.is_quantized
        self._batch_size = runner.batch_size
        if self._probe.crop is not None and self._converter.is_pixelwise:
            self._rendered_display = _crop_display(self.display, self._probe.crop.start)
            area_ratio = (self.display.size_px / self._rendered_display.size_px) ** 2
            self._batch_size = min(MAX_BATCH_SIZE, round(runner.batch_size * area_ratio))
        if self._probe.layout.roles == ("channel", "y", "x"):
            frequency = self.display.pixels_per_degree / 7
            examples = [(Grating(30, frequency, 20),), (Grating(105, frequency / 3, 70, contrast=0.1),)]
            inputs = self._convert_images(render_stimuli(self._rendered_display, [BLANK, *examples]))
            layer = runner.get_layer(self._probe.layer)
            with runner.inference_context():
                self._cropped_forward = build_cropped_forward(runner, layer, inputs[:1], inputs[1:])

    def hold_model(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which successive recordings share one set-up of the model on its device."""
        return self._runner.inference_context() if self._runner else contextlib.nullcontext()

    def record_stimuli(self, stimuli: Sequence[Stimulus], progress_label: str | None = None) -> np.ndarray:
        """Return the (stimuli, units) activations. A stimulus that occurs several times is presented once."""
        rows = {stimulus: row for row, stimulus in enumerate(dict.fromkeys(stimuli))}
        distinct_stimuli = list(rows)
        starts: Iterable[int] = range(0, len(rows), self._batch_size)
        if progress_label:
            starts = track_progress(starts, progress_label)
        batches = (distinct_stimuli[start : start + self._batch_size] for start in starts)
        activations = self._record_batches(render_stimuli(self._rendered_display, batch) for batch in batches)
        return activations[[rows[stimulus] for stimulus in stimuli]]

    def record_images(self, images: Tensor) -> np.ndarray:
        """Return the (images, units) activations for (images, size_px, size_px) contrasts that fill `display`."""
        if self._rendered_display is not self.display:
            images = images[:, self._probe.crop, self._probe.crop]
        return self._record_batches(iter(images.split(self._batch_size)))

    def _record_batches(self, image_batches: Iterator[Tensor]) -> np.ndarray:
        if self._runner is None:
            return np.concatenate([self._record_8_bit(images) for images in image_batches])
        input_batches = map(self._convert_images, image_batches)
        if self._cropped_forward is None:
            return self._probe.record_inputs(input_batches)
        with self.hold_model():
            return self._probe.collect_responses(partial(self._run_cropped_forward, input_batches))

    def _record_8_bit(self, images: Tensor) -> np.ndarray:
        return self._probe.record_responses([partial(convert_contrast_to_image, image) for image in images])

    def _convert_images(self, images: Tensor) -> Tensor:
        """Return the inputs for `images`, cut to the probe's crop."""
        inputs = self._converter(images)
        crop = self._probe.crop
        if crop is None or self._rendered_display is not self.display:
            return inputs
        return inputs[..., crop, crop]

    def _run_cropped_forward(self, input_batches: Iterator[Tensor], sink: ActivationCallback) -> None:
        """Pass the central cell of the layer for each batch to `sink`, broadcast to the shape of the whole map."""
        assert self._cropped_forward is not None
        height, width = self._cropped_forward.background_output.shape[-2:]
        window = np.array([[height // 2], [width // 2]]) + np.array([0, 1])
        for inputs in input_batches:
            sink(self._probe.layer, self._cropped_forward(inputs, window).expand(-1, -1, height, width))


def _crop_display(display: GratingDisplay, margin_px: int) -> GratingDisplay:
    """Return the part of `display` that remains without `margin_px` pixels on each side."""
    size_px = display.size_px - 2 * margin_px
    row, column = display.centre_px
    return GratingDisplay(size_px, size_px / display.pixels_per_degree, (row - margin_px, column - margin_px))
