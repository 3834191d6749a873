"""Algonauts 2023 against scikit-learn, SciPy and the challenge's definition of its metric."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.linear_model import RidgeCV

import striate
from striate.benchmarks.catalogue import get_family, select_benchmarks
from striate.benchmarks.datasets import algonauts_experiment
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.model_zoo.utils.errors import ResourceUnavailableError
from tests.support.models import create_tiny_model, create_tiny_network

SURFACE = "Algonauts2023.all-ridgecv"
LAYER = "3"
DEGREES = 8.4


def list_subject_directories(directory, *numbers):
    return [directory / release / f"subj0{number}" for release in ("train", "test") for number in numbers]


def load_hemispheres(directory, subject, suffix):
    return np.concatenate(
        [np.load(next(directory.rglob(f"{subject}/**/{side}{suffix}.npy"))) for side in ("lh", "rh")], -1
    )


def load_roi_mask(directory, subject, roi_class, roi):
    mapping = np.load(directory / f"train/{subject}/roi_masks/mapping_{roi_class}.npy", allow_pickle=True).item()
    (label,) = (label for label, name in mapping.items() if name == roi)
    return load_hemispheres(directory, subject, f".{roi_class}_challenge_space") == label


def compute_features(image_directory):
    inputs = torch.stack([striate.Preprocessing(32)(Image.open(path)) for path in sorted(image_directory.iterdir())])
    with torch.no_grad():
        return create_tiny_network()[:4](inputs).flatten(1).double().numpy()


def compute_reference_accuracies(directory, subject, vertex_mask=slice(None)):
    train_features = compute_features(directory / f"train/{subject}/training_split/training_images")
    test_features = compute_features(directory / f"train/{subject}/test_split/test_images")
    train_responses = load_hemispheres(directory, subject, "_training_fmri")[:, vertex_mask]
    observed = load_hemispheres(directory, subject, "_test_fmri")[:, vertex_mask]
    ceilings = load_hemispheres(directory, subject, "_noise_ceiling")[vertex_mask]
    predicted = RidgeCV(ALPHAS.numpy()).fit(train_features, train_responses).predict(test_features)
    accuracies = []
    for index, ceiling in enumerate(ceilings):
        correlation = stats.pearsonr(predicted[:, index], observed[:, index]).statistic
        accuracies.append(0 if correlation < 0 else min(1, correlation**2 / (ceiling or 1e-14)))
    return np.array(accuracies)


def test_surface_score_matches_reference(algonauts_directory, monkeypatch):
    monkeypatch.setattr(algonauts_experiment, "MAX_CHUNK_VERTICES", 15)  # one chunk spans both hemispheres
    dataset = list_subject_directories(algonauts_directory, 1, 4)
    result = striate.score(create_tiny_model(degrees=DEGREES), SURFACE, LAYER, dataset=dataset)
    expected = {name: compute_reference_accuracies(algonauts_directory, name) for name in ("subj01", "subj04")}
    pooled = np.concatenate(list(expected.values()))
    assert {0, 1} < set(pooled)
    assert result.score == pytest.approx(pooled.mean(), abs=1e-5)
    assert result.interval[0] < result.score < result.interval[1]
    assert result.title == f"{SURFACE} (subset: subj01 and subj04)"
    assert "not on the real recordings" in " ".join(result.caveats)

    roi_accuracies = []
    for name, accuracies in expected.items():
        np.testing.assert_allclose(result.evidence()[f"{name}-accuracy"], accuracies, atol=1e-4)
        roi_accuracies.append(accuracies[load_roi_mask(algonauts_directory, name, "floc-places", "PPA")])
    _, roi_table = get_family(result).presenter.build_tables(result)
    actual_row = next(row[1:] for row in roi_table.rows if row[0] == "PPA")
    expected_row = [np.concatenate(roi_accuracies).mean(), *map(np.mean, roi_accuracies)]
    assert actual_row == pytest.approx(expected_row, abs=1e-4)


def test_roi_scores_match_reference(algonauts_directory):
    names = ["Algonauts2023.aTL-faces-ridgecv", "Algonauts2023.V1d-ridgecv"]
    dataset = list_subject_directories(algonauts_directory, 1, 2)
    faces, v1 = striate.score(create_tiny_model(degrees=DEGREES), names, LAYER, dataset=dataset)
    for result, subject, roi_class, roi in (
        (faces, "subj02", "floc-faces", "aTL-faces"),
        (v1, "subj01", "prf-visualrois", "V1d"),
    ):
        mask = load_roi_mask(algonauts_directory, subject, roi_class, roi)
        expected = compute_reference_accuracies(algonauts_directory, subject, mask).mean()
        assert result.details["by_subject"][subject]["score"] == pytest.approx(expected, abs=1e-5)
    assert "The ROI aTL-faces has no vertex in subj01." in faces.notes
    with pytest.raises(striate.StriateError, match="no vertex in subj01"):
        select_benchmarks(names[0], {"dataset": list_subject_directories(algonauts_directory, 1)})


@pytest.mark.slow
def test_all_subjects_are_scored_compared_and_verified(algonauts_directory):
    models = [create_tiny_model(seed, DEGREES) for seed in (0, 1)]
    result = striate.score(models[0], SURFACE, LAYER, dataset=algonauts_directory)
    assert result.title == SURFACE
    assert len(result.details["by_subject"]) == 8
    assert striate.verify(result, model=models[0])[0].agrees
    (difference,) = striate.compare(*models, SURFACE, layer_a=LAYER, layer_b=LAYER, dataset=algonauts_directory)
    assert difference.over == "test images, paired"
    assert 0 < difference.error < result.error


def test_missing_files_are_listed(algonauts_directory, tmp_path):
    directory = shutil.copytree(algonauts_directory / "train/subj01", tmp_path / "subj01")
    next(directory.rglob("train-0007*")).unlink()
    with pytest.raises(ResourceUnavailableError) as error_info:
        select_benchmarks(SURFACE, {"dataset": directory})
    listed_names = [line.rpartition("/")[2] for line in str(error_info.value).splitlines()[1:-1]]
    array_names = [f"{side}_{name}.npy" for name in ("test_fmri", "noise_ceiling") for side in ("lh", "rh")]
    assert listed_names == [*array_names, "train-0007_nsd-*.png"]
    with pytest.raises(ResourceUnavailableError, match="(?s)subj02.*name their own directories"):
        select_benchmarks(SURFACE, {"dataset": tmp_path})


@pytest.mark.parametrize(
    ("file_name", "change", "expected"),
    [
        ("rh_training_fmri.npy", lambda values: values[:-1], "must have the shape"),
        ("lh.streams_challenge_space.npy", lambda values: values[1:], "must have the shape"),
        ("lh_noise_ceiling.npy", lambda values: 100 * values, "must lie in 0–1"),
    ],
)
def test_inconsistent_array_is_named(file_name, change, expected, algonauts_directory, tmp_path):
    for source in list_subject_directories(algonauts_directory, 1):
        directory = shutil.copytree(source, tmp_path / "subj01", dirs_exist_ok=True)
    path = next(directory.rglob(file_name))
    np.save(path, change(np.load(path)))
    with pytest.raises(striate.StriateError, match=f"{file_name} {expected}"):
        select_benchmarks(SURFACE, {"dataset": directory})
