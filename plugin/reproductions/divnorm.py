"""Reproduction of the divisive-normalization paper's tables. Each completed run is recorded in results.json."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from striate.benchmarks.presentation.figure_files import save_figure
from striate.benchmarks.presentation.style import use_style
from striate.benchmarks.presentation.tables import Table
from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.training.loop import LOG_SUFFIX
from striate.model_zoo.training.recipe import Recipe, load_recipe
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.storage import Json, lock_file, read_cache_entry, write_json
from striate.reporting.plots import plot
from striate.reproductions import divnorm_analyses as analyses
from striate.reproductions import divnorm_figures as figures
from striate.reproductions.runs import format_mean_and_sd, train_if_missing

DATA_SETS = ("cifar10", "cifar100", "tiny-imagenet", "imagenet")
SHORT_SUFFIX = "_short"  # the keys of stored runs omit it
QUICK_OVERRIDES = {"epochs": 1, "batch_size": 16}


@dataclass(frozen=True)
class Row:
    """One row of a table: a recipe, and how it is run.

    Attributes:
        base_name: A built-in recipe, which the row runs if it has no `suffix`.
        paper_accuracy: The paper's top-1 accuracy in percent, as it is printed.
        seed_count: The number of seeds to train.
        suffix: With `base_name`, it names the built-in variant of that recipe that the row runs.
        is_shortened: Whether the variant trains less than the paper did.
        has_learning_curve: Whether the training log is stored and plotted.
    """

    base_name: str
    paper_accuracy: str = "–"
    seed_count: int = 1
    suffix: str = ""
    is_shortened: bool = False
    has_learning_curve: bool = False

    @property
    def name(self) -> str:
        """The row's recipe, which `striate train` accepts."""
        return self.base_name + self.suffix

    def get_run_key(self, seed: int) -> str:
        """Return the key of one seed's record in results.json, which is also its checkpoint's stem."""
        return f"{self.name.removesuffix(SHORT_SUFFIX)}_seed{seed}"

    def build_recipe(self, seed: int, quick: bool) -> Recipe:
        """Return the recipe for one seed."""
        # `Recipe.key` hashes the name and the description, and stored runs have those of the base recipe.
        base = load_recipe(self.base_name)
        overrides: dict[str, Any] = {"name": base.name, "description": base.description, "seed": seed}
        if quick:
            overrides |= QUICK_OVERRIDES
        return load_recipe(self.name, overrides)


def _build_rows(name_template: str, paper_accuracies: dict[str, str], **settings: Any) -> list[Row]:
    """Return a row for each variant in `paper_accuracies`, whose recipe is `name_template` with that variant."""
    return [Row(name_template.format(variant), accuracy, **settings) for variant, accuracy in paper_accuracies.items()]


EXPERIMENTS = {
    "Table 1: the two-layer net on CIFAR-10": _build_rows(
        "cnn2_{}_cifar10",
        {"relu": "69.5", "relu_divnorm": "70.5", "relu_divnorm_nobn": "63.3", "divnorm": "73.1"},
        seed_count=4,
    ),
    "Appendix C: the second layer's group size, 2^⌊6p⌋, where Table 1 has p = 0.5": [
        Row("cnn2_divnorm_cifar10", suffix=f"_p{p:g}") for p in (0.0, 0.34, 0.7, 1.0)
    ],
    "The paper's two proposals, and the transformer's baseline": [
        Row(name) for name in ("cnn2_recurrent_cifar10", "vit_divnorm_cifar10", "vit_cifar10")
    ],
    "Table 1: AlexNet on CIFAR-100": _build_rows(
        "alexnet_{}_cifar100",
        {"relu": "57.9", "relu_miller": "58.6", "relu_divnorm": "60.6", "relu_divnorm_nobn": "51.6", "divnorm": "62.7"},
        suffix=SHORT_SUFFIX,
        is_shortened=True,
    ),
    "Table 1 for longer: AlexNet with half its channels, for 20 epochs": _build_rows(
        "alexnet_{}_cifar100",
        {"relu": "57.9", "relu_divnorm": "60.6", "divnorm": "62.7"},
        suffix="_narrow",
        is_shortened=True,
        has_learning_curve=True,
    ),
    "The same in the authors' released configuration": _build_rows(
        "alexnet_{}_cifar100",
        {"relu": "57.9", "relu_divnorm": "60.6"},
        suffix="_released_narrow",
        is_shortened=True,
    ),
    "Table 2: AlexNet on ImageNet": _build_rows(
        "alexnet_{}_imagenet",
        {"relu": "58.5", "relu_miller": "61.3", "relu_shared": "61.2", "relu_divnorm": "61.3", "divnorm": "62.3"},
    ),
    "Table 3: VGG-16 on ImageNet": _build_rows("vgg16_{}_imagenet", {"relu": "70.8", "relu_divnorm": "72.7"}),
    "AlexNet's convolutions on Tiny ImageNet": [
        Row("alexnet_relu_tiny", seed_count=3),
        Row("alexnet_divnorm_tiny", seed_count=3),
        Row("alexnet_relu_tiny_groupinit"),
        Row("alexnet_divnorm_tiny_groupinit"),
        Row("alexnet_divnorm_tiny_groups32"),
    ],
}


def reproduce(
    directory: Path,
    seeds: int = 4,
    device: str | None = None,
    quick: bool = False,
    data: Mapping[str, Path] | None = None,
    overwrite: bool = False,
) -> list[Table]:
    """Train each row whose data set is given and whose result is missing, and return the tables.

    Training goes seed by seed, so that every row has one result before any has two.

    Args:
        directory: The output directory for checkpoints, figures and results.json.
        seeds: The maximum number of seeds for each row.
        device: cpu, cuda, cuda:N or mps. By default, the fastest one available.
        quick: Whether to shorten each run to one epoch.
        data: The path of each available data set, by its name in `DATA_SETS`.
        overwrite: Whether to replace existing files that striate did not write.
    """
    data = data or {}
    for name in data:
        if name not in DATA_SETS:
            raise make_unknown_name_error("data set", name, DATA_SETS)
    study = _Study(directory, device, quick, overwrite)
    results = study.read_results()
    rows = list(itertools.chain.from_iterable(EXPERIMENTS.values()))
    for seed, row in itertools.product(range(seeds), rows):
        if seed >= row.seed_count:
            continue
        recipe = row.build_recipe(seed, quick)
        run_key = row.get_run_key(seed)
        is_up_to_date = results["runs"].get(run_key, {}).get("recipe") == recipe.key
        if recipe.data in data and not is_up_to_date:
            record = study.run_recipe(recipe, run_key, data[recipe.data], row.has_learning_curve)
            with study.edit_results() as results:
                results["runs"][run_key] = record

    runs = results["runs"]
    study.save_learning_curves(runs)
    if analyses.has_enough_seeds(runs):
        relu_paths = study.list_checkpoints(runs, analyses.RELU_RECIPE)
        divnorm_paths = study.list_checkpoints(runs, analyses.DIVNORM_RECIPE)
        if all(path.exists() for path in relu_paths + divnorm_paths):  # otherwise the stored intervals are kept
            intervals = analyses.compute_population_intervals(relu_paths, divnorm_paths, device)
            with study.edit_results() as results:
                results["population_intervals"] = intervals
        study.save_analysis_figures(runs)
    return [*build_tables(results), *analyses.build_tables(results).values()]


@dataclass(frozen=True)
class _Study:
    """The files in the output directory of `reproduce`, and the options with which they are written."""

    directory: Path
    device: str | None
    quick: bool
    overwrite: bool

    def get_path(self, stem: str, extension: str) -> Path:
        """Return the path of a file that differs between quick and full runs."""
        suffix = "_quick" if self.quick else ""
        return self.directory / f"{stem}{suffix}.{extension}"

    def list_checkpoints(self, runs: analyses.Runs, recipe_name: str) -> list[Path]:
        """Return the checkpoint path of each scored seed of a recipe."""
        return [self.get_path(run_key, "safetensors") for run_key in analyses.get_scores_by_run(runs, recipe_name)]

    def read_results(self) -> Json:
        """Return the results so far. New runs are merged into them, so none is ever lost."""
        path = self.get_path("results", "json")
        results = read_cache_entry(path)
        if results is not None and isinstance(results.get("runs"), dict):
            return results
        if path.exists() and not self.overwrite:
            raise StriateError(
                f"{path} exists, and is not a study summary that striate wrote. "
                "Choose another `folder`, or pass `overwrite=True` to replace it."
            )
        return {"quick": self.quick, "runs": {}}

    @contextlib.contextmanager
    def edit_results(self) -> Iterator[Json]:
        """Read the results and write them back under a lock, since another process may be running other rows."""
        path = self.get_path("results", "json")
        with lock_file(path):
            results = self.read_results()
            yield results
            write_json(path, results)

    def run_recipe(self, recipe: Recipe, run_key: str, data_path: Path, has_learning_curve: bool) -> Json:
        """Train `recipe` unless its checkpoint exists, and return the run's record for results.json."""
        checkpoint = train_if_missing(recipe, self.get_path(run_key, "safetensors"), data_path, self.device)
        _, metadata = load_checkpoint(checkpoint)
        record = {"recipe": recipe.key, **metadata.metrics}
        if has_learning_curve:
            log_lines = checkpoint.with_suffix(LOG_SUFFIX).read_text(encoding="utf-8").splitlines()
            record["curve"] = [json.loads(line) for line in log_lines]
        if recipe.data == "tiny-imagenet" and not self.quick:
            record["scores"] = analyses.score_checkpoint(checkpoint, data_path, self.device)
            figure_path = self.directory / "filters" / f"{run_key}.png"
            plot("filters", checkpoint, output=figure_path, overwrite=self.overwrite)
        return record

    def save_learning_curves(self, runs: analyses.Runs) -> None:
        """Write curves.png, if any run has a learning curve."""
        logs = {key.removesuffix("_seed0"): record["curve"] for key, record in runs.items() if "curve" in record}
        if logs:
            with use_style():
                save_figure(figures.plot_learning_curves(logs), self.get_path("curves", "png"), self.overwrite)

    def save_analysis_figures(self, runs: analyses.Runs) -> None:
        """Write brain.png, grouping.png and corruptions.png."""
        with use_style():
            figures_by_name = {
                "brain.png": figures.plot_scores_by_seed(analyses.compute_brain_effects(runs)),
                "grouping.png": figures.plot_grouping_by_run(analyses.get_scores_by_run(runs)),
                "corruptions.png": figures.plot_corruption_effects(analyses.compute_corruption_effects(runs)),
            }
            for name, figure in figures_by_name.items():
                save_figure(figure, self.directory / name, self.overwrite)


def build_tables(results: Mapping[str, Any]) -> list[Table]:
    """Return a table for each of `EXPERIMENTS`, from the content of results.json."""
    header = ["Recipe", "Paper, %", "Ours, % (mean ± SD)", "Seeds", "Status"]
    return [Table(title, header, [_format_row(row, results) for row in rows]) for title, rows in EXPERIMENTS.items()]


def _format_row(row: Row, results: Mapping[str, Any]) -> list[Any]:
    records = [results["runs"].get(row.get_run_key(seed), {}) for seed in range(row.seed_count)]
    accuracies = [100 * record["test_accuracy"] for record in records if "test_accuracy" in record]
    if not accuracies:
        return [row.name, row.paper_accuracy, None, 0, "not run"]
    status = "shortened" if row.is_shortened or results["quick"] else "run in full"
    return [row.name, row.paper_accuracy, format_mean_and_sd(accuracies, 1), len(accuracies), status]
