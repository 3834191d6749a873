"""Detection of exact and near-duplicate images, which would leak the answer across a train/test split."""

from collections.abc import Sequence

import numpy as np

from striate.benchmarks.metrics.splits import merge_groupings
from striate.benchmarks.recordings.images.summaries import ImageSummary
from striate.benchmarks.recordings.roles import AmbiguousInputError
from striate.model_zoo.utils.errors import StriateError

# The squared distance between near-duplicates, as a fraction of their squared distances from the mean image. At equal
# contrast this means r > 0.95. It errs towards duplicates, because a missed one inflates the score.
MAX_COLOUR_DISTANCE = 0.05
MAX_LUMINANCE_DISTANCE = 0.01  # JPEG preserves luminance far better than fine colour
LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114], dtype=np.float32)
ROWS_PER_BLOCK = 1024


def find_duplicates(summaries: Sequence[ImageSummary], rule: str | None) -> np.ndarray:
    """Return, for each image, the index of the first image that it duplicates, or its own.

    Args:
        summaries: Those of the images.
        rule: The `twins` option: "near", "exact", or None for "near" unless that merges many images.
    """
    if rule not in (None, "near", "exact"):
        raise StriateError(f"`twins` must be near or exact; got '{rule}'.")
    exact_groups = merge_groupings([np.array([summary.pixel_hash for summary in summaries])])
    if rule == "exact":
        return exact_groups
    thumbnails = np.array([summary.thumbnail for summary in summaries], dtype=np.float32)
    colour_groups = _group_near_duplicates(thumbnails, MAX_COLOUR_DISTANCE)
    luminance_groups = _group_near_duplicates(thumbnails @ LUMINANCE_WEIGHTS, MAX_LUMINANCE_DISTANCE)
    groups = merge_groupings([exact_groups, colour_groups, luminance_groups])
    largest_size = np.bincount(groups[np.unique(exact_groups)]).max()
    if rule is None and largest_size > max(5, len(groups) / 10):
        choices = [
            ({"twins": "near"}, "they are duplicates, and are never tested against each other"),
            ({"twins": "exact"}, "they are distinct stimuli, and only exact copies count as duplicates"),
        ]
        raise AmbiguousInputError(
            f"{largest_size} of the {len(groups)} images form a chain of near-duplicates.", choices
        )
    return groups


def _group_near_duplicates(thumbnails: np.ndarray, max_distance: float) -> np.ndarray:
    """Return the first image of each image's connected component of near-duplicates."""
    centred = (thumbnails - thumbnails.mean(0)).reshape(len(thumbnails), -1)
    squared_norms = np.square(centred).sum(1)
    groups = np.arange(len(centred))
    for start in range(0, len(centred), ROWS_PER_BLOCK):
        stop = start + ROWS_PER_BLOCK
        norm_sums = squared_norms[start:stop, None] + squared_norms[:stop]
        is_near = 2 * centred[start:stop] @ centred[:stop].T > (1 - max_distance) * norm_sums
        for row in np.flatnonzero(is_near.sum(1) > 1):
            is_member = np.isin(groups, groups[:stop][is_near[row]])
            groups[is_member] = groups[is_member].min()
    return groups
