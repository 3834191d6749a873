"""Duplicates leave each split's training set, and do not change its test set."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import ShuffleSplit

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.neural.regression import RegressionScorer


def build_recording(duplicate_groups, **fields):
    stimulus_count = len(duplicate_groups)
    stimuli = Stimuli([str(index) for index in range(stimulus_count)], [None] * stimulus_count, degrees=1)
    trials = np.random.default_rng(0).normal(size=(stimulus_count, 3, 1))
    return Recording(stimuli, trials, np.arange(3), duplicate_groups=np.array(duplicate_groups), **fields)


@given(st.lists(st.integers(0, 49), max_size=30))
def test_splits_match_brainscore_minus_duplicates_of_test_images(copied_indices):
    labels = np.array([*range(100), *copied_indices])
    splits = RegressionScorer(build_recording(labels), "pls").splits
    expected_splits = ShuffleSplit(10, train_size=0.9, random_state=1).split(labels)
    for split, (train, test) in zip(splits, expected_splits, strict=True):
        assert set(split.test) == set(test)
        assert set(split.train) == {index for index in train if labels[index] not in labels[test]}


def test_duplicates_across_groups_do_not_change_test_sets():
    labels, groups = np.arange(120) % 113, np.arange(120) // 3
    splits = RegressionScorer(build_recording(labels, groups=groups), "pls").splits
    expected_splits = RegressionScorer(build_recording(np.arange(120), groups=groups), "pls").splits
    for split, expected in zip(splits, expected_splits, strict=True):
        assert split.test.tolist() == expected.test.tolist()
        assert not set(labels[split.train]) & set(labels[split.test])


@pytest.mark.parametrize("copy_count", [2, 4, 30])
def test_many_copies_of_each_image_leave_most_of_training_set(copy_count):
    labels = np.tile(np.arange(50), copy_count)
    for split in RegressionScorer(build_recording(labels), "pls").splits:
        assert not set(labels[split.train]) & set(labels[split.test])
        assert len(split.train) > 0.75 * len(labels)


def test_bootstrap_draws_duplicates_together():
    labels = np.arange(60) % 55
    assert RegressionScorer(build_recording(labels), "pls").groups.tolist() == labels.tolist()


def test_content_hash_changes_only_with_splits():
    """Format 2 put the duplicates among the groups."""

    def has_format_2_hash(recording):
        return recording.compute_hash() == replace(recording, groups=recording.duplicate_groups).compute_hash()

    labels = np.arange(60) % 55
    assert has_format_2_hash(build_recording(np.arange(60)))
    assert has_format_2_hash(build_recording(labels, is_test=np.arange(60) < 10))
    assert not has_format_2_hash(build_recording(labels))
