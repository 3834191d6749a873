"""Location of each unit's receptive field, for a layer without positions, such as a fitted encoder's output."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from striate.benchmarks.tuning.physiology.recorder import StimulusRecorder
from striate.benchmarks.tuning.probe import compute_strip_edges
from striate.model_zoo.utils.progress import track_progress

CHECK_SIZES_PX = (1, 2, 3, 4, 6, 8) * 2  # one noise image for each; fine and coarse checks drive different units
MIN_GRID_STEP_PX = 0.5


def locate_receptive_fields(recorder: StimulusRecorder, blank_activations: np.ndarray) -> np.ndarray:
    """Return the (units, 2) rows and columns from the centre of `recorder.display` to each receptive field's.

    A centre is the centroid of the squared change from the (units,) `blank_activations`, over horizontal and vertical
    strips of noise. It is rounded by at most a quarter of the field's standard deviation, so that units share stimuli.
    A unit that responds to no strip has the offset 0.
    """
    display = recorder.display
    edges = compute_strip_edges(display.size_px)
    pixels = np.arange(display.size_px)
    strip_masks = torch.from_numpy((edges[:-1, None] <= pixels) & (pixels < edges[1:, None]))  # (strips, size_px)
    profiles = np.zeros((2, len(strip_masks), len(blank_activations)))
    generator = torch.Generator().manual_seed(0)
    for check_size_px in track_progress(CHECK_SIZES_PX, "Receptive fields"):
        check_count = -(-display.size_px // check_size_px)
        checks = 2.0 * torch.randint(2, (1, 1, check_count, check_count), generator=generator) - 1
        noise = interpolate(checks, display.size_px)[0]
        for axis, masks in enumerate((strip_masks[:, :, None], strip_masks[:, None, :])):
            profiles[axis] += (recorder.record_images(noise * masks) - blank_activations) ** 2

    strip_centres = (edges[:-1] + edges[1:] - 1) / 2
    strip_offsets = (strip_centres - np.array(display.centre_px)[:, None])[..., None]  # (2, strips, 1)
    weights = profiles / profiles.sum(1, keepdims=True).clip(np.finfo(float).tiny)
    offsets = (weights * strip_offsets).sum(1)
    deviations = np.sqrt((weights * (strip_offsets - offsets[:, None]) ** 2).sum(1))
    grid_steps = 2 ** np.floor(np.log2((deviations / 2).clip(MIN_GRID_STEP_PX)))
    return (np.round(offsets / grid_steps) * grid_steps).T
