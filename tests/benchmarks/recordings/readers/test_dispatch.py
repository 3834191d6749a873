"""Every format and every type in memory gives the recording that was written."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

from tests.support.brainscore_objects import make_trial_assembly
from tests.support.environment import needs_brainscore
from tests.support.recordings import (
    IMAGE_NAMES,
    MEANS,
    SHUFFLE,
    TRIALS,
    UNIT_NAMES,
    make_long_table,
    make_wide_table,
    read_session,
    write_variables,
)

LONG_TABLE = make_long_table(TRIALS, Image=IMAGE_NAMES, Unit=UNIT_NAMES, Repeat=range(4))
LONG_TABLE = LONG_TABLE.rename(columns={"rate": "Rate (Hz)"})
TRIAL_TABLE = pd.DataFrame(TRIALS.transpose(0, 2, 1).reshape(-1, 6), columns=UNIT_NAMES)
TRIAL_TABLE = TRIAL_TABLE.assign(image=np.repeat(IMAGE_NAMES, 4), repetition=np.tile(range(4), 40), trial=range(160))
TRIAL_TABLE = TRIAL_TABLE.sample(frac=1, random_state=0)
SHUFFLED_NAMES = IMAGE_NAMES[SHUFFLE]


def write_matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rates"] = TRIALS.T  # MATLAB is column-major
        file["rates"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_assembly(path):
    assembly = make_trial_assembly(TRIALS[SHUFFLE], [name[:-4] for name in SHUFFLED_NAMES])
    xr.DataArray(assembly).reset_index(["presentation", "neuroid"]).expand_dims("time_bin").to_netcdf(path)


def write_german_csv(path):
    text = TRIAL_TABLE.to_csv(sep=";", decimal=",", index=False)
    path.write_text(f"Sitzung 3\n\n{text};;\n", encoding="utf-8-sig")


WRITERS = {
    "a.npy": lambda path: np.save(path, TRIALS.transpose(1, 0, 2)),
    "a.npz": lambda path: np.savez(path, spikes=TRIALS[SHUFFLE].T, names=SHUFFLED_NAMES, rate=30.0),
    "column-of-names.npz": lambda path: np.savez(path, spikes=TRIALS[SHUFFLE], names=SHUFFLED_NAMES[:, None]),
    "matrix-of-labels.npz": lambda path: np.savez(path, rates=TRIALS[SHUFFLE], info=np.c_[["a"] * 40, SHUFFLED_NAMES]),
    "a.mat": lambda path: scipy.io.savemat(
        path, {"data": {"r": TRIALS[SHUFFLE], "files": SHUFFLED_NAMES.astype(object)}}
    ),
    "v73.mat": write_matlab_73,
    "a.h5": lambda path: write_variables(path, **{"day1/responses": TRIALS[SHUFFLE], "day1/filenames": SHUFFLED_NAMES}),
    "a.nc": write_assembly,
    "long.csv": lambda path: LONG_TABLE.sort_values(["Repeat", "Unit"]).to_csv(path, index=False),
    "long.xlsx": lambda path: LONG_TABLE.to_excel(path, index=False, startrow=2),
    "trials.tsv": lambda path: TRIAL_TABLE.to_csv(path, sep="\t", index=False),
    "german.csv": write_german_csv,
    "shuffled-index.csv": lambda path: TRIAL_TABLE.to_csv(path),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_brainscore) if name == "a.nc" else name for name in WRITERS]
)
def test_every_format_gives_written_trials(tmp_path, image_directory, name):
    WRITERS[name](tmp_path / name)
    session = read_session(tmp_path / name, image_directory)
    np.testing.assert_allclose(session.trials, TRIALS)
    assert session.stimuli.names == list(IMAGE_NAMES)


SHUFFLED_TABLE = make_wide_table(SHUFFLE)
INDEXED_TABLE = SHUFFLED_TABLE.set_index("image").rename_axis(None)
OBJECTS = {
    "DataFrame by index": INDEXED_TABLE,
    "DataFrame of units": INDEXED_TABLE.T,
    "reversed DataFrame": make_wide_table()[::-1],
    "stacked Series": INDEXED_TABLE.stack().rename_axis(["image", "unit"]),
    "dict by image": dict(zip(SHUFFLED_NAMES, MEANS[SHUFFLE], strict=True)),
    "dict of columns": SHUFFLED_TABLE.to_dict("list"),
    "dict of dicts": INDEXED_TABLE.to_dict(),
    "dict of Series": dict(INDEXED_TABLE.items()),
    "dict of variables": {"responses": MEANS[SHUFFLE], "files": SHUFFLED_NAMES},
    "list of records": SHUFFLED_TABLE.to_dict("records"),
    "list of Series": [column for _, column in INDEXED_TABLE.items()],
    "record array": SHUFFLED_TABLE.to_records(index=False),
    "DataArray with default dimensions": xr.DataArray(INDEXED_TABLE.T),
    "DataArray with a column of names": xr.DataArray(
        MEANS[SHUFFLE, :, None], {"name": (("image", "one"), SHUFFLED_NAMES[:, None])}, ["image", "unit", "one"]
    ),
    "Dataset": xr.Dataset({"rate": (("row", "unit"), MEANS[SHUFFLE]), "file": ("row", SHUFFLED_NAMES)}),
}


@pytest.mark.parametrize("form", OBJECTS)
def test_every_labelled_object_is_joined_by_name(image_directory, form):
    np.testing.assert_array_equal(read_session(OBJECTS[form], image_directory).means, MEANS)


def test_series_is_joined_by_its_index(image_directory):
    np.testing.assert_array_equal(read_session(INDEXED_TABLE["u0"], image_directory).means, MEANS[:, :1])
