"""The learning-rate schedules against PyTorch's."""

import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.training.schedule import compute_learning_rate

ACCURACIES = [0.1, 0.2, 0.2, 0.15, 0.19, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]


@pytest.mark.parametrize("schedule", ["step", "plateau"])
def test_schedule_matches_pytorch(schedule):
    recipe = load_recipe("cnn2_relu_cifar10", {"schedule": schedule, "drop_after": 2})
    optimizer = torch.optim.SGD([torch.zeros(1)], recipe.learning_rate)
    reference = StepLR(optimizer, 2) if schedule == "step" else ReduceLROnPlateau(optimizer, "max", patience=2)
    for epoch, accuracy in enumerate(ACCURACIES):
        assert compute_learning_rate(recipe, ACCURACIES[:epoch], 0.5) == pytest.approx(optimizer.param_groups[0]["lr"])
        optimizer.step()
        if schedule == "plateau":
            reference.step(accuracy)
        else:
            reference.step()
