"""Readers for the published recordings of the built-in benchmarks. `family.py` declares their files."""

import io
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics.correlation import compute_split_half_reliability, nan_mean
from striate.benchmarks.metrics.splits import make_stimulus_splits
from striate.benchmarks.neural.recording import Dissimilarities, FixedProtocol, Recording
from striate.model_zoo.utils.images import ImageLoader, list_images


def build_stimuli(images: Sequence[np.ndarray] | np.ndarray, degrees: float) -> Stimuli:
    """Return uint8 image arrays as stimuli that are `degrees` wide, named by their 1-based index."""
    names = [f"image{index + 1:05}" for index in range(len(images))]
    image_loaders: list[ImageLoader] = [partial(Image.fromarray, image) for image in images]
    return Stimuli(names, image_loaders, degrees)


def read_coen_cagli(archive_path: Path, array_ids: Sequence[int], degrees: float) -> Recording:
    """Read the trial-averaged V1 responses of Coen-Cagli et al. (2015) from the electrode arrays `array_ids`."""
    from scipy.io import loadmat

    responses, unit_names, array_labels = [], [], []
    with tarfile.open(archive_path) as archive:
        for array_id in array_ids:
            member = archive.extractfile(f"data/{array_id:02}mean50ms_smallim_d2_crop.mat")
            assert member is not None  # the archive's hash is pinned
            variables = loadmat(io.BytesIO(member.read()))
            unit_count = variables["activity"].shape[1]
            responses.append(variables["activity"])
            unit_names += [f"{array_id:02}-{index:03}" for index in range(unit_count)]
            array_labels += [str(array_id)] * unit_count
    stimuli = build_stimuli(variables["images"], degrees)  # identical in every file
    trials = np.hstack(responses)[..., None]
    return Recording(stimuli, trials, np.array(unit_names), {"array": np.array(array_labels)})


def read_cowley(images_path: Path, responses_path: Path, degrees: float) -> Recording:
    """Read one V4 session of Cowley et al. (2023), stored as (units, stimuli) or (units, stimuli, repeats)."""
    image_files = list_images(images_path)
    stimuli = Stimuli([file.name for file in image_files], [file.open for file in image_files], degrees)
    trials = np.atleast_3d(np.load(responses_path)).swapaxes(0, 1)
    unit_names = np.array([f"{index:03}" for index in range(trials.shape[1])])
    return Recording(stimuli, trials, unit_names)


def read_cowley_session(images_path: Path, responses_path: Path, degrees: float) -> Recording:
    """Read one V4 session of Cowley et al. (2026), with the splits and the ceiling of Brain-Score's benchmark.

    The session is named by the date in `responses_DATE.npy`. Its ceiling is the median over units of the split-half
    reliability between even and odd repeats. No stimulus or unit is excluded, and duplicate images are not grouped.
    """
    recording = read_cowley(images_path, responses_path, degrees)
    name = responses_path.stem.removeprefix("responses_")
    half_means = [nan_mean(recording.trials[..., parity::2], -1) for parity in (0, 1)]
    reliabilities = compute_split_half_reliability(np.stack(half_means, axis=-1))[0]  # two halves split only one way
    # Sessions reuse the same file names for different images.
    stimulus_names = [f"{name}/{Path(file_name).name}" for file_name in recording.stimuli.names]
    return replace(
        recording,
        stimuli=replace(recording.stimuli, names=stimulus_names),
        trials=recording.means[..., None],
        name=name,
        splits=make_stimulus_splits(np.arange(len(stimulus_names))),
        protocol=FixedProtocol(float(np.median(reliabilities))),
    )


def read_kriegeskorte(supplement_path: Path, human_path: Path | None, degrees: float) -> Dissimilarities:
    """Read the IT dissimilarities of Kriegeskorte et al. (2008).

    Args:
        supplement_path: The paper's supplement, with the 92 images and the macaque RDM.
        human_path: The human fMRI RDMs, which are averaged over each subject's two scans. None selects the macaque RDM.
        degrees: The width of the stimuli.
    """
    from scipy.io import loadmat
    from scipy.spatial.distance import squareform

    supplement = loadmat(supplement_path, squeeze_me=True)
    if human_path is None:
        records = supplement["RDMs_mIT_hIT_fig1"]
        (macaque_rdm,) = (record["RDM"] for record in records if record["name"].startswith("mIT"))
        rdms = [macaque_rdm]
    else:
        rdms = []
        for scans in loadmat(human_path, squeeze_me=True)["RDMs"]:
            mean_rdm = np.mean(list(scans["RDM"]), axis=0)
            rdms.append(squareform(mean_rdm, checks=False))
    return Dissimilarities(
        stimuli=build_stimuli(list(supplement["stimuli_92objs"]["image"]), degrees),
        pairs=np.array(rdms, dtype=float),
        subjects=_make_subject_names(len(rdms)),
        pools_ranks=False,
    )


def read_cichy(supplement_path: Path, rdms_path: Path, degrees: float) -> Dissimilarities:
    """Read the fMRI RDMs of Cichy et al. (2014) on the 92 images in Kriegeskorte's supplement."""
    with np.load(rdms_path) as arrays:
        return _build_object_dissimilarities(supplement_path, arrays["Net_RDM"], degrees)


def read_mur(supplement_path: Path, rdms_path: Path, degrees: float) -> Dissimilarities:
    """Read the similarity judgements of Mur et al. (2013) on the 92 images in Kriegeskorte's supplement."""
    from scipy.io import loadmat

    rdms = np.stack(loadmat(rdms_path, squeeze_me=True)["rdms_behav_92"]["RDM"])
    return _build_object_dissimilarities(supplement_path, rdms, degrees)


def _build_object_dissimilarities(supplement_path: Path, rdms: np.ndarray, degrees: float) -> Dissimilarities:
    """Combine square `rdms`, (subjects, 92, 92), with the images in Kriegeskorte's supplement."""
    stimuli = read_kriegeskorte(supplement_path, None, degrees).stimuli
    pairs = rdms[:, *np.triu_indices(len(stimuli), 1)].astype(float)
    return Dissimilarities(stimuli=stimuli, pairs=pairs, subjects=_make_subject_names(len(pairs)), centres_units=True)


def _make_subject_names(subject_count: int) -> list[str]:
    return [str(index + 1) for index in range(subject_count)]
