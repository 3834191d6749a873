"""Cross-validation splits of the stimuli."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import ShuffleSplit

from striate.benchmarks.metrics.splits import make_inner_splits, make_stimulus_splits, shuffle_splits

GROUPINGS = (
    st.lists(st.integers(0, 12), min_size=30, max_size=80)
    .filter(lambda labels: len(set(labels)) > 6)
    .map(lambda labels: np.unique(labels, return_inverse=True)[1])
)


@given(st.integers(4, 700), st.sampled_from([0.5, 0.9]))
def test_splits_match_scikit_learn(sample_count, train_size):
    reference_splits = ShuffleSplit(10, train_size=train_size, random_state=1).split(np.zeros(sample_count))
    for actual, (train, test) in zip(shuffle_splits(sample_count, train_size), reference_splits, strict=True):
        assert list(actual.train) == list(train)
        assert list(actual.test) == list(test)


@given(GROUPINGS)
def test_outer_split_partitions_all_stimuli(groups):
    for outer in make_stimulus_splits(groups):
        assert sorted(np.concatenate(outer)) == list(range(len(groups)))


@given(GROUPINGS)
def test_no_test_group_leaks_into_a_training_set(groups):
    for outer in make_stimulus_splits(groups):
        for train, test in (outer, *make_inner_splits(outer, groups)):
            assert not set(groups[train]) & set(groups[test])
            assert set(train) <= set(outer.train)
