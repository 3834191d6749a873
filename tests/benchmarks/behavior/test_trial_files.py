"""A user's behavioural trials go through the same join as recordings."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import striate
from striate.benchmarks.behavior.trials import build_trials_benchmark
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.synthetic_data import make_textures, save_images

CATEGORIES = np.array(["cat", "dog", "oven"])
TRUTHS = CATEGORIES[np.arange(30) % 3]
FILE_NAMES = np.array([f"{truth}{index}.png" for index, truth in enumerate(TRUTHS)])
IS_CORRECT = np.random.default_rng(0).random((3, 30)) < 0.7  # (subjects, images)
TABLE = pd.DataFrame(
    {
        "subject": np.repeat(["s1", "s2", "s3"], 30),
        "image": np.tile(FILE_NAMES, 3),
        "answer": np.where(IS_CORRECT, TRUTHS, "na").ravel(),
        "truth": np.tile(TRUTHS, 3),
    }
)


def save_named_images(directory, names):
    for name, image in zip(names, save_images(make_textures(30), directory), strict=True):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / image).rename(directory / name)
    return directory


@pytest.fixture
def image_directory(tmp_path):
    return save_named_images(
        tmp_path / "images", [f"{truth}/{name}" for truth, name in zip(TRUTHS, FILE_NAMES, strict=True)]
    )


def assert_reads_table(trials, images):
    experiment = build_trials_benchmark(trials, images, degrees=3).load_data()
    indices = [int(re.search(r"(\d+)(\.png)?$", name)[1]) for name in experiment.stimuli.names]
    np.testing.assert_array_equal(experiment.human_responses.accuracies, IS_CORRECT[:, indices])
    np.testing.assert_array_equal(experiment.task.truths, TRUTHS[indices])


@pytest.mark.parametrize("no_answer", ["", "null", "NULL", "NaN", "None", "-", None])
def test_missing_answer_counts_as_incorrect(image_directory, no_answer):
    assert_reads_table(
        TABLE.assign(answer=np.where(TABLE["answer"] == "na", no_answer, TABLE["answer"])), image_directory
    )


BY_SUBJECT = {name: table.drop(columns="subject") for name, table in TABLE.groupby("subject")}
SOURCES = {
    "dict of columns": TABLE.to_dict("list"),
    "list of records": TABLE.to_dict("records"),
    "indexed table": TABLE.set_index(["subject", "image"]),
    "list of tables": [table for _, table in TABLE.groupby("subject")],
    "dict by subject": BY_SUBJECT,
    "Dataset": xr.Dataset.from_dataframe(TABLE.set_index(["subject", "image"])),
    "unknown title": TABLE.rename(columns={"image": "shown"}),
    "summary row": pd.concat([TABLE, pd.DataFrame({"subject": ["Total"]})], ignore_index=True),
}


@pytest.mark.parametrize("form", SOURCES)
def test_trials_are_read_from_any_container(image_directory, form):
    assert_reads_table(SOURCES[form], image_directory)


def write_model_vs_human_files(directory):
    """Write a file for each subject, whose image names include the trial and the subject."""
    directory.mkdir()
    for number, (name, table) in enumerate(BY_SUBJECT.items(), start=1):
        table = table.sample(frac=1, random_state=number)
        names = [
            f"{trial:04}_edg_s0{number}_0_{row.truth}_00_{row.image}" for trial, row in enumerate(table.itertuples())
        ]
        columns = {"subj": name, "Session" if number == 1 else "session": 1, "trial": range(30), "rt": 0.5}
        columns |= {"object_response": table["answer"], "category": table["truth"], "condition": 0, "imagename": names}
        pd.DataFrame(columns).to_csv(directory / f"edge_subject-0{number}_session_1.csv", index=False)
    return sorted(directory.iterdir())


def test_model_vs_human_files_match_original_images(tmp_path, image_directory):
    paths = write_model_vs_human_files(tmp_path / "raw-data")
    assert_reads_table(paths, image_directory)
    assert_reads_table(tmp_path / "raw-data", image_directory)


def test_single_model_vs_human_file_has_one_subject(tmp_path, image_directory):
    paths = write_model_vs_human_files(tmp_path / "raw-data")
    assert build_trials_benchmark(paths[0], image_directory, degrees=3).load_data().human_responses.names.tolist() == [
        "s1"
    ]


def test_model_vs_human_files_match_its_images_for_networks(tmp_path):
    names = [f"session-1/{index:04}_edg_dnn_0_{TRUTHS[index]}_00_{FILE_NAMES[index]}" for index in range(30)]
    assert_reads_table(write_model_vs_human_files(tmp_path / "raw-data"), save_named_images(tmp_path / "dnn", names))


@needs_data
def test_published_files_equal_built_in_benchmark():
    from striate.benchmarks.catalogue import load_catalogue

    directory = DATA_DIRECTORY / "behavior-geirhos2021"
    actual = build_trials_benchmark(
        directory / "raw-data/edge-experiment", directory / "stimuli/edges", degrees=3
    ).load_data()
    expected = load_catalogue()["Geirhos2021edge-error_consistency"].load_data()
    assert actual.compute_ceiling() == pytest.approx(expected.compute_ceiling())


def test_absent_directory_is_not_matched_to_another(tmp_path):
    save_images(make_textures(15), tmp_path / "faces")
    shutil.copytree(tmp_path / "faces", tmp_path / "images" / "faces")
    keys = [f"{directory}/{number}.png" for directory in ("faces", "places") for number in range(1, 16)]
    for images in (tmp_path / "images", tmp_path / "faces"):
        with pytest.raises(striate.StriateError, match="places/"):
            build_trials_benchmark(TABLE.assign(image=keys * 3), images, degrees=3)
