"""Selection and recording of the units at the centre of a layer's field of view."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor

from striate.benchmarks.activations.hooks import ActivationCallback
from striate.benchmarks.activations.layout import Layout, create_unknown_layout
from striate.benchmarks.activations.layout_probe import create_map_layout, infer_perturbed_layout
from striate.benchmarks.activations.perturbation import create_perturbed_images
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.tuning.gratings import GratingDisplay, convert_contrast_to_image
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.images import ImageLoader

BLACK_BOX_SIZE_PX = 224
STRIP_COUNT = 32  # along each axis, for locating the receptive fields


class CentralUnitProbe:
    """A recorder of every channel at a layer's central position, or of a sample of units if it has no positions.

    The constructor locates the receptive fields by presenting strips of noise. With `records_all_units`, a layer
    without positions is not sampled.

    Attributes:
        layout: The roles of the layer's axes.
        display: A screen whose stimuli are centred on the units' receptive fields.
        crop: The rows and columns of the input that the units depend on, or None to present the whole input.
    """

    def __init__(self, source: ResponseSource, layer: str, records_all_units: bool = False) -> None:
        self._records_all_units = records_all_units
        self.source = source
        self.layer = layer
        self.crop: slice | None = None
        self.layout = _resolve_layout(source, layer)
        size_px = source.runner.input_size if source.runner else BLACK_BOX_SIZE_PX
        noise = torch.randn(2, size_px, size_px, 3, generator=Generator().manual_seed(0)).clamp(-1, 1)
        edges = compute_strip_edges(size_px)
        noise_loaders = [partial(convert_contrast_to_image, image) for image in noise]
        blank_loader = partial(convert_contrast_to_image, torch.zeros_like(noise[0]))
        strip_loaders = []
        for axis in (0, 1):
            for start, stop in itertools.pairwise(edges):
                strip_loaders.append(partial(_create_strip, noise[0], axis, start, stop))
        responses = self.record_responses([*noise_loaders, blank_loader, *strip_loaders])
        noise_responses, blank_response, strip_responses = np.split(responses, [2, 3])
        profiles = np.abs(strip_responses - blank_response).sum(1).reshape(2, -1)  # (rows and columns, strips)
        if not profiles.any(1).all():
            raise IncompatibleModelError(
                f"The central units of {layer} do not respond to any part of the image. Choose another `layer`."
            )
        strip_centres = (edges[:-1] + edges[1:] - 1) / 2
        row, column = profiles @ strip_centres / profiles.sum(1)
        self.display = GratingDisplay(size_px, source.degrees, (row, column))
        effective_strips = np.flatnonzero((profiles > 1e-4 * profiles.max()).any(0))
        margin_px = int(min(edges[effective_strips[0]], size_px - edges[effective_strips[-1] + 1]))
        self._try_cropping(margin_px, noise_loaders, noise_responses)

    def list_unit_indices(self) -> np.ndarray:
        """Return each recorded unit's channel index or, in a layer without a grid, its flat index."""
        if self.layout.grid_indices is not None:
            return np.arange(math.prod(self.layout.channel_shape))
        flat_indices = torch.arange(math.prod(self.layout.shape))
        return self._select_units(flat_indices[None])[0].numpy()

    def record_responses(self, image_loaders: Sequence[ImageLoader]) -> np.ndarray:
        """Return the (images, units) responses, in float64."""
        runner = self.source.runner
        if self.crop is None or runner is None:
            return self.collect_responses(partial(self.source.record, image_loaders, [self.layer]))
        return self.record_inputs(inputs[..., self.crop, self.crop] for inputs in runner.iter_batches(image_loaders))

    def record_inputs(self, input_batches: Iterable[Tensor]) -> np.ndarray:
        """Return the (images, units) responses to batches that are already preprocessed, and cut to `crop`."""
        runner = require_runner(self.source, "Presenting preprocessed inputs")

        def present_inputs(sink: ActivationCallback) -> None:
            with runner.inference_context():
                runner.record_batches(input_batches, [runner.get_layer(self.layer)], sink)

        return self.collect_responses(present_inputs)

    def collect_responses(self, present_stimuli: Callable[[ActivationCallback], None]) -> np.ndarray:
        """Return the (images, units) responses in the activations that `present_stimuli` passes to its argument."""
        batches: list[Tensor] = []

        def collect_central_units(_layer: str, activations: Tensor) -> None:
            batches.append(self._select_units(activations).to("cpu", torch.float32, copy=True))

        present_stimuli(collect_central_units)
        responses = torch.cat(batches).double().numpy()
        if not np.isfinite(responses).all():
            raise IncompatibleModelError(
                f"The activations of {self.layer} are not all finite (NaN or infinity). Check the weights."
            )
        return responses

    def _try_cropping(self, margin_px: int, image_loaders: Sequence[ImageLoader], expected: np.ndarray) -> None:
        """Set `crop` to remove about `margin_px` on each side, if the images then give the `expected` responses."""
        runner = self.source.runner
        roles = self.layout.roles
        if runner is None or runner.input_axes != (1, 2) or "x" not in roles:
            return
        stride = max(1, round(self.display.size_px / self.layout.shape[roles.index("x")]))
        crop_px = margin_px // stride * stride
        if crop_px == 0:
            return
        self.crop = slice(crop_px, -crop_px)
        try:
            actual = self.record_responses(image_loaders)
            is_equal = np.allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
        except (StriateError, ValueError):  # the network has a fixed input size
            is_equal = False
        if not is_equal:
            self.crop = None

    def _select_units(self, activations: Tensor) -> Tensor:
        """Return the (images, units) central activations."""
        if self._records_all_units and self.layout.grid_indices is None:
            return activations.flatten(1)
        if self.crop is None:
            return self.layout.select_central_units(activations)
        centre_index: list[int | slice] = [slice(None)]
        for role, length in zip(self.layout.roles, activations.shape[1:], strict=True):
            centre_index.append(length // 2 if role in ("y", "x") else slice(None))
        return activations[tuple(centre_index)].reshape(len(activations), -1)


def compute_strip_edges(size_px: int) -> np.ndarray:
    """Return the ascending pixel indices that divide `size_px` into at most `STRIP_COUNT` strips."""
    return np.unique(np.linspace(0, size_px, STRIP_COUNT + 1).round().astype(int))


def _resolve_layout(source: ResponseSource, layer: str) -> Layout:
    """Return the layout of `layer`, or raise `IncompatibleModelError` if it may be spatial but has no known grid."""
    if source.runner is None:
        return _probe_black_box_layout(source, layer)
    layout = source.runner.get_layout(layer)
    if layout.grid_indices is None and not (layout.is_vector or layout.is_global):
        raise IncompatibleModelError(
            f"The layer {layer} has the shape {layout.shape}, and no grid of image positions was found in it, so it "
            "has no central units. Choose another `layer`."
        )
    return layout


def _probe_black_box_layout(source: ResponseSource, layer: str) -> Layout:
    """Infer the layout by perturbation, or else assume the (channel, y, x) order of Brain-Score's coordinates.

    Those coordinates name a feature map's axes by their order, and so misname a channels-last map.
    """
    batches: list[Tensor] = []
    source.record(create_perturbed_images(), [layer], lambda _, activations: batches.append(activations.clone()))
    responses = torch.cat(batches)
    shape = tuple(responses.shape[1:])
    if len(shape) != 3:
        return create_unknown_layout(shape)
    return infer_perturbed_layout(responses) or create_map_layout(shape, y_axis=1, x_axis=2)


def _create_strip(noise: Tensor, axis: int, start: int, stop: int) -> Image.Image:
    """Return a grey image that contains `noise` only from `start` to `stop` along `axis`."""
    contrast = torch.zeros_like(noise)
    contrast.narrow(axis, start, stop - start).copy_(noise.narrow(axis, start, stop - start))
    return convert_contrast_to_image(contrast)
