"""A JPEG round trip, which follows every corruption: by Pillow, or with the same result on a CUDA device.

A GPU classifies images faster than the host can compress them. Entropy coding is lossless, so the round trip reduces
to libjpeg's fixed-point arithmetic. Its integers stay far below 2⁵³, which makes float64 exact on any device.
"""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.model_zoo.utils.images import recompress_jpeg
from striate.model_zoo.utils.transfers import copy_to_device

BLOCK_SIZE_PX = 8
MACROBLOCK_SIZE_PX = 16  # the chroma planes have half the resolution
LEVEL_SHIFT = 128
COLOUR_BITS = 16  # the fractional bits of the two colour matrices
RGB_TO_YCBCR = np.array([[19595, 38470, 7471], [-11059, -21709, 32768], [32768, -27439, -5329]])
YCBCR_TO_RGB = np.array([[65536, 0, 91881], [65536, -22554, -46802], [65536, 116130, 0]])
# The DCT-II basis times √8, with 13 fractional bits, as libjpeg's factorization rounds it.
DCT_MATRIX = np.array([
    [8192, 8192, 8192, 8192, 8192, 8192, 8192, 8192],
    [11363, 9633, 6437, 2260, -2260, -6437, -9633, -11363],
    [10703, 4433, -4433, -10703, -10703, -4433, 4433, 10703],
    [9633, -2259, -11362, -6436, 6436, 11362, 2259, -9633],
    [8192, -8192, -8192, 8192, 8192, -8192, -8192, 8192],
    [6437, -11362, 2261, 9633, -9633, -2261, 11362, -6437],
    [4433, -10704, 10704, -4433, -4433, 10704, -10704, 4433],
    [2260, -6436, 9633, -11363, 11363, -9633, 6436, -2260],
])  # fmt: skip


def recompress_as_jpeg(pixels: Tensor, quality: int) -> Tensor:
    """Encode and decode (images, height, width, 3) uint8 `pixels`. The result is on their device or on the CPU."""
    height, width = pixels.shape[1:3]
    if pixels.is_cuda and height % MACROBLOCK_SIZE_PX == width % MACROBLOCK_SIZE_PX == 0:
        return compute_round_trip(pixels, quality)
    images = pixels.cpu().numpy()
    decoded = np.empty_like(images)

    def recompress_chunk(indices: np.ndarray) -> None:
        for index in indices:
            decoded[index] = recompress_jpeg(Image.fromarray(images[index]), quality)

    chunks = np.array_split(np.arange(len(images)), torch.get_num_threads())
    with ThreadPoolExecutor() as executor:
        list(executor.map(recompress_chunk, chunks))
    return torch.from_numpy(decoded)


def compute_round_trip(pixels: Tensor, quality: int) -> Tensor:
    """Return `recompress_as_jpeg` by tensor operations. Height and width must be multiples of `MACROBLOCK_SIZE_PX`."""
    luma_table, chroma_table = _read_quantization_tables(quality)
    planes = pixels.movedim(-1, 0).to(torch.float64, memory_format=torch.contiguous_format)
    planes = _mix_channels(RGB_TO_YCBCR, planes)
    planes[1:] -= 1  # chroma rounds halves down
    planes = _shift_right(planes, COLOUR_BITS)
    planes[0] = _quantize_blocks(planes[0] - LEVEL_SHIFT, luma_table) + LEVEL_SHIFT
    planes[1:] = _upsample_chroma(_quantize_blocks(_downsample_chroma(planes[1:]), chroma_table))
    planes = _shift_right(_mix_channels(YCBCR_TO_RGB, planes), COLOUR_BITS)
    return planes.clamp_(0, 255).to(torch.uint8).movedim(0, -1).contiguous()


@cache
def _read_quantization_tables(quality: int) -> np.ndarray:
    """Return the (2, 8, 8) step sizes of luma and chroma that Pillow's encoder uses at `quality`."""
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "JPEG", quality=quality)
    tables = Image.open(buffer).quantization  # type: ignore[attr-defined]
    return np.reshape([tables[0], tables[1]], (2, BLOCK_SIZE_PX, BLOCK_SIZE_PX))


def _copy_constant(values: np.ndarray, device: torch.device) -> Tensor:
    return copy_to_device(torch.tensor(values, dtype=torch.float64), device)


def _mix_channels(matrix: np.ndarray, planes: Tensor) -> Tensor:
    """Multiply the (3, …) `planes` by the (3, 3) `matrix`."""
    weights = _copy_constant(matrix, planes.device)[..., None, None, None]
    return (weights[:, 0] * planes[0]).addcmul_(weights[:, 1], planes[1]).addcmul_(weights[:, 2], planes[2])


def _shift_right(values: Tensor, bit_count: int) -> Tensor:
    """Divide `values` in place by 2 to the power of `bit_count`, and round halves up."""
    return values.mul_(2.0**-bit_count).add_(0.5).floor_()


def _quantize_blocks(planes: Tensor, table: np.ndarray) -> Tensor:
    """Transform, quantize and reconstruct each block of the signed 8-bit (…, height, width) `planes`."""
    dct = _copy_constant(DCT_MATRIX, planes.device)
    step_sizes = _copy_constant(table, planes.device)
    blocks = planes.reshape(-1, BLOCK_SIZE_PX, planes.shape[-1] // BLOCK_SIZE_PX, BLOCK_SIZE_PX).transpose(1, 2)

    def transform_rows(values: Tensor, matrix: Tensor, bit_count: int) -> Tensor:
        return _shift_right(values.reshape(-1, BLOCK_SIZE_PX) @ matrix, bit_count).view(values.shape)

    # The first pass in each direction keeps 2 fractional bits. The coefficients are 8 times the orthonormal ones.
    coefficients = transform_rows(transform_rows(blocks, dct.T, 11).mT, dct.T, 15).mT
    magnitudes = coefficients.abs().div_(8 * step_sizes).add_(0.5).floor_()
    coefficients = magnitudes.mul_(step_sizes).copysign_(coefficients)
    blocks = transform_rows(transform_rows(coefficients.mT, dct, 11).mT, dct, 18)
    return blocks.clamp_(-LEVEL_SHIFT, LEVEL_SHIFT - 1).transpose(1, 2).reshape(planes.shape)


def _downsample_chroma(planes: Tensor) -> Tensor:
    """Average each 2 × 2 pixels of the (…, height, width) `planes`."""
    row_sums = planes[..., ::2, :] + planes[..., 1::2, :]
    sums = row_sums[..., ::2] + row_sums[..., 1::2]
    sums[..., ::2] -= 1  # halves are rounded down and up in alternate columns
    return _shift_right(sums, 2)


def _upsample_chroma(planes: Tensor) -> Tensor:
    """Double the height and the width of the (…, height, width) `planes`, by bilinear interpolation."""
    for axis in (-2, -1):
        length = planes.shape[axis]
        padded = torch.cat([planes.narrow(axis, 0, 1), planes, planes.narrow(axis, length - 1, 1)], axis)
        blends = [padded.narrow(axis, start, length).add(planes, alpha=3) for start in (0, 2)]
        planes = torch.stack(blends, axis).flatten(axis - 1, axis)
    planes[..., 1::2] -= 1  # halves are rounded up and down in alternate columns
    return _shift_right(planes, 4)
