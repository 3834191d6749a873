"""Ablations of the flagships' front end, measured only on data that the design search may use."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import transforms

from scripts.flagships import (
    BENCHMARK_GROUPS,
    PAGE,
    RESULTS_PATH,
    compare_paired_means,
    get_base_name,
    search_v1_layer,
    store_result,
)
from scripts.image_split import build_search_benchmark
from scripts.markdown_blocks import format_tables, replace_block
from striate.api import score
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result, Results
from striate.benchmarks.robustness.corruptions.constants import SEVERITIES, STANDARD_CORRUPTIONS
from striate.benchmarks.robustness.corruptions.transforms import Corrupt
from striate.model_zoo.architectures.front_ends import GaborBank
from striate.model_zoo.architectures.retrofit import chain_modules
from striate.model_zoo.checkpoint import load_pretrained_base
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.layers.v1_population import Population
from striate.model_zoo.model import Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.training.photographs import split_images
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.images import list_images
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import read_json
from striate.reproductions.divnorm_analyses import TUNING_BENCHMARK_IDS
from striate.reproductions.runs import train_if_missing
from striate.scoring.model_handle import ModelHandle

RECIPE_NAME = "resnet18_both"
SHORT_SCHEDULE = {"epochs": 1, "steps_per_epoch": 300, "batch_size": 16}
SYNSET_LENGTH = 9
CELL_BENCHMARK_GROUPS = ("tuned_columns", "held_out_columns")
# The label and the model settings of each variant.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "whole": ("Full design", {}),
    "optics": ("Without the optics", {"optics": 0}),
    "complex": ("Without the complex cells", {"complex_share": 0}),
    "simple": ("Without the simple cells", {"simple_share": 0}),
    "divnorm": ("Without DN in V1", {"divnorm": "none"}),
    "grouped": ("With the paper's DN in V1", {"divnorm": "grouped"}),
    "groups": ("With groups of 2 in V1", {"group_size": 2}),
    "later": ("Without the later DN", {"later_divnorm": []}),
}


def update_front_end_ablations(photographs: Path, output_directory: Path, only: list[str] | None = None) -> None:
    """Train each variant of the front end on a short schedule, and rewrite the ablation table.

    Each photograph's file name must start with its ImageNet synset.
    """
    base_handle = ModelHandle(get_base_name(RECIPE_NAME))
    images, labels = _load_validation_images(photographs)
    base_losses = _compute_losses(base_handle, images, labels)
    for name in only or ("base", *VARIANTS):
        log_status(name)
        if name == "base":
            handle = base_handle
            losses = base_losses
        else:
            handle = _train_variant(name, photographs, output_directory)
            losses = _compute_losses(handle, images, labels)
        layer, v1_raw = search_v1_layer(handle)
        tuning_results = cast(Results, score(handle.model, TUNING_BENCHMARK_IDS, layer))
        row = {
            "layer": layer,
            "v1": v1_raw,
            "tuning": fmean(result.raw for result in tuning_results),
            "clean": compare_paired_means(np.subtract, losses["clean"], base_losses["clean"]),
            "corruptions": compare_paired_means(np.divide, losses["corrupted"], base_losses["corrupted"]),
        }
        store_result("ingredients", name, row)
    replace_block(PAGE, "ingredients", format_front_end_block(read_json(RESULTS_PATH)))


def update_cell_ablations() -> None:
    """Score the untrained V1 layer of resnet50_cortex, its ablations and its controls, and rewrite their table."""
    preprocessing = Preprocessing()
    model_settings = load_recipe("resnet50_cortex").model
    create_population = partial(Population, model_settings["cells"], preprocessing.mean, preprocessing.std)
    with fork_rng(0):
        layers = {
            "The `cortex` cells": create_population(),
            "Without DN": create_population(divnorm=False),
            "Without complex cells": create_population(complex_cells=False),
            "Control: the fixed Gabor bank": GaborBank(),
            "Control: ResNet-50's plain stem": chain_modules(
                load_pretrained_base(model_settings["base"]), ["conv1", "bn1", "act1", "maxpool"]
            ),
        }
    for label, layer in layers.items():
        model = Model(nn.Sequential(OrderedDict(v1=layer)), preprocessing)
        row = {}
        for group in CELL_BENCHMARK_GROUPS:
            results = cast(Results, score(model, BENCHMARK_GROUPS[group], "v1"))
            row[group] = fmean(result.score for result in results)
        row["v1"] = cast(Result, score(model, build_search_benchmark(), "v1")).raw
        store_result("cells", label, row)
    replace_block(PAGE, "cells", format_cell_block(read_json(RESULTS_PATH)))


def _train_variant(name: str, photographs: Path, output_directory: Path) -> ModelHandle:
    _, model_settings = VARIANTS[name]
    overrides = SHORT_SCHEDULE | {f"model.{key}": value for key, value in model_settings.items()}
    recipe = load_recipe(RECIPE_NAME, overrides)
    return ModelHandle(train_if_missing(recipe, output_directory / f"{name}.safetensors", photographs, None))


def _load_validation_images(photographs: Path) -> tuple[Tensor, Tensor]:
    """Return the images that training holds out, as (1 + corruptions, images, 3, 224, 224), and their class indices.

    Version 0 is clean. Within each corruption, the images cycle through the severities.
    """
    _, image_files = split_images(list_images(photographs), load_recipe(RECIPE_NAME))
    resize_and_crop = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.PILToTensor()])
    clean_images = torch.stack([resize_and_crop(image_file.open().convert("RGB")) for image_file in image_files])
    versions = clean_images.repeat(1 + len(STANDARD_CORRUPTIONS), 1, 1, 1, 1)
    for version_index, corruption in enumerate(STANDARD_CORRUPTIONS, 1):
        for severity in SEVERITIES:
            image_slice = slice((severity + version_index) % len(SEVERITIES), None, len(SEVERITIES))
            corrupted_images = Corrupt(corruption, severity)(clean_images[image_slice])
            versions[version_index, image_slice] = cast(Tensor, corrupted_images)
    synsets = [Path(image_file.name).name[:SYNSET_LENGTH] for image_file in image_files]
    return versions, torch.tensor([load_imagenet_synsets().index(synset) for synset in synsets])


def _compute_losses(handle: ModelHandle, images: Tensor, labels: Tensor) -> dict[str, np.ndarray]:
    """Return each image's "clean" cross-entropy and "corrupted" error rate. Clean accuracy would be too noisy."""
    runner = handle.load_runner()
    with runner.inference_context(), torch.autocast(runner.device.type, torch.bfloat16):
        batches = images.flatten(0, 1).movedim(1, -1).split(runner.batch_size)
        logits = torch.cat([cast(Tensor, runner.forward(Preprocessing().standardize(batch))) for batch in batches])
    logits = logits.float().cpu().unflatten(0, images.shape[:2])
    is_corrupted_error = logits[1:].argmax(2) != labels
    return {
        "clean": functional.cross_entropy(logits[0], labels, reduction="none").numpy(),
        "corrupted": is_corrupted_error.numpy().mean(axis=0),
    }


def format_cell_block(results: Mapping[str, Any]) -> str:
    """Return the table of the V1 layer's ablations, from the stored `results`."""
    header = ["V1 layer", "13 tuned columns", "2 held-out columns", "V1 responses on the searched half, raw"]
    rows = [
        [label, row["tuned_columns"], row["held_out_columns"], row["v1"]] for label, row in results["cells"].items()
    ]
    return format_tables([Table("", header, rows)])


def format_front_end_block(results: Mapping[str, Any]) -> str:
    """Return the table of the front end's ablations, from the stored `results`."""
    labels = {"base": "ResNet-18"} | {name: label for name, (label, _) in VARIANTS.items()}
    header = ["Variant", "V1 layer", "V1, raw", "Tuning", "Clean cross-entropy minus the base's", "Corrupted error"]
    rows = []
    for name, label in labels.items():
        row = results["ingredients"].get(name)
        if row is None:
            continue
        clean = "{:+.2f} [{:+.2f}, {:+.2f}]".format(row["clean"]["change"], *row["clean"]["interval"])
        corrupted = "{:.3f}× [{:.3f}, {:.3f}]".format(row["corruptions"]["change"], *row["corruptions"]["interval"])
        rows.append([label, f"`{row['layer']}`", row["v1"], row["tuning"], clean, corrupted])
    return format_tables([Table("", header, rows)])
