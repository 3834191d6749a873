"""Tests of whether a classifier's outputs are in the order of their class names, on images of a few categories.

Accuracy is not a valid test: correctly ordered ImageNet networks can be at chance on small line drawings. However,
a category's outputs still respond more to its images than most other outputs do, unless the order is wrong.
"""

import numpy as np

from striate.benchmarks.activations.classifier import MIN_IMAGE_COUNT, SIGNIFICANCE_LEVEL

# The mean rank that pretrained ImageNet networks reach on Geirhos's images, and how far below it a single category may
# fall. With 16 categories the threshold is 0.77: six networks got at least 0.80, and wrong orders at most 0.74.
TYPICAL_RANK = 0.89
RANK_TOLERANCE = 0.48
MIN_Z_SCORE = 2.0


def are_outputs_selective(logits: np.ndarray, memberships: np.ndarray, truths: np.ndarray) -> bool:
    """Return whether each category's own outputs respond to its images more than most other outputs do.

    Args:
        logits: The classifier's outputs, (images, outputs).
        memberships: Whether each output belongs to each category, (categories, outputs).
        truths: The index of each image's category.
    """
    from scipy.stats import rankdata

    if len(truths) < MIN_IMAGE_COUNT:
        return True
    z_scores = _standardize_logits(logits)
    weights = memberships / memberships.sum(1, keepdims=True)
    ranks = []
    for category in np.unique(truths):
        selectivities = z_scores[truths == category].mean(0)
        normalized_ranks = (rankdata(selectivities) - 1) / (logits.shape[1] - 1)
        ranks.append(normalized_ranks @ weights[category])
    # With few outputs, noise alone often ranks them well.
    category_z_scores = z_scores @ weights.T
    margins = category_z_scores[np.arange(len(truths)), truths] - category_z_scores.mean(1)
    is_significant = margins.mean() * np.sqrt(len(truths)) > MIN_Z_SCORE * margins.std()
    min_mean_rank = TYPICAL_RANK - RANK_TOLERANCE / np.sqrt(len(ranks))
    return bool(is_significant and np.mean(ranks) >= min_mean_rank)


def _standardize_logits(logits: np.ndarray) -> np.ndarray:
    """Return each output's z-score over images, after removing each image's mean logit. A constant output gets 0."""
    centred = logits - logits.mean(1, keepdims=True)
    centred -= centred.mean(0)
    stds = centred.std(0)
    is_varying = stds > 1e-6 * np.abs(logits).max()
    return centred / np.where(is_varying, stds, np.inf)


def find_swapped_categories(answers: np.ndarray, truths: np.ndarray, category_count: int) -> dict[int, int]:
    """Return the modal answer for each category that the classifier consistently swaps with others.

    Ordinary errors are asymmetric, or are a minority. A closed cycle of majority answers indicates permuted outputs,
    even if all other categories are correct.

    Args:
        answers: The index of the category that was chosen for each image.
        truths: The index of each image's correct category.
        category_count: The number of categories.
    """
    from scipy import optimize, special

    confusions = np.zeros((category_count, category_count), dtype=int)
    np.add.at(confusions, (truths, answers), 1)
    is_majority = 2 * confusions > confusions.sum(1, keepdims=True)
    is_allowed = is_majority | np.eye(category_count, dtype=bool)
    categories, modal_answers = optimize.linear_sum_assignment(np.where(is_allowed, -confusions, np.inf))
    swapped = categories[modal_answers != categories]
    if not len(swapped):
        return {}
    swapped_count = confusions[swapped, modal_answers[swapped]].sum()
    correct_count = confusions[swapped, swapped].sum()
    p_value = special.bdtrc(swapped_count - 1, swapped_count + correct_count, 0.5)  # one-sided binomial test
    if p_value > SIGNIFICANCE_LEVEL:
        return {}
    return {int(category): int(modal_answers[category]) for category in swapped}
