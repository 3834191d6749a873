"""Synthesis of the image that most excites a unit of an encoding model, by projected gradient ascent."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.stimuli import BACKGROUND_GREY
from striate.model_zoo.sources.encoding.network import EncodingMetadata
from striate.model_zoo.utils.errors import IncompatibleModelError, wrap_errors
from striate.model_zoo.utils.progress import track_progress

STEP_COUNT = 60
RMS_CONTRAST = 0.1  # the root mean square deviation from grey within the stimulus, on a scale of 0–1
INITIAL_STEP_SIZE = 0.3  # relative to the image's deviation from grey. It decays linearly to 0.
BLUR_STD = 0.007  # of the gradient, as a fraction of the input's width. It suppresses the artefacts of strides.
GREY = BACKGROUND_GREY / 255


def synthesize_images(
    runner: ModelRunner, metadata: EncodingMetadata, unit_indices: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Maximize each unit's response over images of at most `RMS_CONTRAST` that are grey outside the stimulus.

    Args:
        runner: The runner of the encoding model.
        metadata: Its metadata.
        unit_indices: The units.

    Returns:
        The images at the resolution of the input, (units, height, width, channels) in 0–1, and the responses, (units,).
    """
    black, white = _measure_input_range(runner)
    aperture = _build_aperture(metadata, *black.shape[1:])
    max_norm = RMS_CONTRAST * float(aperture.expand_as(black).sum().sqrt())

    def compute_responses(deviations: Tensor, units: Tensor) -> Tensor:
        outputs = runner.forward(torch.lerp(black, white, GREY + deviations))
        assert isinstance(outputs, Tensor)
        return outputs.cpu()[torch.arange(len(units)), units]

    def set_norm(deviations: Tensor, norm: float) -> Tensor:
        norms = deviations.flatten(1).norm(dim=1).clamp_min(torch.finfo(torch.float32).tiny)
        return deviations / norms[:, None, None, None] * norm

    images = []
    responses = []
    with torch.inference_mode(False), runner.inference_context():
        initial_noise = _blur(torch.randn(1, *black.shape)) * aperture
        for units in torch.tensor(unit_indices).split(runner.batch_size):
            deviations = set_norm(initial_noise, max_norm / 10).repeat(len(units), 1, 1, 1)
            for step in track_progress(range(STEP_COUNT), "Synthesis"):
                with torch.enable_grad(), wrap_errors("Synthesis requires a differentiable base model"):
                    variable = deviations.detach().requires_grad_()
                    (gradient,) = torch.autograd.grad(compute_responses(variable, units).sum(), variable)
                step_size = INITIAL_STEP_SIZE * max_norm * (1 - step / STEP_COUNT)
                deviations = deviations + set_norm(_blur(gradient) * aperture, step_size)
                deviations = deviations.renorm(2, 0, max_norm).clamp(-GREY, 1 - GREY)
            images.append((GREY + deviations).movedim(1, -1))
            responses.append(compute_responses(deviations, units).float())
    return torch.cat(images).numpy(), torch.cat(responses).numpy()


def _measure_input_range(runner: ModelRunner) -> tuple[Tensor, Tensor]:
    """Return the (channels, height, width) inputs for a black and a white image, if all others lie between them."""
    size = runner.input_size, runner.input_size
    images = [Image.new("RGB", size, (level,) * 3) for level in (0, BACKGROUND_GREY, 255)]
    black, grey, white = runner.prepare_inputs([image.copy for image in images])
    is_image = runner.input_axes == (1, 2) and black.dim() == 3 and len(black) in (1, 3)
    value_range = float((white - black).abs().max())
    if not (is_image and value_range > 0 and (torch.lerp(black, white, GREY) - grey).abs().max() < value_range / 100):
        raise IncompatibleModelError(
            "Synthesis requires a preprocessing that scales the pixel values linearly into an input of shape "
            f"(channels, height, width); that of {runner.model.name} does not. Plot exciting-images instead."
        )
    return black, white


def _build_aperture(metadata: EncodingMetadata, height: int, width: int) -> Tensor:
    """Return a (height, width) mask of the input's pixels that the stimuli cover."""
    left, right, bottom, top = metadata.input_extent
    x = left + (torch.arange(width) + 0.5) / width * (right - left)
    y = top + (torch.arange(height) + 0.5) / height * (bottom - top)
    x_offset, y_offset = metadata.stimulus_offset
    is_inside_x = (x - x_offset).abs() <= metadata.stimulus_degrees / 2
    is_inside_y = (y - y_offset).abs() <= metadata.stimulus_height / 2
    return (is_inside_y[:, None] & is_inside_x).float()


def _blur(images: Tensor) -> Tensor:
    """Convolve (…, height, width) `images` with a Gaussian of `BLUR_STD`."""
    height, width = images.shape[-2:]
    squared_frequencies = torch.fft.fftfreq(height)[:, None] ** 2 + torch.fft.rfftfreq(width) ** 2
    transfer = torch.exp(-2 * (torch.pi * BLUR_STD * width) ** 2 * squared_frequencies)
    return torch.fft.irfft2(torch.fft.rfft2(images) * transfer, s=(height, width))
