"""Detection of different units that were merged because they share an id.

A unit keeps its baseline and its tuning. If either changes completely between the levels of a column, or between two
parts of the repeats, then those levels are different experiments, voxels or time bins.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axis_statistics import summarize_slices
from striate.benchmarks.recordings.column_aliases import contains_word
from striate.benchmarks.recordings.columns import factorize_columns, format_sample
from striate.benchmarks.recordings.pivot import TrialArray
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.row_roles import MIN_ROWS_PER_LEVEL, list_session_choices, make_factor_error
from striate.benchmarks.recordings.validation.alignment import (
    Estimate,
    FeatureLoader,
    compute_gram_matrix,
    estimate_slope,
    standardize_units,
)

MAX_LEVELS = 4
MAX_IMAGES_PER_LEVEL = 200
MAX_UNITS = 100
MIN_UNITS_FOR_POPULATION = 3
MIN_Z_SCORE = 6
# The similarity between levels, as a fraction of that within them, below which the units differ.
MIN_REPEAT_TRANSFER = 0.5
MIN_PIXEL_TRANSFER = 0.3
MAX_GAIN_CHANGE = 0.4  # as a fraction of the mean over the levels
MAX_MEAN_SHIFT = 1.0  # between two levels, in standard deviations of the responses
# Image properties that move each unit's mean response, as a new experiment would.
CATEGORY_WORDS = frozenset((*aliases.IMAGE_PROPERTY, "type", "kind", "animacy", "animate", "scene", "identity"))


@dataclass(frozen=True)
class Level:
    """The responses under one value of a factor.

    Attributes:
        images: The sampled rows of `TrialArray.trials`.
        halves: Shape (2, images, units): the means over the even and the odd repeats, or NaN.
    """

    images: np.ndarray
    halves: np.ndarray

    @property
    def means(self) -> np.ndarray:
        """The mean of the two `halves`, (images, units)."""
        return nan_mean(self.halves, 0)


def check_unit_identity(array: TrialArray, load_features: FeatureLoader, roles: RoleAssignments) -> None:
    """Refuse `array` if what it treats as one unit behaves as several."""
    units = np.arange(array.trials.shape[1])[:: (array.trials.shape[1] - 1) // MAX_UNITS + 1]
    trials = nan_mean(array.trials[:, units], 3)
    trials[np.isinf(trials)] = np.nan

    def load_row_features(rows: np.ndarray) -> np.ndarray:
        return load_features(array.image_indices[rows])

    row_roles = array.row_roles
    for name in roles.list_unassigned([*row_roles.repeat, *row_roles.image_properties, *row_roles.trial_properties]):
        level_codes = _spread_over_trials(array, array.row_columns[name], units)
        levels = [] if level_codes is None else _split_into_levels(trials, level_codes)
        _check_column(name, array, trials, levels, load_row_features, roles)
    are_repeats_stated = any(roles.get_user_role(name) in ("repeat", "ignore") for name in array.row_columns)
    if trials.shape[2] > 1 and roles.options.axes:
        roles.usage.keywords.add("axes")
    elif trials.shape[2] > 1 and not are_repeats_stated:
        _check_repeats(array, trials, load_row_features, roles)


def _check_column(
    name: str,
    array: TrialArray,
    trials: np.ndarray,
    levels: list[Level],
    load_features: FeatureLoader,
    roles: RoleAssignments,
) -> None:
    column, row_roles = array.row_columns[name], array.row_roles
    if name in row_roles.assumed_counters and not _are_confirmed_repeats(trials, levels):
        raise make_factor_error(name, column, roles)
    if len(levels) < 2:
        return
    if name in row_roles.trial_properties and _has_mean_shift(levels):
        raise make_factor_error(name, column, roles)
    if name in row_roles.image_properties:
        is_category = contains_word(name, CATEGORY_WORDS)
        difference = _find_difference(levels, load_features, max_baseline_variance=np.inf if is_category else 1)
        if not is_category and _have_different_units(levels):
            difference = "the sets of units differ"
    else:
        difference = _find_difference(levels, load_features)
    if difference:
        roles.descriptions.pop(name, None)
        sample = format_sample(pd.unique(column))
        problem = f"The same unit ids occur under several values of '{name}' ({sample}), between which {difference}."
        raise roles.make_ambiguity_error(problem, list_session_choices(name))


def _check_repeats(array: TrialArray, trials: np.ndarray, load_features: FeatureLoader, roles: RoleAssignments) -> None:
    """Compare the first with the second half of the repeats, and the even with the odd ones."""
    filled_fractions = (~np.isnan(trials)).mean((0, 1))
    repeats = np.arange(trials.shape[2])
    filled_count = (filled_fractions >= filled_fractions.max() / 2).sum()
    for partition in (2 * repeats >= filled_count, repeats % 2):
        levels = _split_into_levels(trials, np.broadcast_to(partition.astype(int), trials.shape))
        difference = _find_difference(levels, load_features) if len(levels) > 1 else None
        if difference:
            default_choice: Choice = {"axes": "stimuli,units,repeats"}, "they are repeats of the same units"
            problem = (
                f"The {trials.shape[2]} values for each image and unit were read as repeats, but {difference} between "
                "them. If they come from different experiments, give each as a separate session, or add a column "
                "'session'."
            )
            raise roles.make_ambiguity_error(problem, array.axis_choices or [default_choice])


def _spread_over_trials(array: TrialArray, column: np.ndarray, units: np.ndarray) -> np.ndarray | None:
    """Return the level of `column` for each image, unit and repeat, or −1. Return None if it is not a factor."""
    codes = factorize_columns(column)
    if not 1 <= codes.max() < len(codes) / MIN_ROWS_PER_LEVEL:
        return None
    positions = array.row_positions
    level_codes = np.full(positions.shape, -1)
    level_codes[positions.indices] = codes
    repeats_per_row = array.trials.shape[2] // positions.shape[2]
    return level_codes[:, positions.unit_groups[units]].repeat(repeats_per_row, axis=2)


def _split_into_levels(trials: np.ndarray, level_codes: np.ndarray) -> list[Level]:
    """Return the largest levels of (images, units, repeats) `trials`, where `level_codes` has the same shape."""
    level_codes = np.where(np.isnan(trials), -1, level_codes)
    sizes = np.bincount(level_codes[level_codes >= 0])
    levels = []
    for code in np.argsort(-sizes, kind="stable")[:MAX_LEVELS]:
        in_level = level_codes == code
        images = np.flatnonzero(in_level.any((1, 2)))
        if len(images) < MIN_ROWS_PER_LEVEL:
            continue
        # A fixed pseudo-random priority samples the same images in every level that has them.
        priorities = np.random.default_rng(0).permutation(len(trials))[images]
        images = np.sort(images[priorities.argsort()[:MAX_IMAGES_PER_LEVEL]])
        parities = in_level[images].cumsum(2) % 2
        halves = [np.where(in_level[images] & (parities == parity), trials[images], np.nan) for parity in (1, 0)]
        levels.append(Level(images, nan_mean(np.array(halves), 3)))
    return levels


def _find_difference(
    levels: list[Level], load_features: FeatureLoader, max_baseline_variance: float = 0.5
) -> str | None:
    """Describe how the units differ between `levels`, or return None if they may be the same."""
    if _compute_baseline_variance(levels) > max_baseline_variance:
        return "the units' mean responses change"
    within, between = _compare_same_images(levels)
    is_lost = _fails_to_transfer(within, between, MIN_REPEAT_TRANSFER)
    # Pixels are the weaker evidence, for when the repeats cannot be compared within and between levels.
    is_confirmed = between.value > MIN_Z_SCORE * between.standard_error and np.isfinite(within.standard_error)
    if not is_lost and not is_confirmed:
        is_lost = _fails_to_transfer(*_compare_similar_images(levels, load_features), MIN_PIXEL_TRANSFER)
    return "the units' tuning changes" if is_lost else None


def _fails_to_transfer(within: Estimate, between: Estimate, min_fraction: float) -> bool:
    is_significant = within.count_standard_errors_above(between) > MIN_Z_SCORE
    return is_significant and between.value < min_fraction * within.value and within.value > 0


def _compute_baseline_variance(levels: list[Level]) -> float:
    """Return the variance of the unit × level interaction beyond chance, relative to the variance within a level."""
    means = np.array([nan_mean(level.halves[0], 0) for level in levels])
    deviations = [level.halves[0] - mean for level, mean in zip(levels, means, strict=True)]
    variances = nan_mean(np.square(np.concatenate(deviations)), 0)
    is_usable = ~np.isnan(means).any(0) & (variances > 0)
    if is_usable.sum() < 2:
        return 0.0
    means = means[:, is_usable] - means[:, is_usable].mean(1, keepdims=True)
    profile = means.mean(0)
    interactions = means - profile
    # A moderate gain that all units share is a change of state, not of units.
    gains = (interactions @ profile / (profile @ profile + np.finfo(float).tiny)).clip(
        -MAX_GAIN_CHANGE, MAX_GAIN_CHANGE
    )
    residuals = interactions - gains[:, None] * profile
    dof = (len(levels) - 1) * (is_usable.sum() - 1)
    chance_variance = max(1 / len(level.images) for level in levels)
    return np.square(residuals).sum() / dof / variances[is_usable].mean() - 10 * chance_variance


def _isolate_tuning(responses: np.ndarray) -> np.ndarray:
    """Standardize (rows, units) `responses`, and remove what the population shares, such as noise or contrast."""
    scores = standardize_units(responses)
    is_known = scores != 0
    if is_known.any(0).sum() < MIN_UNITS_FOR_POPULATION:
        return scores
    population_means = scores.sum(1, keepdims=True) / is_known.sum(1, keepdims=True).clip(1)
    return np.where(is_known, scores - population_means, 0)


def _compare_same_images(levels: list[Level]) -> tuple[Estimate, Estimate]:
    """Return the covariance of two responses to one image: within a level, and between levels."""
    tunings = [[_isolate_tuning(half) for half in level.halves] for level in levels]
    within = [_average_products(*halves) for halves in tunings]
    between = []
    for first in range(len(levels)):
        for second in range(first):
            _, first_rows, second_rows = np.intersect1d(
                levels[first].images, levels[second].images, return_indices=True
            )
            between.append(_average_products(tunings[first][0][first_rows], tunings[second][0][second_rows]))
    return _estimate_mean(np.concatenate(within)), _estimate_mean(np.concatenate(between))


def _average_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each row's mean product over the units that are known in both arrays, for the rows that have any."""
    products = first * second
    counts = np.count_nonzero(products, axis=1)
    return products.sum(1)[counts > 0] / counts[counts > 0]


def _estimate_mean(values: np.ndarray) -> Estimate:
    if len(values) < MIN_ROWS_PER_LEVEL:
        return Estimate(0.0, np.inf)
    return Estimate(values.mean(), values.std() / np.sqrt(len(values)))


def _compare_similar_images(levels: list[Level], load_features: FeatureLoader) -> tuple[Estimate, Estimate]:
    """Return how well pixel similarity predicts response similarity: within a level, and between levels."""
    images = np.concatenate([level.images for level in levels])
    level_indices = np.repeat(np.arange(len(levels)), [len(level.images) for level in levels])
    features = [load_features(level.images) for level in levels]
    image_similarities = compute_gram_matrix(np.concatenate([rows - rows.mean(0) for rows in features]))
    tuning = np.concatenate([_isolate_tuning(level.means) for level in levels])
    is_known = (tuning != 0).astype(float)
    shared_unit_counts = is_known @ is_known.T
    response_similarities = tuning @ tuning.T / shared_unit_counts.clip(1)
    is_pair = (images[:, None] < images) & (shared_unit_counts > 0)
    is_within = level_indices[:, None] == level_indices
    within, between = (
        estimate_slope(image_similarities[mask], response_similarities[mask])
        for mask in (is_pair & is_within, is_pair & ~is_within)
    )
    return within, between


def _have_different_units(levels: list[Level]) -> bool:
    """Return whether the levels share some unit ids, but not all."""
    is_recorded = np.array([~np.isnan(level.means).all(0) for level in levels])
    level_counts = is_recorded.sum(0)
    return bool((level_counts > 1).any() and ((level_counts > 0) & (level_counts < len(levels))).any())


def _has_mean_shift(levels: list[Level]) -> bool:
    """Return whether the whole population responds much more under one level, as in another time bin."""
    scores = standardize_units(np.concatenate([level.halves[0] for level in levels]))
    level_scores = np.split(scores, np.cumsum([len(level.images) for level in levels])[:-1])
    means = [rows.sum() / max(1, np.count_nonzero(rows)) for rows in level_scores]
    return np.ptp(means) > MAX_MEAN_SHIFT + 3 / np.sqrt(min(map(len, level_scores)))


def _are_confirmed_repeats(trials: np.ndarray, levels: list[Level]) -> bool:
    """Return whether the levels are exchangeable, and share each unit's own tuning."""
    if len(levels) < 2 or trials.shape[1] < MIN_UNITS_FOR_POPULATION:
        return False
    between = _compare_same_images(levels)[1]
    statistics = summarize_slices(trials, stimulus_axis=0, axis=2)
    return between.value > MIN_Z_SCORE * between.standard_error and statistics.are_alike and not statistics.decays
