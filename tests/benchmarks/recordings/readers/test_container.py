"""Files of named arrays: NumPy, HDF5 and NetCDF."""

import h5py
import numpy as np
import pytest
import xarray as xr

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    SHUFFLE,
    TRIALS,
    read_after_choice,
    read_session,
    read_sessions,
    write_variables,
)


def test_pickled_responses_are_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", responses=np.array([{}] * 40))
    with pytest.raises(striate.StriateError, match="not Python objects"):
        read_session(tmp_path / "a.npz", IMAGES)


def test_unused_pickled_variable_is_skipped(tmp_path, image_directory):
    np.savez(tmp_path / "a.npz", responses=MEANS, settings={"rate": 30})
    np.testing.assert_array_equal(read_session(tmp_path / "a.npz", image_directory).means, MEANS)


def test_pickled_row_names_are_rejected(tmp_path, image_directory):
    np.savez(tmp_path / "b.npz", responses=MEANS[SHUFFLE], shown=IMAGE_NAMES[SHUFFLE].astype(object))
    with pytest.raises(striate.StriateError, match=r"shown.astype\(str\)"):
        read_session(tmp_path / "b.npz", image_directory)


def damage_dataset(path, name):
    """Overwrite the compressed bytes of one dataset in an HDF5 or NetCDF file."""
    with h5py.File(path) as file:
        chunk = file[name].id.get_chunk_info(0)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"\xff" * chunk.size)


@pytest.fixture(params=[".h5", ".nc"])
def compressed_file(request, tmp_path):
    """A file with responses, their images' names, and a recording that is not needed."""
    path = tmp_path / f"a{request.param}"
    voltages = np.random.default_rng(0).normal(size=(500, 3))
    if request.param == ".nc":
        variables = {"responses": (("image", "unit"), MEANS[SHUFFLE]), "lfp": (("sample", "wire"), voltages)}
        dataset = xr.Dataset(variables, {"image": IMAGE_NAMES[SHUFFLE]})
        dataset.to_netcdf(path, encoding={name: {"zlib": True} for name in variables})
        return path
    with h5py.File(write_variables(path, image=IMAGE_NAMES[SHUFFLE]), "r+") as file:
        file.create_dataset("responses", data=MEANS[SHUFFLE], compression="gzip")
        file.create_dataset("lfp", data=voltages, compression="gzip")
    return path


def test_unreadable_dataset_that_is_not_used_is_skipped(compressed_file, image_directory):
    damage_dataset(compressed_file, "lfp")
    np.testing.assert_array_equal(read_session(compressed_file, image_directory).means, MEANS)


def test_unreadable_responses_are_named(compressed_file, image_directory):
    damage_dataset(compressed_file, "responses")
    with pytest.raises(striate.StriateError, match="'responses' cannot be read"):
        read_session(compressed_file, image_directory)


def test_unusual_hdf5_objects_are_skipped(tmp_path):
    with h5py.File(write_variables(tmp_path / "a.h5", responses=MEANS), "r+") as file:
        file.create_dataset("raw", (1 << 20, 1 << 14), "f4", chunks=(64, 64))  # 64 GiB, never allocated
        file.create_dataset("spike_times", (6,), h5py.vlen_dtype(float))
        file["empty"] = h5py.Empty("f")
        file["latin_1"] = np.bytes_(b"caf\xe9")
        file["dangling"] = h5py.ExternalLink("absent.h5", "/data")
        file["reference"] = file["responses"].ref
    np.testing.assert_array_equal(read_session(tmp_path / "a.h5", IMAGES).means, MEANS)


def test_declared_fill_value_is_missing(tmp_path):
    expected = np.where(TRIALS > 12, np.nan, TRIALS)
    with h5py.File(write_variables(tmp_path / "a.h5", responses=np.nan_to_num(expected, nan=-999)), "r+") as file:
        file["responses"].attrs["_FillValue"] = -999
    np.testing.assert_array_equal(read_session(tmp_path / "a.h5", IMAGES).trials, expected)


def test_table_of_records_labels_rows(tmp_path, image_directory):
    trials = np.rec.fromarrays([IMAGE_NAMES[SHUFFLE].astype("S"), np.arange(40.0)], names="image,onset")
    path = write_variables(tmp_path / "a.h5", responses=MEANS[SHUFFLE], trials=trials)
    np.testing.assert_array_equal(read_session(path, image_directory).means, MEANS)


@pytest.mark.parametrize("first_number", [0, 1])
def test_indices_refer_to_list_of_names_alongside_them(tmp_path, image_directory, first_number):
    order = np.argsort(IMAGE_NAMES)
    indices = np.tile(SHUFFLE, 2)
    variables = {"responses": MEANS[order][indices], "image_index": indices + first_number}
    path = write_variables(tmp_path / "a.npz", names=IMAGE_NAMES[order], **variables)
    np.testing.assert_array_equal(read_session(path, image_directory).means, MEANS)
    write_variables(path, names=IMAGE_NAMES[order], **{name: values[:40] for name, values in variables.items()})
    session = read_after_choice(path, image_directory, {"stimulus_column": "image_index"})
    np.testing.assert_array_equal(session.means, MEANS)


def test_matrix_of_trial_information_is_not_ignored(tmp_path, image_directory):
    path = write_variables(tmp_path / "a.npz", responses=MEANS[SHUFFLE], info=np.c_[np.ones(40), SHUFFLE + 1])
    np.testing.assert_array_equal(read_after_choice(path, image_directory, {"stimulus_column": "info[1]"}).means, MEANS)


@pytest.mark.parametrize(
    ("pattern", "choice"),
    [
        ("subject{}/{}", None),
        ("{1}_s{0}", None),
        ("{1}_{0}", {"role": {"rates_*": "response"}}),
        ("part{}/{}", {"role": {"part*/rates": "response"}}),
    ],
)
def test_per_subject_variable_is_session_with_separate_names(tmp_path, image_directory, pattern, choice):
    variables = {}
    for number, rows in ((1, SHUFFLE), (2, SHUFFLE[::-1])):
        variables[pattern.format(number, "rates")] = number * MEANS[rows]
        variables[pattern.format(number, "files")] = IMAGE_NAMES[rows]
    path = write_variables(tmp_path / "a.h5", **variables)
    if choice:
        sessions = read_after_choice(path, image_directory, choice, read_sessions)
    else:
        sessions = read_sessions(path, image_directory)
    np.testing.assert_array_equal([session.means for session in sessions], [MEANS, 2 * MEANS])
    session = read_session(path, image_directory, variable=pattern.format(2, "rates"))
    np.testing.assert_array_equal(session.means, 2 * MEANS)


def test_pattern_selects_every_variable_of_dataset():
    dataset = xr.Dataset({"rates_ann": (("image", "unit"), MEANS), "rates_bo": (("image", "unit"), 2 * MEANS)})
    sessions = read_sessions(dataset, IMAGES, role="rates_*=response")
    assert [session.name for session in sessions] == ["rates_ann", "rates_bo"]
    np.testing.assert_array_equal([session.means for session in sessions], [MEANS, 2 * MEANS])


def test_eye_positions_alongside_one_unit_are_not_read_as_two_units(tmp_path):
    path = write_variables(tmp_path / "a.npz", R=MEANS[:, 0], eye=np.random.default_rng(0).normal(size=(40, 2)))
    np.testing.assert_array_equal(read_after_choice(path, IMAGES, {"variable": "R"}).means, MEANS[:, :1])
