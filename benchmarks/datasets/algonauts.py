"""The reader of the Algonauts 2023 challenge's release of the Natural Scenes Dataset (Gifford et al. 2023)."""

import itertools
import pickletools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.datasets.algonauts_rois import ROIS_BY_CLASS
from striate.benchmarks.datasets.files import (
    DOWNLOAD_FIX,
    DatasetDirectories,
    has_content,
    hash_large_files,
    inspect_images,
    require_files,
    require_shape,
    wrap_read_errors,
)
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_array, hash_json
from striate.model_zoo.utils.images import ImageFile

SUBJECTS = tuple(f"subj{number:02}" for number in range(1, 9))
HEMISPHERES = ("lh", "rh")
IMAGE_PREFIXES = {"training": "train", "test": "test"}  # by split
STIMULUS_DEGREES = 8.4
LITERAL_OPCODES = {"BININT", "BININT1", "BININT2", "BINUNICODE", "SHORT_BINUNICODE"}
SUBJECT_HINT = "To score only some subjects, name their own directories."


@dataclass(frozen=True)
class SubjectFiles:
    """The files of one subject. A list of two paths has the left hemisphere first.

    Attributes:
        responses: The two arrays of shape (images, vertices) of each split.
        ceilings: The two arrays of noise ceilings.
        masks: The two arrays of ROI labels of each required ROI class.
        mappings: The names of the labels of each required ROI class.
        images: The images of each split, in the order of the responses.
    """

    responses: dict[str, list[Path]]
    ceilings: list[Path]
    masks: dict[str, list[Path]]
    mappings: dict[str, Path]
    images: dict[str, list[Path]]

    def list_paths(self) -> list[Path]:
        """Return all the paths, with the images last."""
        groups = [*self.responses.values(), self.ceilings, *self.masks.values(), self.mappings.values()]
        return list(itertools.chain(*groups, *self.images.values()))


@dataclass(frozen=True)
class Subject:
    """One subject's data. Vertices are numbered across both hemispheres, the left first. Responses stay on disk.

    Attributes:
        name: The subject's name.
        files: Its files.
        stimuli: The training images, followed by the test images.
        ceilings: The noise ceiling of each vertex, on the scale of r², (vertices,).
        roi_masks: Whether each vertex is in an ROI, (vertices,), for the ROIs of the required classes.
    """

    name: str
    files: SubjectFiles
    stimuli: Stimuli
    ceilings: np.ndarray
    roi_masks: dict[str, np.ndarray]

    @property
    def train_count(self) -> int:
        """The number of training images."""
        return len(self.files.images["training"])

    def select_vertices(self, roi: str | None) -> np.ndarray:
        """Return the indices of the vertices in `roi`, or of all vertices if it is None."""
        return np.arange(len(self.ceilings)) if roi is None else np.flatnonzero(self.roi_masks[roi])

    def read_responses(self, vertex_indices: np.ndarray) -> np.ndarray:
        """Return the responses at the ascending `vertex_indices`, as float64 of shape (stimuli, selected vertices)."""
        blocks = []
        for paths in self.files.responses.values():
            left, right = map(_open_array, paths)
            left_indices, right_indices = np.split(vertex_indices, [vertex_indices.searchsorted(left.shape[1])])
            blocks.append([left.take(left_indices, axis=1), right.take(right_indices - left.shape[1], axis=1)])
        responses = np.block(blocks).astype(np.float64)
        if not np.isfinite(responses).all():
            raise StriateError(f"The responses of {self.name} must be finite; got NaN or infinity. {DOWNLOAD_FIX}")
        return responses


def read_subjects(directories: DatasetDirectories, roi: str | None) -> list[Subject]:
    """Check the download, and open the subjects whose directories were named, or else all eight.

    Args:
        directories: The user's directories.
        roi: The ROI whose mask is required, or None for all of them.
    """
    directory_names = {path.name for path in directories.paths}
    names = [name for name in SUBJECTS if name in directory_names] or SUBJECTS
    roi_classes = [roi_class for roi_class, rois in ROIS_BY_CLASS.items() if roi is None or roi in rois]
    files_by_name = {name: _resolve_files(directories, name, roi_classes) for name in names}
    paths = [path for files in files_by_name.values() for path in files.list_paths()]
    require_files("Algonauts 2023", paths, SUBJECT_HINT if len(names) > 1 else "")
    return [_open_subject(name, files) for name, files in files_by_name.items()]


def hash_subjects(subjects: Sequence[Subject]) -> dict[str, str]:
    """Return the hashes of the "stimuli" and of the "recordings"."""
    image_hashes = {}
    recording_hashes = {}
    for subject in subjects:
        image_paths = list(itertools.chain(*subject.files.images.values()))
        response_paths = list(itertools.chain(*subject.files.responses.values()))
        mask_hashes = {roi: hash_array(mask) for roi, mask in subject.roi_masks.items()}
        image_hashes[subject.name] = inspect_images(image_paths).content_hash
        recording_hashes[subject.name] = hash_large_files(response_paths), hash_array(subject.ceilings), mask_hashes
    return {"stimuli": hash_json(image_hashes, STIMULUS_DEGREES), "recordings": hash_json(recording_hashes)}


def _resolve_files(directories: DatasetDirectories, name: str, roi_classes: Sequence[str]) -> SubjectFiles:
    """Locate each file separately, because the test responses are a separate download."""

    def resolve_pair(template: str) -> list[Path]:
        return [directories.resolve_path(f"{name}/{template.format(hemisphere)}") for hemisphere in HEMISPHERES]

    responses = {}
    images = {}
    for split, prefix in IMAGE_PREFIXES.items():
        responses[split] = resolve_pair(f"{split}_split/{split}_fmri/{{}}_{split}_fmri.npy")
        image_directory = directories.resolve_path(f"{name}/{split}_split/{split}_images")
        images[split] = _list_image_paths(image_directory, prefix, responses[split][0])
    masks = {}
    mappings = {}
    for roi_class in roi_classes:
        masks[roi_class] = resolve_pair(f"roi_masks/{{}}.{roi_class}_challenge_space.npy")
        mappings[roi_class] = directories.resolve_path(f"{name}/roi_masks/mapping_{roi_class}.npy")
    ceilings = resolve_pair("test_split/noise_ceiling/{}_noise_ceiling.npy")
    return SubjectFiles(responses, ceilings, masks, mappings, images)


def _list_image_paths(directory: Path, prefix: str, response_path: Path) -> list[Path]:
    """Return the image of each row of the responses. A missing image has a wildcard for its NSD id."""
    paths_by_row: dict[str, Path] = {}
    for path in sorted(directory.glob(f"{prefix}-????_nsd-?????.png")):
        row_name = path.name.partition("_")[0]
        if row_name in paths_by_row:
            raise StriateError(
                f"{paths_by_row[row_name]} and {path} have the same row number. Keep each subject's images separate."
            )
        paths_by_row[row_name] = path
    row_count = len(_open_array(response_path)) if has_content(response_path) else 0
    row_names = [f"{prefix}-{number:04}" for number in range(1, max(row_count, len(paths_by_row), 1) + 1)]
    return [paths_by_row.get(row_name, directory / f"{row_name}_nsd-*.png") for row_name in row_names]


def _open_array(path: Path) -> np.ndarray:
    with wrap_read_errors(path):
        return np.load(path, mmap_mode="r")


def _open_subject(name: str, files: SubjectFiles) -> Subject:
    """Read the ceilings and the masks, and check that all arrays agree in their numbers of images and vertices."""
    ceilings = [_open_array(path) for path in files.ceilings]
    for index, hemisphere_ceilings in enumerate(ceilings):
        vertex_count = hemisphere_ceilings.size
        expected_shapes: dict[Path, tuple[int, ...]] = {}
        for split, paths in files.responses.items():
            expected_shapes[paths[index]] = len(files.images[split]), vertex_count
        for paths in (files.ceilings, *files.masks.values()):
            expected_shapes[paths[index]] = (vertex_count,)
        for path, expected_shape in expected_shapes.items():
            require_shape(path, "The array", _open_array(path).shape, expected_shape)
        if not ((hemisphere_ceilings >= 0) & (hemisphere_ceilings <= 1)).all():
            raise StriateError(f"The noise ceilings in {files.ceilings[index]} must lie in 0–1. {DOWNLOAD_FIX}")

    roi_masks: dict[str, np.ndarray] = {}
    for roi_class, paths in files.masks.items():
        vertex_labels = np.concatenate([_open_array(path) for path in paths])
        labels_by_roi = _read_roi_labels(files.mappings[roi_class], ROIS_BY_CLASS[roi_class])
        roi_masks |= {roi: vertex_labels == label for roi, label in labels_by_roi.items()}
    image_paths = list(itertools.chain(*files.images.values()))
    image_loaders = [ImageFile(str(path), path.read_bytes).open for path in image_paths]
    stimuli = Stimuli([path.stem for path in image_paths], image_loaders, STIMULUS_DEGREES)
    return Subject(name, files, stimuli, np.concatenate(ceilings), roi_masks)


def _read_roi_labels(path: Path, rois: Sequence[str]) -> Mapping[str, int]:
    """Return the label of each of `rois`, from a `mapping_*.npy`.

    The file is a pickled dictionary of labels and names. Unpickling can run code, so only its literals are parsed.
    """
    with wrap_read_errors(path), path.open("rb") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        literals = [value for opcode, value, _ in pickletools.genops(file) if opcode.name in LITERAL_OPCODES]
        labels_by_name = {name: label for label, name in itertools.pairwise(literals) if isinstance(label, int)}
        return {roi: labels_by_name[roi] for roi in rois}
