import numpy as np
import pytest
import torch
from torch import nn

import striate
from tests.support.environment import DATA_DIRECTORY, needs_data

CAT_INDEX = 3


def create_constant_classifier():
    """Return a CIFAR-10 classifier that always predicts the class cat."""
    head = nn.Linear(3, 10)
    head.weight.data.zero_()
    head.bias.data.copy_(torch.eye(10)[CAT_INDEX])
    return striate.Model(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head), striate.Preprocessing(32))


@needs_data
def test_chance_level_classifier_is_rejected():
    with pytest.raises(striate.StriateError, match="near chance"):
        striate.score(create_constant_classifier(), "CIFAR-10H")


@needs_data
def test_constant_classifier_scores_human_choice_fraction():
    choice_counts = np.load(DATA_DIRECTORY / "behavior-cifar10h/cifar10h-counts.npy")
    result = striate.score(create_constant_classifier(), "CIFAR-10H", allow_chance=True)
    assert result.raw == pytest.approx((choice_counts[:, CAT_INDEX] / choice_counts.sum(1)).mean())
    assert result.details["choices"] == choice_counts.sum()
    assert result.details["human_accuracy"] > 0.94  # holds only if the images are in the order of the counts
