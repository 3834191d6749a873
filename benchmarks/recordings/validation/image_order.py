"""A model-free check of the order in which unlabelled responses were matched to the images."""

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings.image_order import get_image_order, list_image_order_choices
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.roles import AmbiguousInputError
from striate.benchmarks.recordings.validation.alignment import (
    FeatureLoader,
    compute_gram_matrix,
    estimate_slope,
    standardize_units,
)

MAX_IMAGES = 1000
MAX_UNITS = 500
# How much better an order must fit to refuse the data, and to skip the check with the model.
REFUSAL_Z_SCORE = 6
CONFIRMATION_Z_SCORE = 3.5


def compute_response_similarities(trials: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (rows, rows) similarities of the mean responses in (images, units, repeats) `trials`."""
    unit_step = (trials.shape[1] - 1) // MAX_UNITS + 1
    return compute_gram_matrix(standardize_units(nan_mean(trials[rows, ::unit_step], 2)))


def sample_rows(image_count: int) -> np.ndarray:
    """Return at most `MAX_IMAGES` evenly spaced image indices."""
    return np.arange(image_count)[:: (image_count - 1) // MAX_IMAGES + 1]


def confirm_natural_order(
    similarities: np.ndarray, image_indices: np.ndarray, images: KeyIndex, load_features: FeatureLoader
) -> bool:
    """Return whether the pixels show that the responses are in natural order, and not in lexicographic order.

    Args:
        similarities: A square matrix of the responses' similarities, with NaN for unknown pairs.
        image_indices: The image of each row, if the order is natural.
        images: All images.
        load_features: Gives their pixels.

    Raises:
        AmbiguousInputError: The lexicographic order fits clearly better.
    """
    lexicographic_indices = get_image_order(images, "lexicographic")[image_indices]
    if np.array_equal(lexicographic_indices, image_indices):
        return True
    is_pair = np.triu(~np.isnan(similarities), 1)
    natural, lexicographic = (
        estimate_slope(compute_gram_matrix(load_features(indices))[is_pair], similarities[is_pair])
        for indices in (image_indices, lexicographic_indices)
    )
    z_score = natural.count_standard_errors_above(lexicographic)
    if z_score < -REFUSAL_Z_SCORE:
        raise make_image_order_error("the pixels predict them far better in lexicographic order", images)
    return z_score > CONFIRMATION_Z_SCORE


def make_image_order_error(evidence: str, images: KeyIndex) -> AmbiguousInputError:
    """Return the error that requests `image_order`. `evidence` is a clause that contradicts natural order."""
    problem = (
        f"The data do not name their images, and were matched to them in natural order, but {evidence}. "
        "`image_order` also takes a text file of the names, for any other order."
    )
    return AmbiguousInputError(problem, list_image_order_choices(images))
