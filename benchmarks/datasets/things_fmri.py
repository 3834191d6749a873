"""The reader of THINGS-fMRI's single-trial responses in table format (Hebart et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.datasets.files import (
    DOWNLOAD_FIX,
    DatasetDirectories,
    has_content,
    inspect_images,
    require_files,
    require_shape,
    wrap_read_errors,
)
from striate.benchmarks.datasets.things import (
    RegionData,
    SubjectResponses,
    build_session,
    hash_responses,
    list_size_notes,
    resolve_image_paths,
)
from striate.benchmarks.datasets.tvsd import DISPLAY_SIZE_PX, RESIZED_IMAGE_SIZES
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.images import ImageFile

SUBJECTS = ("sub-01", "sub-02", "sub-03")
FILE_SUFFIXES = ("StimulusMetadata.csv", "VoxelMetadata.csv", "ResponseData.h5")
STIMULUS_DEGREES = 10.0
REPEAT_COUNT = 12
NOISE_CEILING_THRESHOLD = 30  # of `nc_testset`, in per cent
IT_PARCELS = ("TE1p", "TE2p", "FFC", "VVC", "VMV2", "VMV3", "PHA1", "PHA2", "PHA3")
ROI_COLUMNS = {"V1": ["V1"], "V2": ["V2"], "V4": ["hV4"], "IT": [f"glasser-{parcel}" for parcel in IT_PARCELS]}
# The sizes of Brain-Score's copy.
TRAIN_IMAGE_COUNT = 8640
RELIABLE_UNIT_COUNTS = {
    "V1": {"sub-01": 385, "sub-02": 356, "sub-03": 174},
    "V2": {"sub-01": 257, "sub-02": 278, "sub-03": 131},
    "V4": {"sub-01": 152, "sub-02": 225, "sub-03": 101},
    "IT": {"sub-01": 250, "sub-02": 389, "sub-03": 120},
}


@dataclass(frozen=True)
class TrialOrder:
    """The trials of one subject, sorted by image.

    Attributes:
        image_names: The file names of the training images, followed by those of the test images.
        train_trials: The trial index of each training image, (training images,).
        test_trials: The trial indices of each test image, (test images, repeats).
    """

    image_names: list[str]
    train_trials: np.ndarray
    test_trials: np.ndarray


def read_region(directories: DatasetDirectories, region: str) -> RegionData:
    """Check the download, and read the three subjects' reliable voxels in `region`."""
    trial_paths, voxel_paths, response_paths = (
        [directories.resolve_path(f"{subject}_{suffix}") for subject in SUBJECTS] for suffix in FILE_SUFFIXES
    )
    trial_orders = [read_trial_order(path) for path in trial_paths if has_content(path)]
    image_paths = []
    if trial_orders:
        relative_paths = [f"{name.rpartition('_')[0]}/{name}" for name in trial_orders[0].image_names]
        image_paths = resolve_image_paths(directories, relative_paths)
    require_files("THINGS-fMRI", [*response_paths, *voxel_paths, *trial_paths, *image_paths])

    subjects = []
    for index, trial_order in enumerate(trial_orders):
        if trial_order.image_names != trial_orders[0].image_names:
            raise StriateError(f"{trial_paths[0]} and {trial_paths[index]} must list the same images. {DOWNLOAD_FIX}")
        subjects.append(_read_subject(SUBJECTS[index], voxel_paths[index], response_paths[index], trial_order, region))
    image_summary = inspect_images(image_paths)
    if image_summary.sizes == RESIZED_IMAGE_SIZES:
        raise StriateError(
            f"THINGS-fMRI requires the original THINGS images; got TVSD's {DISPLAY_SIZE_PX}-pixel copies in "
            f"{image_paths[0].parents[1]}. Name the originals first in `dataset`. They serve TVSD too."
        )
    image_loaders = [ImageFile(str(path), path.read_bytes).open for path in image_paths]
    stimuli = Stimuli([path.stem for path in image_paths], image_loaders, STIMULUS_DEGREES)
    return RegionData(
        [build_session(_standardize_splits(subject), stimuli) for subject in subjects],
        {"stimuli": hash_json(image_summary.content_hash, STIMULUS_DEGREES), "recordings": hash_responses(subjects)},
        list_size_notes(subjects, TRAIN_IMAGE_COUNT, RELIABLE_UNIT_COUNTS[region]),
    )


def read_trial_order(path: Path) -> TrialOrder:
    """Read a `StimulusMetadata.csv`, whose rows correspond to the columns of the responses."""
    trials = _read_columns(path, ["trial_type", "stimulus"])
    if trials.empty or trials["stimulus"].isna().any() or not trials["trial_type"].isin(["train", "test"]).all():
        raise StriateError(f"Each row of {path} must have a stimulus, and a trial_type train or test. {DOWNLOAD_FIX}")
    names = trials["stimulus"].to_numpy(dtype=object)
    # Brain-Score numbers an image's repeats in the order of this unstable sort, and its ceiling depends on the numbers.
    sorted_trials = names.argsort(kind="quicksort")
    is_train = (trials["trial_type"] == "train").to_numpy()[sorted_trials]
    train_trials = sorted_trials[is_train]
    test_trials = sorted_trials[~is_train]
    repeat_counts = set(np.unique(names[test_trials], return_counts=True)[1].tolist())
    if repeat_counts != {REPEAT_COUNT}:
        raise StriateError(
            f"Each test image in {path} must have {REPEAT_COUNT} trials; got {sorted(repeat_counts)}. {DOWNLOAD_FIX}"
        )
    test_trials = test_trials.reshape(-1, REPEAT_COUNT)
    return TrialOrder([*names[train_trials], *names[test_trials[:, 0]]], train_trials, test_trials)


def _read_columns(path: Path, column_names: Sequence[str]) -> pd.DataFrame:
    with wrap_read_errors(path):
        return pd.read_csv(path, usecols=column_names)


def _read_subject(
    name: str, voxel_path: Path, response_path: Path, trial_order: TrialOrder, region: str
) -> SubjectResponses:
    """Read the voxels of `region` whose `nc_testset` exceeds `NOISE_CEILING_THRESHOLD`."""
    voxels = _read_columns(voxel_path, ["voxel_id", "nc_testset", *ROI_COLUMNS[region]])
    with wrap_read_errors(voxel_path):
        is_in_region = voxels[ROI_COLUMNS[region]].astype(float).sum(axis=1) > 0
        row_indices = np.flatnonzero(is_in_region & (voxels["nc_testset"] > NOISE_CEILING_THRESHOLD))
    voxel_ids = voxels["voxel_id"].to_numpy()
    trial_count = trial_order.train_trials.size + trial_order.test_trials.size
    responses = _read_rows(response_path, row_indices, voxel_ids, trial_count).T  # (trials, selected voxels)
    test_responses = responses[trial_order.test_trials].swapaxes(1, 2)
    return SubjectResponses(name, voxel_ids[row_indices], responses[trial_order.train_trials], test_responses)


def _read_rows(path: Path, row_indices: np.ndarray, voxel_ids: np.ndarray, trial_count: int) -> np.ndarray:
    """Return the responses at `row_indices` of a pandas HDF5 table, (selected voxels, trials).

    `pandas.read_hdf` would load all 8 GB, and unpickle the column labels. The table has one block of columns for each
    dtype: floats for the trials, and integers for `voxel_id`.
    """
    with wrap_read_errors(path), h5py.File(path) as file:
        (table,) = file.values()
        blocks = {table[name].dtype.kind: table[name] for name in table if name.endswith("_values")}
        require_shape(path, "The table of responses", blocks["f"].shape, (len(voxel_ids), trial_count))
        if "i" in blocks and not np.array_equal(blocks["i"][:, 0].argsort(), voxel_ids.argsort()):
            raise StriateError(
                f"The rows of {path} and of its VoxelMetadata.csv must have the same order of voxel_id. {DOWNLOAD_FIX}"
            )
        return blocks["f"][row_indices]


def _standardize_splits(subject: SubjectResponses) -> SubjectResponses:
    """Return the responses with each voxel z-scored over the training trials, and separately over the test trials."""

    def compute_z_scores(values: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
        values = values.astype(np.float64)
        with np.errstate(invalid="ignore"):  # `SubjectResponses` rejects a constant voxel's NaN
            return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)

    return replace(subject, train=compute_z_scores(subject.train, (0,)), test=compute_z_scores(subject.test, (0, 2)))
