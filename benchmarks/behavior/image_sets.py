"""Readers for the 17 image sets of Geirhos et al. (2021), with their human trials."""

import csv
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NoReturn

import numpy as np

from striate.benchmarks.behavior.consistency import HumanResponses, tabulate_trials
from striate.benchmarks.behavior.release_images import parse_image_id
from striate.model_zoo.utils.errors import ResourceUnavailableError
from striate.model_zoo.utils.images import ImageFile


@dataclass(frozen=True)
class ImageSet:
    """The images of one set, and the human trials on them.

    Attributes:
        files: The images.
        truths: The correct category of each image, (images,). For cue conflict, it is that of the shape.
        human_responses: Each subject's accuracy on each image.
    """

    files: Sequence[ImageFile]
    truths: np.ndarray
    human_responses: HumanResponses


def read_texture_shape_set(paths: Mapping[str, Path]) -> ImageSet:
    """Read the edge, silhouette or cue-conflict set, from the `paths` of its files by their repository names."""
    image_paths = [PurePosixPath(name) for name in paths if name.endswith(".png")]
    files = [ImageFile(str(path), paths[str(path)].read_bytes) for path in image_paths]
    truths = np.array([path.parent.name for path in image_paths])
    trials = _read_trials(path for name, path in paths.items() if name.endswith(".csv"))
    indices_by_name = {path.name: index for index, path in enumerate(image_paths)}
    image_indices = [indices_by_name[trial["imagename"].rpartition("_")[2]] for trial in trials]
    return ImageSet(files, truths, _tabulate_responses(trials, image_indices, np.zeros(len(trials)), truths))


def read_release_trials(paths: Mapping[str, Path], excluded_conditions: Collection[str]) -> ImageSet:
    """Read the trials of a set in the model-vs-human release, without those in `excluded_conditions`.

    The result's `files` are placeholders that are named by `parse_image_id`, and raise an error if they are read.
    """
    trials = [trial for trial in _read_trials(paths.values()) if trial["condition"] not in excluded_conditions]
    trial_image_ids = [parse_image_id(trial["imagename"]) for trial in trials]
    image_ids, first_trials, image_indices = np.unique(trial_image_ids, return_index=True, return_inverse=True)
    truths = np.array([trials[index]["category"] for index in first_trials])
    conditions = np.array([trial["condition"] for trial in trials])
    files = [ImageFile(image_id, _raise_unbound_images) for image_id in image_ids.tolist()]
    return ImageSet(files, truths, _tabulate_responses(trials, image_indices.tolist(), conditions, truths))


def _raise_unbound_images() -> NoReturn:
    raise ResourceUnavailableError("The benchmark's images are not loaded. Pass its name to `striate.score`.")


def _read_trials(paths: Iterable[Path]) -> list[dict[str, str]]:
    """Return the rows of all tables as text, so that the answer `na` counts as an error and not as missing."""
    trials: list[dict[str, str]] = []
    for path in paths:
        trials += csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return trials


def _tabulate_responses(
    trials: Sequence[Mapping[str, str]], image_indices: list[int], conditions: np.ndarray, truths: np.ndarray
) -> HumanResponses:
    """Tabulate `trials`. `image_indices` and `conditions` have an entry for each trial, and `truths` for each image."""
    subject_names = np.array([trial["subj"] for trial in trials])
    is_correct = np.array([trial["object_response"] for trial in trials]) == truths[image_indices]
    return tabulate_trials(subject_names, conditions, np.array(image_indices), is_correct, len(truths))
