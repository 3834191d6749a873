import importlib.util

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

import striate
from tests.support.environment import DATA_DIRECTORY
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    SHUFFLE,
    TRIALS,
    read_after_choice,
    read_session,
    read_sessions,
)
from tests.support.synthetic_data import make_textures, simulate_trials

CASES = DATA_DIRECTORY.parent / "cases"
AREAS = np.array(["V4", "V1", "V1", "V4", "V4", "V1"])


def make_struct_array(**fields):
    """Return a struct array with one element for each entry of the lists in `fields`."""
    array = np.empty(len(next(iter(fields.values()))), dtype=[(name, object) for name in fields])
    for name, values in fields.items():
        for index, value in enumerate(values):
            array[name][index] = value
    return array


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the small MATLAB files beside STRIATE_DATA")
@pytest.mark.parametrize("name", ["string_names_v7.mat", "string_names_v73.mat", "table_v7.mat"])
def test_strings_and_tables_are_read_or_their_conversion_is_named(tmp_path, name):
    for index, image in enumerate(make_textures(60)):
        Image.fromarray(image).save(tmp_path / f"s{index}.png")
    if importlib.util.find_spec("matio"):
        # The first unit counts from 1 to 60, so without a header it could be the images' numbers.
        options = {} if "table" in name else {"axes": "stimuli,units"}
        session = read_session(CASES / name, tmp_path, **options)
        np.testing.assert_array_equal(session.means, np.outer(range(1, 61), range(1, 9)))
    else:
        line = r"'rates' is a MATLAB table.*writetable\(rates" if "table" in name else r"stimulus = cellstr\(stimulus\)"
        with pytest.raises(striate.StriateError, match=line):
            read_session(CASES / name, tmp_path)


@pytest.fixture(params=["v7", "v7.3"])
def nested_objects_file(request, tmp_path):
    matio = pytest.importorskip("matio")
    labels = {"shown": pd.Categorical(IMAGE_NAMES[SHUFFLE]), "area": pd.Categorical(AREAS)}
    matio.save_to_mat(tmp_path / "a.mat", {"data": {"responses": MEANS[SHUFFLE], "labels": labels}}, request.param)
    return tmp_path / "a.mat"


def test_categoricals_in_struct_are_joined(nested_objects_file, image_directory):
    np.testing.assert_array_equal(read_session(nested_objects_file, image_directory).means, MEANS[:, AREAS == "V4"])


def test_categoricals_in_struct_are_rejected_without_mat_io(nested_objects_file, image_directory, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "matio" else find_spec(name, *rest)
    )
    with pytest.raises(striate.StriateError, match=r"cellstr\(data.labels"):
        read_session(nested_objects_file, image_directory)


def test_cell_may_hold_unequal_repeats(tmp_path):
    expected, cell = TRIALS.copy(), np.empty(40, dtype=object)
    for row, repeat_count in enumerate(1 + np.arange(40) % 4):
        cell[row] = TRIALS[row, :, :repeat_count]
        expected[row, :, repeat_count:] = np.nan
    scipy.io.savemat(tmp_path / "a.mat", {"counts_by_image": cell, "eye": np.ones((40, 2))})
    session = read_after_choice(tmp_path / "a.mat", IMAGES, {"variable": "counts_by_image"})
    np.testing.assert_array_equal(session.trials, expected)


def test_sparse_matrix_is_read_alongside_mixed_cell(tmp_path):
    counts = np.random.default_rng(0).poisson(np.exp(MEANS - 10)).astype(float)
    settings = np.array([1.0, "a", {"b": 2}], dtype=object)
    scipy.io.savemat(tmp_path / "a.mat", {"responses": scipy.sparse.csc_array(counts), "settings": settings})
    np.testing.assert_array_equal(read_session(tmp_path / "a.mat", IMAGES).means, counts)


def test_struct_array_of_units_is_one_session(tmp_path):
    cells = make_struct_array(responses=TRIALS.swapaxes(0, 1), area=AREAS.tolist(), animal=["A"] * 6)
    scipy.io.savemat(tmp_path / "a.mat", {"cells": cells})
    np.testing.assert_array_equal(read_session(tmp_path / "a.mat", IMAGES).trials, TRIALS[:, AREAS == "V4"])


def test_struct_array_of_subjects_has_separate_images_and_units(tmp_path, image_directory):
    rows = SHUFFLE[:30], SHUFFLE[5:]
    subjects = make_struct_array(
        name=["ann", "bo"],
        responses=[MEANS[rows[0]], np.tile(MEANS[rows[1]], 2) + np.arange(12)],
        files=[IMAGE_NAMES[part].astype(object) for part in rows],
    )
    scipy.io.savemat(tmp_path / "a.mat", {"data": subjects})
    ann, bo = read_sessions(tmp_path / "a.mat", image_directory)
    assert (ann.name, bo.name) == ("ann", "bo")
    np.testing.assert_array_equal(ann.means, MEANS[np.sort(rows[0])])
    np.testing.assert_array_equal(bo.means, np.tile(MEANS[np.sort(rows[1])], 2) + np.arange(12))


@pytest.mark.parametrize("unit_counts", [(8, 8, 8), (8, 5, 6)])
def test_cell_of_subjects_is_not_read_as_repeats(tmp_path, unit_counts):
    parts = [simulate_trials(IMAGES, count, 1, seed=seed)[..., 0] for seed, count in enumerate(unit_counts)]
    parts = [part + 3 * np.random.default_rng(seed).normal(size=part.shape[1]) for seed, part in enumerate(parts)]
    scipy.io.savemat(tmp_path / "a.mat", {"data": make_struct_array(responses=parts)})
    sessions = read_after_choice(tmp_path / "a.mat", IMAGES, {"axes": "sessions,stimuli,units"}, read_sessions)
    np.testing.assert_array_equal(np.hstack([session.means for session in sessions]), np.hstack(parts))
    scipy.io.savemat(tmp_path / "b.mat", {"subjects": make_struct_array(responses=parts)})
    assert len(read_sessions(tmp_path / "b.mat", IMAGES, variable="responses")) == 3
