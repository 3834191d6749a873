"""Reproduction of Bergstra & Bengio (2009). Every checkpoint is kept, so an interrupted reproduction resumes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

from striate.benchmarks.catalogue import find_benchmark
from striate.benchmarks.digits.features import extract_features
from striate.benchmarks.digits.fine_tuning import fine_tune_and_predict
from striate.benchmarks.filters.selectivity import compute_phase_offsets
from striate.benchmarks.presentation.figure_files import save_figure
from striate.benchmarks.presentation.tables import Table
from striate.model_zoo.checkpoint import CheckpointMetadata, load_checkpoint, save_checkpoint
from striate.model_zoo.datasets.mnist import load_mnist
from striate.model_zoo.layers import ComplexCell
from striate.model_zoo.training.recipe import Recipe, load_recipe
from striate.model_zoo.utils.overwrite_guard import reserve_output
from striate.model_zoo.utils.storage import Json, encode_json
from striate.reporting.plots import plot
from striate.reproductions.runs import format_mean_and_sd, train_if_missing
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_model

# The keys of these dictionaries are also keys of results.json.
PRETRAINING_RECIPES = {"MIXED movies": "complexcell_mixed_movies", "MNIST movies": "complexcell_mnist_movies"}
SUPERVISED_RECIPES = {"random weights": "complexcell_mnist", "sigmoidal net": "sigmoid_mnist"}
# The paper's test errors in percent: with all labels, and with 100 labels after each 10,000 steps of pretraining.
PAPER_ERRORS_ALL_LABELS = {"random weights": 1.56, "MIXED movies": 1.34, "MNIST movies": 1.37, "sigmoidal net": 1.8}
PAPER_ERRORS_100_LABELS = {
    "MIXED movies": (23.1, 21.2, 20.8, 20.8, 20.6, 20.6),
    "MNIST movies": (23.1, 19.0, 18.7, 18.8, 18.4, 18.6),
}
STEP_HEADER = ["0 steps", "10,000", "20,000", "30,000", "40,000", "50,000"]
LABEL_DRAW_COUNT = 10
SHIFTS_PX = (1, 2, 3)
SHIFTED_DIGIT_COUNT = 2000
QUICK_PRETRAINING_OVERRIDES = {"steps_per_epoch": 50}
QUICK_SUPERVISED_OVERRIDES = {"epochs": 1, "batch_size": 500}


@dataclass(frozen=True)
class SeedRuns:
    """The checkpoints of one seed. Each is trained on first use."""

    directory: Path
    seed: int
    device: str | None = None
    quick: bool = False

    def pretrain(self, movie_set: str) -> list[Path]:
        """Pretrain on `movie_set`, and return the checkpoints at initialization and after each epoch."""
        recipe = self._load_recipe(PRETRAINING_RECIPES[movie_set], QUICK_PRETRAINING_OVERRIDES)
        paths = [self._get_path(f"{recipe.name}_epoch{epoch}") for epoch in range(recipe.epochs + 1)]

        def save_epoch(epoch: int, module: nn.Module, metadata: CheckpointMetadata) -> None:
            save_checkpoint(paths[epoch], module, metadata)
            if epoch == 1:
                save_checkpoint(paths[0], metadata.build_module(), replace(metadata, images_seen=[]))

        train_if_missing(recipe, self._get_path(recipe.name), None, self.device, save_epoch)
        return paths

    def train_supervised(self, condition: str) -> Path:
        """Train on all labels, and return the checkpoint. `condition` is a key of `PAPER_ERRORS_ALL_LABELS`."""
        if condition in SUPERVISED_RECIPES:
            run_name = SUPERVISED_RECIPES[condition]
            recipe = self._load_recipe(run_name, QUICK_SUPERVISED_OVERRIDES)
        else:
            run_name = f"{PRETRAINING_RECIPES[condition]}_finetuned"
            recipe = self._load_recipe("complexcell_finetuned_mnist", QUICK_SUPERVISED_OVERRIDES)
            recipe = replace(recipe, start_from=str(self.pretrain(condition)[-1]))
        return train_if_missing(recipe, self._get_path(run_name), None, self.device)

    def _load_recipe(self, name: str, quick_overrides: Mapping[str, Any]) -> Recipe:
        overrides = quick_overrides if self.quick else {}
        return load_recipe(name, {"seed": self.seed, **overrides})

    def _get_path(self, run_name: str) -> Path:
        suffix = "_quick" if self.quick else ""
        return self.directory / f"seed{self.seed}{suffix}" / f"{run_name}.safetensors"


def measure_error(path: Path, benchmark_id: str, device: str | None) -> float:
    """Return a checkpoint's test error on an MNIST benchmark, in percent."""
    result = score_model(ModelHandle(path, device=device), find_benchmark(benchmark_id))
    return 100 * (1 - result.score)


def measure_errors_by_draw(path: Path, draw_count: int, device: str | None) -> list[float]:
    """Return the test error in percent after fine-tuning on each of `draw_count` random sets of 100 digits.

    The protocol is otherwise that of MNIST-100. The sets are not class-balanced, and are the same for all checkpoints.
    """
    runner = ModelHandle(path, device=device).load_runner()
    training_set = load_mnist("train")
    test_set = load_mnist("test")
    errors = []
    for draw_index in range(draw_count):
        indices = torch.randperm(len(training_set), generator=torch.Generator().manual_seed(draw_index))[:100]
        predictions = fine_tune_and_predict(runner, "cells", training_set.select_images(indices), test_set.pixels)
        error_count = int((predictions != test_set.labels).sum())
        errors.append(100 * error_count / len(test_set))
    return errors


def measure_phase_offsets(path: Path) -> list[float]:
    """Return the median phase offset in degrees within the excitatory filter pairs, and within the inhibitory ones."""
    module, _ = load_checkpoint(path)
    cells = module.get_submodule("cells")
    assert isinstance(cells, ComplexCell)
    _, excitatory, inhibitory = cells.split_filters()
    medians = []
    for pairs in (excitatory, inhibitory):
        first_filters, second_filters = pairs.detach().unflatten(2, (28, 28)).numpy()
        medians.append(float(np.median(compute_phase_offsets(first_filters, second_filters))))
    return medians


def measure_shift_invariance(path: Path, device: str | None) -> list[float]:
    """Return, for each of `SHIFTS_PX`, the correlation between a cell's responses to digits and to shifted digits.

    Each correlation is averaged over cells and over the four directions.
    """
    runner = ModelHandle(path, device=device).load_runner()
    digits = load_mnist("train").pixels[:SHIFTED_DIGIT_COUNT]

    def compute_z_scores(images: torch.Tensor) -> torch.Tensor:
        rates = extract_features(runner, "cells", images)
        return (rates - rates.mean(0)) / rates.std(0, correction=0)

    unshifted = compute_z_scores(digits)
    mean_correlations = []
    for shift_px in SHIFTS_PX:
        correlations = []
        for axis, sign in itertools.product((1, 2), (1, -1)):
            shifted = compute_z_scores(digits.roll(sign * shift_px, axis))
            correlations.append(float((unshifted * shifted).mean(0).nanmean()))
        mean_correlations.append(fmean(correlations))
    return mean_correlations


def reproduce(
    directory: Path, seeds: int = 3, device: str | None = None, quick: bool = False, overwrite: bool = False
) -> list[Table]:
    """Run the experiments that are not yet complete, and return the tables.

    Args:
        directory: The output directory for checkpoints, figures and results.json.
        seeds: The number of seeds for each experiment.
        device: cpu, cuda, cuda:N or mps. By default, the fastest one available.
        quick: Whether to shorten each run to a few steps.
        overwrite: Whether to replace existing files that striate did not write.
    """
    results_file = reserve_output(directory / "results.json", "study summary", overwrite=overwrite)
    seed_runs = [SeedRuns(directory, seed, device, quick) for seed in range(seeds)]
    paths_by_stage = {"before pretraining": [runs.pretrain("MIXED movies")[0] for runs in seed_runs]}
    for movie_set in PRETRAINING_RECIPES:
        paths_by_stage[movie_set] = [runs.pretrain(movie_set)[-1] for runs in seed_runs]
    paths_by_stage["labels alone"] = [runs.train_supervised("random weights") for runs in seed_runs]

    results = _measure_results(seed_runs, paths_by_stage, device, quick)
    results_file.write_bytes(encode_json(results))
    title_suffix = " (shortened)" if quick else ""
    for stage in [*PRETRAINING_RECIPES, "labels alone"]:
        figure = plot("triples", paths_by_stage[stage][0], title=f"Cells trained on {stage}{title_suffix}")
        save_figure(figure, directory / f"{stage.lower().replace(' ', '-')}.png", overwrite)
    return build_tables(results)


def _measure_results(
    seed_runs: Sequence[SeedRuns], paths_by_stage: Mapping[str, Sequence[Path]], device: str | None, quick: bool
) -> Json:
    """Return the content of results.json. `paths_by_stage` has a checkpoint for each seed."""
    all_label_errors = {}
    for condition in PAPER_ERRORS_ALL_LABELS:
        checkpoints = [runs.train_supervised(condition) for runs in seed_runs]
        all_label_errors[condition] = [measure_error(path, "MNIST-top1", device) for path in checkpoints]

    draw_count = 1 if quick else LABEL_DRAW_COUNT
    first_100_errors: dict[str, list[list[float]]] = {}  # each of shape (seeds, epochs + 1)
    random_100_errors = {}  # for the first seed, each of shape (epochs + 1, draws)
    for movie_set in PRETRAINING_RECIPES:
        checkpoints_by_seed = [runs.pretrain(movie_set) for runs in seed_runs]
        first_100_errors[movie_set] = []
        for checkpoints in checkpoints_by_seed:
            first_100_errors[movie_set].append([measure_error(path, "MNIST-100", device) for path in checkpoints])
        random_100_errors[movie_set] = [
            measure_errors_by_draw(path, draw_count, device) for path in checkpoints_by_seed[0]
        ]

    phase_offsets = {}
    shift_invariance = {}
    for stage, paths in paths_by_stage.items():
        phase_offsets[stage] = [measure_phase_offsets(path) for path in paths]
        shift_invariance[stage] = [measure_shift_invariance(path, device) for path in paths]
    return {
        "shortened": quick,
        "all_labels": all_label_errors,
        "100_labels": first_100_errors,
        "100_drawn_labels": random_100_errors,
        "phase_offsets": phase_offsets,
        "shift_invariance": shift_invariance,
    }


def build_tables(results: Mapping[str, Any]) -> list[Table]:
    """Return the tables for the content of results.json."""
    seed_count = len(results["all_labels"]["random weights"])
    caption = f"mean ± SD over {seed_count} seeds"
    pretraining_heading = "Pretraining"
    if results["shortened"]:
        caption = f"SHORTENED training; {caption}"
        pretraining_heading = "Pretraining (of the full run's steps)"

    all_label_rows = [
        [condition, str(PAPER_ERRORS_ALL_LABELS[condition]), format_mean_and_sd(errors, 2)]
        for condition, errors in results["all_labels"].items()
    ]
    phase_rows = [[stage, *_format_columns(offsets, 0)] for stage, offsets in results["phase_offsets"].items()]
    shift_rows = [[stage, *_format_columns(values, 2)] for stage, values in results["shift_invariance"].items()]
    return [
        Table(f"Test error with all labels, % ({caption})", ["Start", "Paper", "Ours"], all_label_rows),
        Table(
            f"Table 1: test error with 100 labels, % ({caption}, or over the draws for the first seed)",
            [pretraining_heading, *STEP_HEADER],
            _build_100_label_rows(results),
        ),
        Table(
            f"Median phase offset within a quadratic pair, in degrees; 90 is quadrature ({caption})",
            ["Cells", "Excitatory", "Inhibitory"],
            phase_rows,
        ),
        Table(
            f"Shift invariance: a cell's correlation between digits and shifted digits ({caption})",
            ["Cells", *(f"{shift_px} px" for shift_px in SHIFTS_PX)],
            shift_rows,
        ),
    ]


def _build_100_label_rows(results: Mapping[str, Any]) -> list[list[str]]:
    """Return four rows for each movie set, with a column for each amount of pretraining."""
    rows = []
    for movie_set, errors_by_seed in results["100_labels"].items():
        errors_by_epoch = results["100_drawn_labels"][movie_set]
        errors_by_draw = np.transpose(errors_by_epoch).tolist()
        error_ranges = [f"{min(errors):.1f}–{max(errors):.1f}" for errors in errors_by_epoch]
        rows += [
            [f"{movie_set}, paper", *map(str, PAPER_ERRORS_100_LABELS[movie_set])],
            [f"{movie_set}, the first 100", *_format_columns(errors_by_seed, 1)],
            [f"{movie_set}, {len(errors_by_draw)} random draws", *_format_columns(errors_by_draw, 1)],
            [f"{movie_set}, the best draw to the worst", *error_ranges],
        ]
    return rows


def _format_columns(matrix: Sequence[Sequence[float]], digits: int) -> list[str]:
    """Format the mean and standard deviation of each column of `matrix`."""
    return [format_mean_and_sd(column, digits) for column in zip(*matrix, strict=True)]
