"""Dissimilarities in every layout are joined to the images by name."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from scipy.spatial.distance import pdist, squareform

import striate
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.recordings import IMAGE_NAMES, IMAGES, SHUFFLE, TRIALS, read_after_choice, read_rdm, write_variables

PAIRS = np.array([pdist(TRIALS[..., repeat]) for repeat in range(4)]).round(5)  # (subjects, pairs)
SQUARES = np.array([squareform(pairs) for pairs in PAIRS])
SHUFFLED_SQUARES = SQUARES[:, SHUFFLE][:, :, SHUFFLE]
SHUFFLED_NAMES = IMAGE_NAMES[SHUFFLE]
NAMED_TABLE = pd.DataFrame(SQUARES[0], IMAGE_NAMES, IMAGE_NAMES)
SHUFFLED_TABLE = NAMED_TABLE.iloc[SHUFFLE, SHUFFLE]
NUMBERED_TABLE = pd.DataFrame(SQUARES[0], range(1, 41), range(1, 41))
FIRST, SECOND = np.triu_indices(40, 1)
PAIR_TABLE = pd.DataFrame({"a": IMAGE_NAMES[FIRST], "b": IMAGE_NAMES[SECOND], "distance": PAIRS[0]})

SINGLE_SUBJECT_TABLES = {
    "default labels": pd.DataFrame(SQUARES[0]),
    "named": SHUFFLED_TABLE,
    "rows and columns in different orders": NAMED_TABLE.iloc[SHUFFLE, SHUFFLE[::-1]],
    "numbered": NUMBERED_TABLE.iloc[SHUFFLE, SHUFFLE[::-1]],
    "titled index": SHUFFLED_TABLE.rename_axis("image"),
    "named columns only": SHUFFLED_TABLE.reset_index(drop=True),
    "named rows only": SHUFFLED_TABLE.set_axis(range(40), axis=1),
    "lower triangle": SHUFFLED_TABLE.where(np.tri(40, k=-1, dtype=bool), 0),
    "empty diagonal": SHUFFLED_TABLE.mask(np.eye(40, dtype=bool)),
    "condensed": pd.DataFrame(PAIRS[0]),
    "pairs": PAIR_TABLE.sample(frac=1, random_state=0),
    "stacked": SHUFFLED_TABLE.stack().to_frame(),
}


@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx"])
@pytest.mark.parametrize("form", SINGLE_SUBJECT_TABLES)
def test_table_is_read_as_pandas_saves_it(tmp_path, image_directory, form, suffix):
    source = table = SINGLE_SUBJECT_TABLES[form]
    if suffix == ".csv":
        table.to_csv(source := tmp_path / "a.csv")
    elif suffix == ".xlsx":
        table.to_excel(source := tmp_path / "a.xlsx", merge_cells=False)
    np.testing.assert_allclose(read_rdm(source, image_directory).pairs, PAIRS[:1])


@pytest.mark.parametrize(
    "text",
    [
        pd.DataFrame(SQUARES[0]).to_csv(index=False),
        pd.DataFrame(SQUARES[0]).to_csv(index=False, header=False),
        pd.DataFrame(SQUARES[0]).to_csv(header=False),
        pd.DataFrame(SQUARES[0], range(1, 41), [f"V{number}" for number in range(1, 41)]).to_csv(),
        SHUFFLED_TABLE.to_csv(index=False),
        SHUFFLED_TABLE.to_csv(header=False),
        NUMBERED_TABLE.iloc[SHUFFLE, SHUFFLE].to_csv(index=False),
        pd.Series(PAIRS[0]).to_csv(index=False),
        PAIR_TABLE.sample(frac=1, random_state=0).to_csv(index=False, header=False),
    ],
    ids=range(9),
)
def test_table_may_lack_its_index_or_its_header(tmp_path, image_directory, text):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_allclose(read_rdm(tmp_path / "a.csv", image_directory).pairs, PAIRS[:1])


LABELLED_ARRAY = xr.DataArray(SHUFFLED_SQUARES, {"a": SHUFFLED_NAMES, "b": SHUFFLED_NAMES}, ["subject", "a", "b"])
PAIR_ORDER = np.random.default_rng(0).permutation(780)
LONG_TABLE = pd.concat(PAIR_TABLE.assign(distance=pairs, subject=f"s{index}") for index, pairs in enumerate(PAIRS))
SEVERAL_SUBJECTS = {
    "DataArray": LABELLED_ARRAY,
    "transposed DataArray": LABELLED_ARRAY.transpose("a", "subject", "b"),
    "DataArray with two orders": LABELLED_ARRAY.isel(b=SHUFFLE),
    "DataArray with one labelled axis": LABELLED_ARRAY.drop_vars("a"),
    "DataArray with numbers": LABELLED_ARRAY.assign_coords(a=SHUFFLE + 1, b=SHUFFLE + 1),
    "DataArray of pairs": xr.DataArray(
        PAIRS[:, PAIR_ORDER],
        {"left": ("pair", IMAGE_NAMES[FIRST[PAIR_ORDER]]), "right": ("pair", IMAGE_NAMES[SECOND[PAIR_ORDER]])},
        ["subject", "pair"],
    ),
    "DataArray with default labels": xr.DataArray(SQUARES, {"a": range(40), "b": range(40)}, ["subject", "a", "b"]),
    "Dataset": LABELLED_ARRAY.assign_coords(subject=["s1", "s2", "s3", "s4"]).to_dataset("subject"),
    "list of DataArrays": list(LABELLED_ARRAY),
    "dict of DataFrames": {index: array.to_pandas() for index, array in enumerate(LABELLED_ARRAY)},
    "long table": LONG_TABLE,
    "column for each subject": pd.DataFrame(PAIRS.T),
    "row for each subject": pd.DataFrame(PAIRS),
}


@pytest.mark.parametrize("form", SEVERAL_SUBJECTS)
def test_several_subjects_are_joined_by_their_labels(image_directory, form):
    np.testing.assert_allclose(read_rdm(SEVERAL_SUBJECTS[form], image_directory).pairs, PAIRS)


def test_netcdf_file_is_joined_by_its_coordinates(tmp_path, image_directory):
    LABELLED_ARRAY.to_netcdf(tmp_path / "a.nc")
    np.testing.assert_allclose(read_rdm(tmp_path / "a.nc", image_directory).pairs, PAIRS)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
@pytest.mark.parametrize("shape", [(40,), (40, 1), (1, 40)])
def test_names_of_any_shape_are_used(tmp_path, image_directory, suffix, shape):
    path = write_variables(tmp_path / f"a{suffix}", rdm=SHUFFLED_SQUARES, labels=SHUFFLED_NAMES.reshape(shape))
    np.testing.assert_allclose(read_rdm(path, image_directory).pairs, PAIRS)


def test_matrix_of_pair_indices_is_used(tmp_path, image_directory):
    path = write_variables(tmp_path / "a.npz", rdm=PAIRS[:, PAIR_ORDER], pairs=np.c_[FIRST, SECOND][PAIR_ORDER] + 1)
    np.testing.assert_allclose(read_rdm(path, image_directory).pairs, PAIRS)


@pytest.mark.parametrize("options", [{}, {"role": "rdm_*=response"}])
def test_numbered_variables_are_subjects(tmp_path, image_directory, options):
    variables = {f"rdm_{index}": square for index, square in enumerate(SHUFFLED_SQUARES)}
    data = read_rdm(write_variables(tmp_path / "a.mat", names=SHUFFLED_NAMES, **variables), image_directory, **options)
    np.testing.assert_allclose(data.pairs, PAIRS)
    assert data.subjects == list(variables)


def test_other_variables_raise_ambiguity_error(tmp_path):
    path = write_variables(tmp_path / "a.npz", rdm_ann=SQUARES[0], rdm_bo=SQUARES[1])
    np.testing.assert_allclose(
        read_after_choice(path, IMAGES, {"role": {"rdm_*": "response"}}, read_rdm).pairs, PAIRS[:2]
    )


def test_matrices_of_other_regions_raise_ambiguity_error(tmp_path):
    array = xr.DataArray(SQUARES[:2], {"roi": ["V1", "V4"]}, ["roi", "a", "b"])
    path = write_variables(tmp_path / "a.npz", rdm=SQUARES[:2], names=["s1 V1", "s1 V4"])
    for source in (array, path):
        np.testing.assert_allclose(
            read_after_choice(source, IMAGES, {"region_labels": "V4"}, read_rdm).pairs, PAIRS[1:2]
        )


def test_time_points_are_not_read_as_subjects():
    with pytest.raises(striate.StriateError, match="time axis"):
        read_rdm(xr.DataArray(SQUARES, dims=["time", "a", "b"]), IMAGES)


def test_scans_are_averaged_within_each_subject(tmp_path):
    expected = PAIRS.reshape(2, 2, -1).mean(1)
    structs = np.empty((2, 2), dtype=[("RDM", object), ("name", object)])
    for subject, scan in np.ndindex(2, 2):
        structs[subject, scan] = SQUARES[2 * subject + scan], f"{'AB'[subject]} | Session: {scan + 1}"
    for index, layout in enumerate((structs, structs.T, structs.ravel())):
        scipy.io.savemat(tmp_path / f"{index}.mat", {"RDMs": layout})
        np.testing.assert_allclose(read_rdm(tmp_path / f"{index}.mat", IMAGES).pairs, expected)
    scans = SQUARES.reshape(2, 2, 40, 40)
    np.testing.assert_allclose(
        read_rdm(xr.DataArray(scans, dims=["subject", "scan", "a", "b"]), IMAGES).pairs, expected
    )
    data = read_after_choice(scans, IMAGES, {"axes": "subjects,repeats,stimuli,stimuli"}, read_rdm)
    np.testing.assert_allclose(data.pairs, expected)


@needs_data
def test_published_struct_array_equals_built_in_benchmark():
    from striate.benchmarks.catalogue import load_catalogue

    directory = DATA_DIRECTORY / "it-kriegeskorte2008"
    images = directory / "Kriegeskorte_Neuron2008_supplementalData.mat"
    data = read_rdm(directory / "92_brainRDMs.mat", images, region="IT")
    (built_in,) = (entry for entry in load_catalogue().values() if "92_brainRDMs" in str(entry.files))
    np.testing.assert_allclose(data.pairs, built_in.load_data().pairs)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SQUARES[0, 1:, 1:], "40 × 40 matrix or its 780 pairs"),
        (NAMED_TABLE.rename({"1.png": "2.png"}), "same images"),
        (pd.concat([PAIR_TABLE, PAIR_TABLE[:1]]), "only one row"),
        (np.array([PAIRS[0], 0 * PAIRS[0]]), "subject '2' is empty"),
    ],
)
def test_invalid_dissimilarities_error_names_cause(image_directory, source, message):
    with pytest.raises(striate.StriateError, match=message):
        read_rdm(source, image_directory)


@pytest.mark.parametrize("names", [("brain/rdm", "model/rdm"), ("rdm_100ms", "rdm_200ms"), ("rdm_V1", "rdm_V4")])
def test_variables_that_are_not_subjects_raise_ambiguity_error(tmp_path, names):
    path = write_variables(tmp_path / "a.h5", **dict(zip(names, SQUARES, strict=False)))
    np.testing.assert_allclose(read_after_choice(path, IMAGES, {"variable": names[1]}, read_rdm).pairs, PAIRS[1:2])
