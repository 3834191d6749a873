"""Learning-rate schedules. They are functions of the recipe and the log, so a resumed run needs no further state."""

import math
from collections.abc import Sequence

from striate.model_zoo.training.recipe import Recipe

DECAY_FACTOR = 0.1
RETROFIT_WARM_UP_FRACTION = 0.05  # of the run; without warm-up, the first steps would destroy the pretrained weights


def compute_learning_rate(recipe: Recipe, selection_metrics: Sequence[float], epoch_progress: float) -> float:
    """Return the learning rate for one step.

    Args:
        recipe: The run's settings.
        selection_metrics: The selection metric of each completed epoch. Higher is better.
        epoch_progress: The completed fraction of the current epoch.
    """
    run_progress = (len(selection_metrics) + epoch_progress) / recipe.epochs
    learning_rate = _apply_schedule(recipe, selection_metrics, run_progress)
    warm_up_fraction = recipe.warm_up / recipe.epochs
    if not warm_up_fraction and recipe.uses_distillation:
        warm_up_fraction = RETROFIT_WARM_UP_FRACTION
    if warm_up_fraction:
        learning_rate *= min(1, run_progress / warm_up_fraction)
    return learning_rate


def _apply_schedule(recipe: Recipe, selection_metrics: Sequence[float], run_progress: float) -> float:
    """Return the learning rate before warm-up is applied."""
    if recipe.schedule == "cosine":
        return recipe.learning_rate * (1 + math.cos(math.pi * run_progress)) / 2
    if recipe.schedule == "step":
        return recipe.learning_rate * DECAY_FACTOR ** (len(selection_metrics) // recipe.drop_after)
    if recipe.schedule == "plateau":
        return recipe.learning_rate * DECAY_FACTOR ** _count_plateaus(selection_metrics, recipe.drop_after)
    return recipe.learning_rate


def _count_plateaus(selection_metrics: Sequence[float], max_stalled_epochs: int) -> int:
    """Return how many times more than `max_stalled_epochs` consecutive epochs passed without a new maximum."""
    best_metric = -math.inf
    stalled_epochs = 0
    plateau_count = 0
    for metric in selection_metrics:
        if metric > best_metric:
            best_metric = metric
            stalled_epochs = 0
        else:
            stalled_epochs += 1
        if stalled_epochs > max_stalled_epochs:
            stalled_epochs = 0
            plateau_count += 1
    return plateau_count
