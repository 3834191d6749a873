"""Checks that tell dissimilarities from similarities, and from responses."""

import itertools

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.validation.missing_values import check_no_markers, mask_markers
from striate.model_zoo.utils.errors import StriateError

MAX_SAMPLED_IMAGES = 300
MIN_TRANSITIVITY_Z_SCORE = 4


def validate_matrices(matrices: np.ndarray, subjects: list[str], roles: RoleAssignments) -> np.ndarray:
    """Check (subjects, images, images) `matrices`, and return their (subjects, pairs) dissimilarities.

    A matrix may be symmetric or fill one triangle. Similarities are converted if `rdm_type` says so.
    """
    matrices = mask_markers(matrices, roles)
    if np.isinf(matrices[:, ~np.eye(matrices.shape[1], dtype=bool)]).any():
        raise StriateError("`rdm` contains infinite values. Mark a missing pair with NaN or an empty cell.")
    triangles = [_extract_triangles(matrix) for matrix in matrices]
    for subject, filled_triangles in zip(subjects, triangles, strict=True):
        if not filled_triangles:
            raise StriateError(f"The matrix of subject '{subject}' is empty or constant. Remove it.")
    for triangle_index in (0, -1):
        values = np.array([filled_triangles[triangle_index] for filled_triangles in triangles])
        check_no_markers(values.T[..., None, None], roles)
    pairs = np.array([_merge_triangles(*filled_triangles) for filled_triangles in triangles])
    if roles.options.rdm_type == "similarity":
        return np.nanmax(pairs) - pairs
    if roles.options.rdm_type is None:
        for subject, matrix, subject_pairs in zip(subjects, matrices, pairs, strict=True):
            _check_not_similarities(subject, matrix.diagonal(), subject_pairs, roles)
    return pairs


def check_not_dissimilarities(responses: np.ndarray, image_count: int) -> None:
    """Refuse `responses` that are symmetric or triangular in two axes of length `image_count`."""
    image_axes = [axis for axis, size in enumerate(responses.shape) if size == image_count]
    for axes in itertools.combinations(image_axes, 2):
        square = np.moveaxis(responses, axes, (0, 1)).reshape(image_count, image_count, -1)[..., 0].astype(float)
        above_diagonal = np.triu_indices(image_count, 1)
        upper = np.nan_to_num(square[above_diagonal])
        lower = np.nan_to_num(square.T[above_diagonal])
        if upper.any() != lower.any() or (upper.any() and np.allclose(upper, lower, rtol=1e-3, atol=1e-6)):
            raise StriateError(
                f"`responses` is a symmetric {image_count} × {image_count} matrix, so it compares images and holds no "
                "units. Pass it as `rdm`."
            )


def _extract_triangles(matrix: np.ndarray) -> list[np.ndarray]:
    """Return those of the two triangles that hold data, and not one constant."""
    above_diagonal = np.triu_indices(len(matrix), 1)
    triangles = matrix[above_diagonal], matrix.T[above_diagonal]
    return [triangle for triangle in triangles if np.fmax.reduce(triangle) > np.fmin.reduce(triangle)]


def _merge_triangles(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    if second is None:
        return first
    in_both = ~np.isnan(first + second)
    if not np.allclose(first[in_both], second[in_both], rtol=1e-3, atol=1e-6 * np.nanmax(np.abs(first))):
        raise StriateError(
            "`rdm` must be symmetric or fill one triangle; its two triangles differ. Average it with its transpose, "
            "or pass responses as `responses`."
        )
    return np.where(np.isnan(first), second, first)


def _check_not_similarities(subject: str, diagonal: np.ndarray, pairs: np.ndarray, roles: RoleAssignments) -> None:
    diagonal = np.nan_to_num(diagonal)
    if diagonal.any() and diagonal.mean() > np.nanmean(pairs):
        evidence = "is largest on its diagonal"
    elif compute_transitivity(pairs, len(diagonal)) > MIN_TRANSITIVITY_Z_SCORE:
        evidence = "has its large values within clusters of images"
    else:
        return
    choices: list[Choice] = [
        ({"rdm_type": "similarity"}, "larger values mean more similar"),
        ({"rdm_type": "dissimilarity"}, "larger values mean less similar"),
    ]
    problem = f"The matrix of subject '{subject}' {evidence}, so it appears to hold similarities."
    raise roles.make_ambiguity_error(problem, choices)


def fits_lower_triangle(pairs: np.ndarray, image_count: int) -> bool:
    """Return whether condensed `pairs` have far more structure as rows of the lower triangle than of the upper one."""
    matrix = np.zeros((image_count, image_count))
    matrix[np.tril_indices(image_count, -1)] = pairs
    as_lower = abs(compute_transitivity(matrix.T[np.triu_indices(image_count, 1)], image_count))
    return as_lower > 2 * abs(compute_transitivity(pairs, image_count)) + MIN_TRANSITIVITY_Z_SCORE


def compute_transitivity(pairs: np.ndarray, image_count: int) -> float:
    """Return a z-score that is positive for similarities and negative for dissimilarities.

    If a is similar to b and b to c, then a is similar to c. So the product of the three centred values of a triangle
    of images tends to be positive for similarities, and negative for dissimilarities. For noise its mean is zero.
    """
    matrix = np.full((image_count, image_count), np.nan)
    above_diagonal = np.triu_indices(image_count, 1)
    matrix[above_diagonal] = matrix.T[above_diagonal] = pairs
    step = (image_count - 1) // MAX_SAMPLED_IMAGES + 1
    matrix = matrix[::step, ::step]
    is_known = ~np.isnan(matrix)
    # Ranks, because the score is a rank correlation, and so that outliers cannot dominate.
    known_values = np.sort(matrix[is_known])
    matrix[is_known] = sum(known_values.searchsorted(matrix[is_known], side) for side in ("left", "right"))
    row_means = nan_mean(matrix, 1)
    centred = np.nan_to_num(matrix - row_means[:, None] - row_means + nan_mean(row_means, 0))
    squares = np.square(centred)
    null_variance = 6 * np.sum(squares @ squares * squares)
    return float(np.sum(centred @ centred * centred) / np.sqrt(null_variance)) if null_variance > 0 else 0.0
