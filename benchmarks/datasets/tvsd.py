"""The reader of the THINGS ventral stream spiking data set, TVSD (Papale et al. 2025).

Its files are MATLAB v7.3, which is HDF5 with the axes of every array reversed.
"""

import io
from functools import partial
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np
from PIL import Image

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.datasets.files import (
    DOWNLOAD_FIX,
    DatasetDirectories,
    has_content,
    inspect_images,
    memoize_on_disk,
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
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.images import ImageFile

STIMULUS_DEGREES = 18.0  # Brain-Score's value for both monkeys, who saw 18.6° and 17.3°
DISPLAY_SIZE_PX = 500
RESIZED_IMAGE_SIZES = [[DISPLAY_SIZE_PX, DISPLAY_SIZE_PX]]  # `ImageSummary.sizes` of a copy that is already resized
JPEG_QUALITY = 95
RELIABILITY_THRESHOLD = 0.3
CHANNEL_COUNT = 1024
CHANNELS = {
    "monkeyF": {"V1": slice(0, 512), "IT": slice(512, 832), "V4": slice(832, 1024)},
    "monkeyN": {"V1": slice(0, 512), "V4": slice(512, 768), "IT": slice(768, 1024)},
}
# The sizes of Brain-Score's copy.
TRAIN_IMAGE_COUNT = 22_248
RELIABLE_UNIT_COUNTS = {
    "V1": {"monkeyF": 332, "monkeyN": 410},
    "V4": {"monkeyF": 117, "monkeyN": 198},
    "IT": {"monkeyF": 157, "monkeyN": 141},
}


def read_region(directories: DatasetDirectories, region: str) -> RegionData:
    """Check the download, and read both monkeys' reliable channels in `region`."""
    response_paths = {monkey: directories.resolve_path(f"{monkey}/THINGS_normMUA.mat") for monkey in CHANNELS}
    list_paths = [directories.resolve_path(f"{monkey}/_logs/things_imgs.mat") for monkey in CHANNELS]
    image_lists = [read_image_list(path) for path in list_paths if has_content(path)]
    image_paths = []
    if image_lists:
        image_paths = resolve_image_paths(directories, image_lists[0]["train"] + image_lists[0]["test"])
    require_files("TVSD", [*response_paths.values(), *list_paths, *image_paths])
    if image_lists[0] != image_lists[1]:
        raise StriateError(f"{list_paths[0]} and {list_paths[1]} must list the same images. {DOWNLOAD_FIX}")

    image_counts = len(image_lists[0]["train"]), len(image_lists[0]["test"])
    subjects = [_read_responses(path, monkey, region, *image_counts) for monkey, path in response_paths.items()]
    image_summary = inspect_images(image_paths)
    is_resized = image_summary.sizes == RESIZED_IMAGE_SIZES
    image_loaders = []
    for path in image_paths:
        read_content = path.read_bytes if is_resized else partial(_resize_image, path)
        image_loaders.append(ImageFile(str(path), read_content).open)
    stimuli = Stimuli([path.stem for path in image_paths], image_loaders, STIMULUS_DEGREES)
    return RegionData(
        [build_session(subject, stimuli) for subject in subjects],
        {"stimuli": hash_json(image_summary.content_hash, STIMULUS_DEGREES), "recordings": hash_responses(subjects)},
        list_size_notes(subjects, TRAIN_IMAGE_COUNT, RELIABLE_UNIT_COUNTS[region]),
    )


def read_image_list(path: Path) -> dict[str, list[str]]:
    """Return the "train" and "test" images of a `things_imgs.mat` as `concept/name.jpg`, in the responses' order."""

    def read_lists() -> dict[str, list[str]]:
        image_lists: dict[str, list[str]] = {"train": [], "test": []}
        with wrap_read_errors(path), h5py.File(path) as file:
            for split, relative_paths in image_lists.items():
                for reference in file[f"{split}_imgs/things_path"][()].ravel():
                    windows_path = file[reference][()].tobytes().decode("utf-16-le")
                    relative_paths.append(PureWindowsPath(windows_path).as_posix())
        return image_lists

    return memoize_on_disk("TVSD image list", [path], read_lists)


def _read_responses(path: Path, monkey: str, region: str, train_count: int, test_count: int) -> SubjectResponses:
    """Read the channels of `region` whose mean `reliab` exceeds `RELIABILITY_THRESHOLD`."""
    channels = CHANNELS[monkey][region]
    with wrap_read_errors(path), h5py.File(path) as file:
        train, test, reliabilities = file["train_MUA"], file["test_MUA_reps"], file["reliab"]
        require_shape(path, "train_MUA", train.shape[::-1], (CHANNEL_COUNT, train_count))
        require_shape(path, "test_MUA_reps", test.shape[::-1], (CHANNEL_COUNT, test_count, len(test)))
        require_shape(path, "reliab", reliabilities.shape[::-1], (CHANNEL_COUNT, len(reliabilities)))
        is_reliable = reliabilities[:, channels].mean(0) > RELIABILITY_THRESHOLD
        train_responses = train[:, channels][:, is_reliable]
        test_responses = test[:, :, channels][:, :, is_reliable].transpose(1, 2, 0)
    channel_indices = np.arange(CHANNEL_COUNT)[channels][is_reliable]
    return SubjectResponses(monkey, channel_indices, train_responses, test_responses)


def _resize_image(path: Path) -> bytes:
    """Return the JPEG that Brain-Score's stimulus set holds for the original image at `path`."""
    buffer = io.BytesIO()
    with Image.open(path) as image:
        resized = image.resize((DISPLAY_SIZE_PX, DISPLAY_SIZE_PX), Image.Resampling.LANCZOS)
    resized.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return buffer.getvalue()
