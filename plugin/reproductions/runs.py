"""Training and formatting functions that the reproductions share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.training.loop import EpochCallback, run_recipe
from striate.model_zoo.training.recipe import Recipe
from striate.model_zoo.utils.errors import StriateError


def train_if_missing(
    recipe: Recipe, path: Path, source: Path | None, device: str | None, after_epoch: EpochCallback | None = None
) -> Path:
    """Train `recipe` unless the checkpoint `path` exists, and return `path`.

    Raises:
        StriateError: If the existing checkpoint was trained with other settings.
    """
    if not path.exists():
        run_recipe(recipe, path, source, device, after_epoch)
        return path
    _, metadata = load_checkpoint(path)
    # `start_from` is a path, which changes when the study's directory is moved.
    stored_recipe = replace(Recipe(**metadata.recipe), start_from=recipe.start_from)
    if stored_recipe.key != recipe.key:
        raise StriateError(f"{path} was trained with other settings. Remove its directory, or choose another `folder`.")
    return path


def format_mean_and_sd(values: Sequence[float], digits: int) -> str:
    """Format the mean of `values` with `digits` decimals, and their standard deviation if there are several."""
    mean = f"{fmean(values):.{digits}f}"
    return f"{mean} ± {stdev(values):.{digits}f}" if len(values) > 1 else mean
