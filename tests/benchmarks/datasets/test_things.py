"""TVSD and THINGS-fMRI without Brain-Score: their scores, and the errors for incomplete downloads."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import striate
from striate.benchmarks.catalogue import apply_options, load_catalogue, select_benchmarks
from striate.model_zoo.utils.errors import ResourceUnavailableError
from tests.support.dataset_layouts import REFERENCE_SCORES, write_matlab_file
from tests.support.models import create_tiny_model

TVSD = "Papale2025.IT-ridgecv"
FMRI = "Hebart2023_fmri.IT-ridgecv"
LAYER = "3"


@pytest.fixture
def directories(tvsd_directory, fmri_directory):
    return {"Papale2025": tvsd_directory, "Hebart2023_fmri": fmri_directory}


@pytest.fixture
def copy_download(directories, tmp_path):
    return lambda name: shutil.copytree(directories[name.partition(".")[0]], tmp_path / "download")


def bind_benchmark(name, dataset):
    return select_benchmarks(name, {"dataset": dataset})[0]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in (TVSD, FMRI) else pytest.mark.slow) for name in REFERENCE_SCORES]
)
def test_score_matches_brainscore_value(name, directories):
    result = striate.score(create_tiny_model(degrees=8), name, LAYER, dataset=directories[name.partition(".")[0]])
    assert result.score == pytest.approx(REFERENCE_SCORES[name], abs=1e-4)
    caveats = " ".join(result.caveats)
    assert "not on the real recordings" in caveats
    assert "differ from Brain-Score's copy (40 training images, not" in caveats


@pytest.mark.slow
def test_command_line_result_is_verified_and_cited(fmri_directory, cli):
    arguments = "--dataset", fmri_directory / "betas_csv", "--dataset", fmri_directory / "object_images"
    output = cli("score", "pixels", FMRI, "Hebart2023_fmri.V1-ridge", *arguments, "--field-of-view", 10, "--json")
    result_id = json.loads(output)[0]["provenance"]["id"]
    assert striate.verify(result_id)[0].agrees
    methods_text = " ".join(cli("cite", result_id).split())
    assert "each of 3 subjects" in methods_text
    assert "not on the real recordings" in methods_text


@pytest.mark.parametrize(
    ("name", "recording_path"),
    [(TVSD, "monkeyN/THINGS_normMUA.mat"), (FMRI, "betas_csv/sub-02_VoxelMetadata.csv")],
)
def test_missing_files_are_listed_before_the_model_runs(name, recording_path, copy_download):
    directory = copy_download(name)
    missing_image, empty_image, intact_image, *_ = sorted(directory.rglob("*.jpg"))
    (directory / recording_path).unlink()
    missing_image.unlink()
    empty_image.write_bytes(b"")
    model = create_tiny_model()
    model.module.register_forward_pre_hook(lambda *_: pytest.fail("The model ran."))
    with pytest.raises(ResourceUnavailableError) as error_info:
        striate.score(model, name, dataset=directory)
    message = str(error_info.value)
    for path in (directory / recording_path, missing_image, empty_image):
        assert path.name in message
    assert intact_image.name not in message


def test_empty_directory_lists_every_recording_file(tmp_path, cli):
    message = cli("score", "pixels", TVSD, "--dataset", tmp_path, fails=True)
    assert message.count("THINGS_normMUA.mat") == message.count("things_imgs.mat") == 2


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        (TVSD, "THINGS_normMUA.mat"),
        (TVSD, "things_imgs.mat"),
        (FMRI, "sub-03_ResponseData.h5"),
        (FMRI, "sub-03_StimulusMetadata.csv"),
        (FMRI, "*.jpg"),
    ],
)
def test_truncated_file_is_named(name, pattern, copy_download):
    directory = copy_download(name)
    path = next(directory.rglob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(striate.StriateError, match=path.name):
        bind_benchmark(name, directory)


@pytest.mark.parametrize(
    ("rows", "expected"), [(slice(None, -1), "must have the shape"), (slice(None, None, -1), "order of voxel_id")]
)
def test_voxel_table_must_match_responses(rows, expected, copy_download):
    directory = copy_download(FMRI)
    path = directory / "betas_csv/sub-01_VoxelMetadata.csv"
    pd.read_csv(path)[rows].to_csv(path, index=False)
    with pytest.raises(striate.StriateError, match=expected):
        bind_benchmark(FMRI, directory)


def test_transposed_responses_are_rejected(copy_download):
    directory = copy_download(TVSD)
    arrays = {"train_MUA": np.ones((40, 1024)), "test_MUA_reps": np.ones((1024, 12, 30)), "reliab": np.ones((1024, 2))}
    write_matlab_file(directory / "monkeyF/THINGS_normMUA.mat", arrays)
    with pytest.raises(striate.StriateError, match=r"train_MUA .* shape \(1024, 40\)"):
        bind_benchmark(TVSD, directory)


def test_hash_depends_on_content_and_not_on_location(fmri_directory, copy_download):
    expected = bind_benchmark(FMRI, fmri_directory).content_hash
    directory = copy_download(FMRI)
    (directory / "object_images").rename(directory / "renamed images")
    assert bind_benchmark(FMRI, str(directory.parent)).content_hash == expected
    first_image, second_image, *_ = directory.rglob("*.jpg")
    shutil.copy(second_image, first_image)
    assert bind_benchmark(FMRI, str(directory.parent)).content_hash != expected


def test_two_copies_of_the_images_require_a_choice(copy_download):
    directory = copy_download(FMRI)
    shutil.copytree(directory / "object_images", directory / "resized/object_images")
    with pytest.raises(striate.StriateError, match="more than once"):
        bind_benchmark(FMRI, directory)
    assert bind_benchmark(FMRI, [directory / "object_images", directory]).image_count == 52


def test_fmri_rejects_images_that_were_resized_for_tvsd(copy_download):
    directory = copy_download(FMRI)
    for path in directory.rglob("*.jpg"):
        Image.new("L", (500, 500)).save(path)
    with pytest.raises(striate.StriateError, match="requires the original THINGS images"):
        bind_benchmark(FMRI, directory)


def test_dataset_is_required_and_must_be_a_directory(tmp_path):
    with pytest.raises(ResourceUnavailableError, match="needs `dataset`"):
        apply_options(load_catalogue()[TVSD], {})
    with pytest.raises(ResourceUnavailableError, match="must be a directory"):
        bind_benchmark(TVSD, tmp_path / "betas_csv.zip")


def test_similarity_metric_is_rejected(fmri_directory):
    with pytest.raises(striate.StriateError, match="must be a regression"):
        striate.score(create_tiny_model(), FMRI, LAYER, dataset=fmri_directory, metric="rdm")
