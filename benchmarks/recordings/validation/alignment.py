"""A model-free measure of how much similar images evoke similar responses."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean

# Returns (images, features) coarse pixels for the given image indices.
FeatureLoader: TypeAlias = Callable[[np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    """A statistic and its standard error."""

    value: float
    standard_error: float

    def count_standard_errors_above(self, other: "Estimate") -> float:
        """Return the z-score of this estimate's difference from `other`."""
        standard_error = float(np.hypot(self.standard_error, other.standard_error))
        return (self.value - other.value) / standard_error if standard_error > 0 else 0.0


def estimate_slope(image_similarities: np.ndarray, response_similarities: np.ndarray) -> Estimate:
    """Regress the similarity of responses on that of images. Both arrays have one value for each pair."""
    if len(image_similarities) < 2:
        return Estimate(0.0, np.inf)
    predictor = image_similarities - image_similarities.mean()
    sum_of_squares = np.square(predictor).sum()
    if sum_of_squares == 0:
        return Estimate(0.0, np.inf)
    products = predictor * (response_similarities - response_similarities.mean())
    return Estimate(products.sum() / sum_of_squares, np.linalg.norm(products) / sum_of_squares)


def compute_gram_matrix(features: np.ndarray) -> np.ndarray:
    """Return the inner products between the rows of `features`, after centring each column."""
    centred = features - features.mean(0)
    return centred @ centred.T


def standardize_units(responses: np.ndarray) -> np.ndarray:
    """Z-score the columns of (rows, units) `responses`, with 0 for missing values and constant units."""
    responses = np.where(np.isfinite(responses), responses, np.nan)
    deviations = responses - nan_mean(responses, 0)
    scales = np.sqrt(nan_mean(np.square(deviations), 0))
    return np.nan_to_num(deviations / np.where(scales > 0, scales, np.inf))
