"""Resizing of a screen that is grey outside one patch, at a cost proportional to the area of the patch."""

import math

import numpy as np
from PIL import Image

from striate.benchmarks.activations.stimuli import BACKGROUND_GREY
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.images import ImageLoader


def load_resized_screen(load_screen: ImageLoader, preprocessing: Preprocessing) -> Image.Image:
    """Return the square, 8-bit greyscale screen with the pixels that `preprocessing.resize` gives.

    The screen and the result are divided into the same number of tiles, each a whole number of pixels wide. A square
    of tiles is then resized with the same weights as it is within the entire screen.
    """
    screen = load_screen()
    resized = Image.new("L", (preprocessing.size, preprocessing.size), BACKGROUND_GREY)
    is_patch = np.asarray(screen) != BACKGROUND_GREY
    columns, rows = (np.flatnonzero(is_patch.any(axis)) for axis in (0, 1))
    if not len(rows):
        return resized

    tile_count = math.gcd(screen.width, preprocessing.size)
    screen_tile_px = screen.width // tile_count
    resized_tile_px = preprocessing.size // tile_count
    # Twice the filter's radius: an output pixel that depends on the patch must not also reach the border of the crop.
    margin_px = 2 * math.ceil(screen.width / preprocessing.size)
    start_tiles = (np.array([columns[0], rows[0]]) - margin_px) // screen_tile_px
    stop_tiles = (np.array([columns[-1], rows[-1]]) + margin_px) // screen_tile_px + 1
    side_tiles = min(tile_count, int((stop_tiles - start_tiles).max()))
    left_tile, top_tile = start_tiles.clip(0, tile_count - side_tiles).tolist()

    left_px, top_px, side_px = (tiles * screen_tile_px for tiles in (left_tile, top_tile, side_tiles))
    patch = screen.crop((left_px, top_px, left_px + side_px, top_px + side_px))
    pixels = preprocessing.at_size(side_tiles * resized_tile_px).resize(patch)[..., 0]
    resized.paste(Image.fromarray(pixels), (left_tile * resized_tile_px, top_tile * resized_tile_px))
    return resized
