"""Measurement of the input size and standardization that a base network's own preprocessing function applies."""

import torch
from PIL import Image
from torch import Tensor

from striate.model_zoo.model import PREPROCESS_FIX, Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import StriateError, wrap_errors

PROBE_SIZE_PX = 300
PROBE_COLOUR = (40, 120, 220)  # its channels differ, which reveals BGR order and any nonlinearity
SIGNIFICANT_DIGITS = 5
TOLERANCE = 0.5 / 255  # on a scale of 0–1


def infer_preprocessing(model: Model) -> Preprocessing:
    """Return the `Preprocessing` with the size, mean and standard deviation of `model.preprocess`, but not its crop.

    Raises:
        StriateError: The function does not return a square RGB image whose channels are each scaled and shifted.
    """
    if isinstance(model.preprocess, Preprocessing):
        return model.preprocess
    black, white, coloured = (_preprocess_colour(model, colour) for colour in ((0,) * 3, (255,) * 3, PROBE_COLOUR))
    requirement = f"The preprocessing of `base` must return a square, standardized RGB image; that of {model.name}"
    if black.dim() != 3 or black.shape[0] != 3 or black.shape[1] != black.shape[2]:
        raise StriateError(f"{requirement} returns the shape {tuple(black.shape)}.")
    std = 1 / (white - black).mean((1, 2))
    mean = -black.mean((1, 2)) * std
    errors = coloured.movedim(0, -1) * std + mean - torch.tensor(PROBE_COLOUR) / 255
    if not (errors.abs() < TOLERANCE).all():
        raise StriateError(f"{requirement} reorders, pads or otherwise changes the channels. Do that in the network.")
    return Preprocessing(black.shape[1], _round_values(mean), _round_values(std))


def _preprocess_colour(model: Model, colour: tuple[int, ...]) -> Tensor:
    image = Image.new("RGB", (PROBE_SIZE_PX, PROBE_SIZE_PX), colour)
    with wrap_errors(f"The preprocessing of {model.name} failed", PREPROCESS_FIX), fork_rng(0):
        return torch.as_tensor(model.preprocess(image)).double()


def _round_values(values: Tensor) -> tuple[float, ...]:
    """Drop the digits that float32 rounding, which depends on the processor, would affect."""
    return tuple(float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in values.tolist())
