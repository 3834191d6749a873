"""What TVSD and THINGS-fMRI share: the THINGS images, and Brain-Score's protocol for a fixed test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.datasets.files import DOWNLOAD_FIX, DatasetDirectories
from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics.correlation import aggregate_correlations, compute_split_half_reliability, nan_mean
from striate.benchmarks.metrics.splits import Split
from striate.benchmarks.neural.recording import FixedProtocol, Recording
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_array, hash_json

IMAGE_DIRECTORY_NAME = "object_images"
TEST_IMAGE_COUNT = 100


@dataclass(frozen=True)
class SubjectResponses:
    """The responses of one subject's reliable units in one region, as the files store them.

    Attributes:
        name: The subject's name.
        units: The units' names, (units,).
        train: The single response to each training image, (training images, units).
        test: The responses to the test images, (test images, units, repeats).
    """

    name: str
    units: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def __post_init__(self) -> None:
        """Reject responses that no regression can score."""
        if not len(self.units):
            raise StriateError(f"No unit of {self.name} in this region passes the reliability threshold.")
        if not (np.isfinite(self.train).all() and np.isfinite(nan_mean(self.test, 2)).all()):
            raise StriateError(
                f"The responses of {self.name} must be finite; got NaN or infinity in a reliable unit. {DOWNLOAD_FIX}"
            )


@dataclass(frozen=True)
class RegionData:
    """One region of a data set, ready to score.

    Attributes:
        sessions: A recording for each subject.
        source_hashes: The hashes of the "stimuli" and of the "recordings".
        notes: Any departure from the sizes of Brain-Score's copy.
    """

    sessions: list[Recording]
    source_hashes: dict[str, str]
    notes: tuple[Note, ...]


def resolve_image_paths(directories: DatasetDirectories, relative_paths: Sequence[str]) -> list[Path]:
    """Return the path of each THINGS image. `relative_paths` have the form `concept/name.jpg`."""
    image_directory = None
    for relative_path in (relative_paths[0], relative_paths[-1]):  # users rename the directory of the concepts
        if concept_directory := directories.find_path(PurePosixPath(relative_path).parts[0]):
            image_directory = concept_directory.parent
            break
    image_directory = image_directory or directories.resolve_path(IMAGE_DIRECTORY_NAME)
    return [image_directory / relative_path for relative_path in relative_paths]


def hash_responses(subjects: Sequence[SubjectResponses]) -> str:
    """Return a hash of the stored values, which unlike derived ones do not depend on the processor."""
    return hash_json(
        [(subject.units.tolist(), hash_array(subject.train), hash_array(subject.test)) for subject in subjects]
    )


def build_session(subject: SubjectResponses, stimuli: Stimuli) -> Recording:
    """Return the subject's recording with its fixed split and ceiling. `stimuli` has the training images first."""
    test_trials = subject.test.astype(np.float64)
    ceiling = float(aggregate_correlations(compute_split_half_reliability(test_trials)))
    if not ceiling > 0:
        raise StriateError(f"The noise ceiling of {subject.name} must be positive; got {ceiling:.3f}. {DOWNLOAD_FIX}")
    # Averaging the repeats here avoids padding each training image to their number.
    responses = np.concatenate([subject.train, nan_mean(test_trials, 2)], dtype=np.float64)
    train_indices, test_indices = np.split(np.arange(len(stimuli)), [len(subject.train)])
    return Recording(
        stimuli,
        responses[..., None],
        subject.units,
        name=subject.name,
        splits=[Split(train_indices, test_indices)],
        protocol=FixedProtocol(ceiling),
    )


def list_size_notes(
    subjects: Sequence[SubjectResponses], expected_train_count: int, expected_unit_counts: Mapping[str, int]
) -> tuple[Note, ...]:
    """Return a note if the numbers of images or of reliable units differ from those of Brain-Score's copy."""
    sizes = [
        ("training images", len(subjects[0].train), expected_train_count),
        ("test images", len(subjects[0].test), TEST_IMAGE_COUNT),
    ]
    for subject in subjects:
        sizes.append((f"units of {subject.name}", len(subject.units), expected_unit_counts[subject.name]))
    differences = [f"{actual:,} {noun}, not {expected:,}" for noun, actual, expected in sizes if actual != expected]
    if not differences:
        return ()
    return (Note(f"These files differ from Brain-Score's copy ({'; '.join(differences)}), and so does the score."),)
