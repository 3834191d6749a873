"""Cross-validation splits of the stimuli, and the groups that a split must keep together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Brain-Score's defaults.
SPLIT_COUNT = 10
TRAIN_SIZE = 0.9
SEED = 1


class Split(NamedTuple):
    """The indices of the training stimuli and of the test stimuli. Some stimuli may be in neither."""

    train: np.ndarray
    test: np.ndarray


def shuffle_splits(sample_count: int, train_size: float = TRAIN_SIZE) -> list[Split]:
    """Return the splits of scikit-learn's `ShuffleSplit`, which Brain-Score uses and which takes a second to import."""
    generator = np.random.RandomState(SEED)
    test_count = sample_count - int(np.floor(train_size * sample_count))
    orders = (generator.permutation(sample_count) for _ in range(SPLIT_COUNT))
    return [Split(order[test_count:], order[:test_count]) for order in orders]


def make_stimulus_splits(groups: np.ndarray, train_size: float = TRAIN_SIZE) -> list[Split]:
    """Return Brain-Score's splits of entire `groups`, an array of shape (n_stimuli,) of labels from 0."""
    splits = []
    for train_groups, test_groups in shuffle_splits(int(groups.max()) + 1, train_size):
        train_indices = np.flatnonzero(np.isin(groups, train_groups))
        test_indices = np.flatnonzero(np.isin(groups, test_groups))
        splits.append(Split(train_indices, test_indices))
    return splits


def make_inner_splits(outer: Split, groups: np.ndarray, fold_count: int = 5) -> list[Split]:
    """Return a k-fold partition of `outer.train` that keeps `groups`, of shape (n_stimuli,), together."""
    train_groups, group_indices = np.unique(groups[outer.train], return_inverse=True)
    group_folds = np.random.RandomState(SEED).permutation(len(train_groups)) % fold_count
    folds = group_folds[group_indices]  # (n_train,)
    return [Split(outer.train[folds != fold], outer.train[folds == fold]) for fold in np.unique(folds)]


def remove_test_duplicates(split: Split, duplicate_groups: np.ndarray | None) -> Split:
    """Return `split` without the training stimuli that duplicate a test stimulus. Its test set is unchanged.

    Args:
        split: The indices of the stimuli.
        duplicate_groups: Array of shape (n_stimuli,), in which duplicates share a label. None if there are none.
    """
    if duplicate_groups is None:
        return split
    is_leaking = np.isin(duplicate_groups[split.train], duplicate_groups[split.test])
    return Split(split.train[~is_leaking], split.test)


def estimate_training_loss(duplicate_groups: np.ndarray) -> float:
    """Return the expected fraction of a training set that `remove_test_duplicates` removes."""
    _, group_indices, group_sizes = np.unique(duplicate_groups, return_inverse=True, return_counts=True)
    return float(1 - np.mean(TRAIN_SIZE ** (group_sizes[group_indices] - 1)))


def encode_labels(labels: np.ndarray) -> np.ndarray:
    """Encode `labels`, of shape (n_stimuli,), as integers from 0 in order of first appearance.

    With this order, labels that are all distinct get exactly Brain-Score's splits.
    """
    _, first_indices, label_indices = np.unique(labels, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[label_indices]


def merge_groupings(labellings: Sequence[np.ndarray]) -> np.ndarray:
    """Return the finest grouping that keeps together every group of every labelling.

    Args:
        labellings: Arrays of shape (n_stimuli,).

    Returns:
        Array of shape (n_stimuli,). For each stimulus, the lowest index in its group.
    """
    encodings = [np.unique(labels, return_inverse=True)[1] for labels in labellings]
    groups = np.arange(len(encodings[0]))
    while True:
        previous_groups = groups
        for codes in encodings:
            lowest_groups = np.full(codes.max() + 1, len(groups))
            np.minimum.at(lowest_groups, codes, groups)
            groups = lowest_groups[codes]
        if np.array_equal(groups, previous_groups):
            return groups
