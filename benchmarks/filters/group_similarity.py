"""The similarity of filters within groups, compared with that between groups. A group is consecutive filters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from striate.benchmarks.filters.bank import FilterBank
from striate.benchmarks.filters.details import GroupSummary
from striate.benchmarks.filters.selectivity import CELL_TYPES, FilterSelectivity
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError

DEFAULT_GROUP_SIZE = 8  # that of the divisive-normalization paper's first layer
PERMUTATION_COUNT = 10_000
MAX_BATCH_ELEMENTS = 1 << 22  # bounds the memory of the permutation test
COVERAGE_BIN_COUNT = 4  # of 45° each


def compute_orientation_similarity(selectivity: FilterSelectivity) -> np.ndarray:
    """Return (filters, filters) cos 2Δθ, weighted by both selectivities so that untuned filters contribute little."""
    vectors = selectivity.orientation_vectors
    normalizer = max(np.abs(vectors).mean() ** 2, 1e-12)
    return (vectors[:, None] * vectors.conj()).real / normalizer


def compute_profile_similarity(selectivity: FilterSelectivity) -> np.ndarray:
    """Return the (filters, filters) cosines between tuning profiles that are rotated to a common orientation."""
    profiles = selectivity.compute_profiles(align_orientations=True)
    return (profiles @ profiles.T).astype(float)


def compare_colour_tuning(a: FilterSelectivity, b: FilterSelectivity) -> np.ndarray:
    """Return the (filters of a, filters of b) cosines between colour power matrices.

    For filters with one colour axis each, that is cos² of the angle between the axes.
    """
    return _normalize_colour_power(a) @ _normalize_colour_power(b).T


def _normalize_colour_power(selectivity: FilterSelectivity) -> np.ndarray:
    vectors = selectivity.colour_power.reshape(-1, 9)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def compute_cell_type_similarity(selectivity: FilterSelectivity) -> np.ndarray:
    """Return a (filters, filters) matrix that is 1 for filters of the same cell type, and otherwise 0."""
    return (selectivity.cell_types[:, None] == selectivity.cell_types).astype(float)


SIMILARITY_MEASURES: dict[str, Callable[[FilterSelectivity], np.ndarray]] = {
    "orientation": compute_orientation_similarity,
    "kind": compute_profile_similarity,
    "colour": lambda selectivity: compare_colour_tuning(selectivity, selectivity),
    "cell_type": compute_cell_type_similarity,
}


def resolve_group_size(bank: FilterBank, requested_size: int | None) -> int:
    """Return `requested_size`, or else the model's or the default group size, if it splits `bank` into equal groups."""
    group_size = requested_size
    if group_size is None:
        group_size = bank.group_size or DEFAULT_GROUP_SIZE
    filter_count = len(bank)
    valid_sizes = [size for size in range(2, filter_count) if filter_count % size == 0]
    if group_size in valid_sizes:
        return group_size
    problem = f"The {filter_count} filters of {bank.layer} cannot be split into two or more groups of {group_size}."
    fix = (
        f"Set `group_size` to one of {', '.join(map(str, valid_sizes))}." if valid_sizes else "Choose another `layer`."
    )
    error_type = IncompatibleModelError if requested_size is None else StriateError
    raise error_type(f"{problem} {fix}")


@dataclass(frozen=True, kw_only=True)
class GroupContrast:
    """The mean similarity within and between groups, with a permutation test of their difference.

    Attributes:
        within: The mean over pairs of filters in the same group.
        between: The mean over all other pairs.
        effect_size: The difference, divided by the standard deviation over all pairs.
        p_value: One-sided.
        error: The jackknife standard error of the difference, over groups.
        interval: The 95% CI of the difference.
        null_differences: The (permutations,) differences under the null hypothesis.
    """

    within: float
    between: float
    effect_size: float
    p_value: float
    error: float
    interval: tuple[float, float]
    null_differences: np.ndarray

    @property
    def difference(self) -> float:
        """The mean similarity within groups, minus that between groups."""
        return self.within - self.between


def compute_group_contrast(
    similarity: np.ndarray, group_size: int, permutation_count: int = PERMUTATION_COUNT, seed: int = 0
) -> GroupContrast:
    """Return the contrast of the symmetric (filters, filters) `similarity`, for groups of `group_size`."""
    filter_count = len(similarity)
    group_count = filter_count // group_size
    pair_rows, pair_columns = np.triu_indices(group_size, 1)
    pair_similarities = similarity[np.triu_indices(filter_count, 1)]
    within_pair_count = group_count * len(pair_rows)
    between_pair_count = len(pair_similarities) - within_pair_count

    def compute_group_means(orders: np.ndarray) -> np.ndarray:
        """Return the (orders, groups) mean similarities, for (orders, filters) permutations."""
        members = orders.reshape(len(orders), group_count, group_size)
        flat_indices = members[..., pair_rows] * filter_count + members[..., pair_columns]
        return similarity.ravel()[flat_indices].mean(2)

    def compute_between_mean(within_mean: np.ndarray) -> np.ndarray:
        return (pair_similarities.sum() - within_mean * within_pair_count) / between_pair_count

    generator = np.random.default_rng(seed)
    batch_size = max(1, MAX_BATCH_ELEMENTS // within_pair_count)
    null_batches = []
    for start in range(0, permutation_count, batch_size):
        orders = np.tile(np.arange(filter_count), (min(batch_size, permutation_count - start), 1))
        null_batches.append(compute_group_means(generator.permuted(orders, axis=1)).mean(1))
    null_within = np.concatenate(null_batches)

    group_means = compute_group_means(np.arange(filter_count)[None])[0]
    within = group_means.mean()
    between = float(compute_between_mean(within))
    difference = within - between
    deviation = pair_similarities.std()
    tie_tolerance = 1e-6 * max(deviation, 1e-1)
    exceedance_count = np.count_nonzero(null_within >= within - tie_tolerance)
    error = _compute_jackknife_error(similarity, group_means)
    half_width = stats.t.ppf(0.975, group_count - 1) * error
    return GroupContrast(
        within=within,
        between=between,
        effect_size=difference / deviation if deviation > 1e-6 else 0.0,
        p_value=(1 + exceedance_count) / (1 + permutation_count),
        error=error,
        interval=(difference - half_width, difference + half_width),
        null_differences=null_within - compute_between_mean(null_within),
    )


def _compute_jackknife_error(similarity: np.ndarray, group_means: np.ndarray) -> float:
    """Return the standard error of within − between, where omitting a group changes both means."""
    group_count = len(group_means)
    group_size = len(similarity) // group_count
    block_means = similarity.reshape(group_count, group_size, group_count, group_size).mean((1, 3))
    between_means = (block_means.sum(1) - block_means.diagonal()) / (group_count - 1)
    between_weight = (group_count - 1) / (group_count - 2) if group_count > 2 else 0
    return float(stats.sem(group_means - 2 * between_means * between_weight))


def summarize_groups(selectivity: FilterSelectivity, group_size: int) -> list[GroupSummary]:
    """Return the cell-type purity and orientation coverage of each group."""
    revolutions = np.angle(selectivity.orientation_vectors) / (2 * np.pi)
    orientation_bins = np.rint(revolutions * COVERAGE_BIN_COUNT).astype(int) % COVERAGE_BIN_COUNT
    is_oriented = selectivity.is_oriented
    summaries = []
    for start in range(0, len(selectivity.bank), group_size):
        group = slice(start, start + group_size)
        fractions = [float(np.mean(selectivity.cell_types[group] == name)) for name in CELL_TYPES]
        coverage = None
        if not selectivity.bank.orientation_error:
            coverage = len(set(orientation_bins[group][is_oriented[group]])) / COVERAGE_BIN_COUNT
        cell_type = CELL_TYPES[np.argmax(fractions)]
        summaries.append(GroupSummary(cell_type=cell_type, purity=max(fractions), coverage=coverage))
    return summaries
