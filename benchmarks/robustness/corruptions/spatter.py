"""The spatter corruption: drops of water or mud. The reference shades water with OpenCV, which is reproduced here."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator, gather_values
from striate.benchmarks.robustness.corruptions.linear_filters import apply_gaussian_filter

WATER_RGB = (175.0, 238.0, 238.0)
MUD_RGB = (63.0, 42.0, 20.0)
CANNY_LOW_THRESHOLD = 50
CANNY_HIGH_THRESHOLD = 150
MAX_DISTANCE_PX = 20
SOBEL_KERNEL = np.outer([1, 2, 1], [-1, 0, 1])
EMBOSS_KERNEL = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]])
BOX_KERNEL = np.ones((3, 3), dtype=int)


def apply_spatter(
    batch: ImageBatch,
    noise: NoiseGenerator,
    mean: float,
    std: float,
    sigma: float,
    threshold: float,
    strength: float,
    is_mud: int,
) -> Tensor:
    """Add drops where a smoothed Gaussian noise field exceeds `threshold`.

    Args:
        batch: The images.
        noise: Their random number generator.
        mean: The mean of the noise.
        std: Its standard deviation before smoothing.
        sigma: The standard deviation of the smoothing, in pixels.
        threshold: The value above which the field is a drop.
        strength: The peak opacity of water, or the standard deviation in pixels of the blur of mud's edges.
        is_mud: 1 for mud, and 0 for water.
    """
    field = apply_gaussian_filter(noise.draw_normal(1, batch.height, batch.width), sigma).mul_(std).add_(mean)
    colour = torch.tensor(MUD_RGB if is_mud else WATER_RGB, device=batch.device)[:, None, None]
    if is_mud:
        blurred_mask = apply_gaussian_filter((field > threshold).float(), strength)
        opacity = torch.threshold_(blurred_mask, 0.8, 0).contiguous()
        return torch.lerp(batch.float_planes, colour, opacity)
    # The bit mask reproduces the overflow of the reference's cast to uint8.
    drops = torch.threshold_(field, threshold, 0).mul_(255).short().bitwise_and_(255).contiguous()
    shading = _compute_shading(drops)
    opacity = shading.mul_(strength / shading.amax((2, 3), keepdim=True).clamp_min(1))
    return torch.addcmul(batch.float_planes, opacity, colour)


def _compute_shading(drops: Tensor) -> Tensor:
    """Return the (images, 1, height, width) `drops`, multiplied by the embossed distance to their edges."""
    distances = _compute_distance_transform(_detect_edges(drops))
    smoothed = _correlate_3x3(distances, BOX_KERNEL, "reflect").div_(9).add_(1e-4).int()
    embossed = _correlate_3x3(_equalize_histograms(smoothed), EMBOSS_KERNEL, "reflect").clamp_(0, 255)
    relief = (_correlate_3x3(embossed, BOX_KERNEL, "reflect") / 9).round_()
    return relief.mul_(drops)


def _list_neighbours(planes: Tensor, padding_mode: str = "constant") -> list[Tensor]:
    """Return the nine shifted views of `planes` that form each pixel's 3 × 3 neighbourhood, in row-major order."""
    height, width = planes.shape[2:]
    padded = functional.pad(planes, (1, 1, 1, 1), mode=padding_mode)
    return [padded[..., top : top + height, left : left + width] for top, left in np.ndindex(3, 3)]


def _correlate_3x3(planes: Tensor, kernel: np.ndarray, padding_mode: str) -> Tensor:
    """Correlate `planes` with an integer `kernel`, keeping their dtype."""
    output = torch.zeros_like(planes)
    for weight, neighbour in zip(kernel.ravel().tolist(), _list_neighbours(planes, padding_mode), strict=True):
        if weight:
            output.add_(neighbour, alpha=weight)
    return output


def _detect_edges(levels: Tensor) -> Tensor:
    """Return the uint8 mask of Canny's edges in the integer `levels`, with the L1 gradient magnitude."""
    x_gradient = _correlate_3x3(levels, SOBEL_KERNEL, "replicate")
    y_gradient = _correlate_3x3(levels, SOBEL_KERNEL.T, "replicate")
    magnitude = x_gradient.abs() + y_gradient.abs()
    is_weak_edge = _find_local_maxima(magnitude, x_gradient, y_gradient) & (magnitude > CANNY_LOW_THRESHOLD)
    edges = (is_weak_edge & (magnitude > CANNY_HIGH_THRESHOLD)).byte()
    while True:  # hysteresis: add the weak edges that are connected to a strong one
        dilated = _correlate_3x3(edges, BOX_KERNEL, "constant").clamp_max_(1) & is_weak_edge.byte()
        if torch.equal(edges, dilated):
            return edges
        edges = dilated


def _find_local_maxima(magnitude: Tensor, x_gradient: Tensor, y_gradient: Tensor) -> Tensor:
    """Return the mask of non-maximum suppression, with the gradient's direction quantized to 45°."""
    top_left, top, top_right, left, _, right, bottom_left, bottom, bottom_right = _list_neighbours(magnitude)
    x_magnitude = x_gradient.abs().float()
    y_magnitude = y_gradient.abs().float()
    sector_slope = math.tan(math.pi / 8)
    is_horizontal = y_magnitude < sector_slope * x_magnitude
    is_vertical = sector_slope * y_magnitude > x_magnitude
    has_opposite_signs = (x_gradient ^ y_gradient) < 0
    horizontal_maxima = is_horizontal & (magnitude > left) & (magnitude >= right)
    vertical_maxima = is_vertical & (magnitude > top) & (magnitude >= bottom)
    antidiagonal_maxima = has_opposite_signs & (magnitude > torch.maximum(top_right, bottom_left))
    diagonal_maxima = ~has_opposite_signs & (magnitude > torch.maximum(top_left, bottom_right))
    oblique_maxima = (antidiagonal_maxima | diagonal_maxima) & ~(is_horizontal | is_vertical)
    return horizontal_maxima | vertical_maxima | oblique_maxima


def _compute_distance_transform(edges: Tensor) -> Tensor:
    """Return the Euclidean distance to the nearest edge, up to `MAX_DISTANCE_PX`.

    The squared distance is separable, so it is minimized along y and then along x.
    """
    squared_distances = (1 - edges.short()) * MAX_DISTANCE_PX**2
    for axis in (2, 3):
        length = squared_distances.shape[axis]
        candidates = squared_distances.clone()
        for shift in range(1, min(MAX_DISTANCE_PX, length)):
            candidates += 2 * shift - 1  # the increments sum to shift²
            overlap = length - shift
            squared_distances.narrow(axis, shift, overlap).clamp_max_(candidates.narrow(axis, 0, overlap))
            squared_distances.narrow(axis, 0, overlap).clamp_max_(candidates.narrow(axis, shift, overlap))
    return squared_distances.float().sqrt_()


def _equalize_histograms(distances: Tensor) -> Tensor:
    """Equalize each image's histogram of integer `distances` to the range 0–255."""
    bin_count = MAX_DISTANCE_PX + 1
    image_count = len(distances)
    image_indices = torch.arange(image_count, dtype=torch.int32, device=distances.device).view(-1, 1, 1, 1)
    bin_indices = distances + bin_count * image_indices
    histograms = torch.bincount(bin_indices.flatten(), minlength=bin_count * image_count).view(-1, bin_count)
    cumulative_counts = histograms.cumsum(1)
    nonzero_counts = torch.where(cumulative_counts > 0, cumulative_counts, cumulative_counts[:, -1:])
    cumulative_counts -= nonzero_counts.amin(1, keepdim=True)
    levels = (255 * cumulative_counts / cumulative_counts[:, -1:].clamp_min(1)).round().short()
    return gather_values(levels.flatten(), bin_indices)
