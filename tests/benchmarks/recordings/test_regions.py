"""`region` selects units wherever the source states their region, or the input is rejected."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    TRIALS,
    make_long_table,
    read_after_choice,
    read_session,
    read_sessions,
    write_variables,
)

AREAS = np.array(["V4", "IT", "V1", "V4", "V4", "V1"])
EXPECTED_MEANS = MEANS[:, AREAS == "V4"]


@pytest.mark.parametrize("pattern", ["unit{0}_{1}", "{1}_{0}", "{1}unit{0}", "ch{0} ({1})", "{1}.{0}", "u{0}{1}"])
@pytest.mark.parametrize("layout", ["wide", "long", "npz", "xarray"])
def test_region_in_unit_names_selects_units(tmp_path, image_directory, pattern, layout):
    names = [pattern.format(index, area) for index, area in enumerate(AREAS)]
    sources = {
        "wide": pd.DataFrame(MEANS, IMAGE_NAMES, names),
        "long": make_long_table(MEANS, image=IMAGE_NAMES, unit=names),
        "npz": write_variables(tmp_path / "a.npz", responses=MEANS, unit=names),
        "xarray": xr.DataArray(MEANS, {"image": IMAGE_NAMES, "unit": names}, ["image", "unit"]),
    }
    np.testing.assert_array_equal(read_session(sources[layout], image_directory).means, EXPECTED_MEANS)


@pytest.mark.parametrize(
    "variables",
    [
        {"visual_area": AREAS},
        {"array": np.char.add(AREAS, "_left")},
        {"is_V4": AREAS == "V4"},
        {"V1_mask": (AREAS == "V1") * 1, "V4_mask": (AREAS == "V4") * 1},
        {"where": np.char.lower(AREAS)},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_region_under_any_title_selects_units(tmp_path, variables):
    path = write_variables(tmp_path / "a.npz", responses=MEANS, **variables)
    np.testing.assert_array_equal(read_session(path, IMAGES).means, EXPECTED_MEANS)
    np.testing.assert_array_equal(read_session(MEANS, IMAGES, unit_labels=variables).means, EXPECTED_MEANS)


def test_level_of_column_index_selects_units(image_directory):
    table = pd.DataFrame(MEANS, IMAGE_NAMES, pd.MultiIndex.from_arrays([AREAS, range(6)]))
    np.testing.assert_array_equal(read_session(table, image_directory).means, EXPECTED_MEANS)


def test_region_dimension_is_not_read_as_repeats():
    array = xr.DataArray(TRIALS[..., :2], {"area": ["V1", "V4"]}, ["image", "unit", "area"])
    np.testing.assert_array_equal(read_session(array, IMAGES).means, TRIALS[..., 1])


@pytest.mark.parametrize("pattern", ["V{}", "v{}", "voxel_v{}0", "unit{}_sorted_v2", "item{}"])
def test_numbered_names_are_not_read_as_regions(image_directory, pattern):
    table = pd.DataFrame(MEANS, IMAGE_NAMES, [pattern.format(number) for number in range(1, 7)])
    np.testing.assert_array_equal(read_session(table, image_directory).means, MEANS)


def test_subregions_raise_ambiguity_error():
    labels = {"area": ["pIT", "aIT", "V4"] * 2}
    session = read_after_choice(MEANS, IMAGES, {"region_labels": "pIT,aIT"}, region="IT", unit_labels=labels)
    np.testing.assert_array_equal(session.means, MEANS[:, [0, 1, 3, 4]])


def test_region_absent_from_unit_labels_is_rejected():
    with pytest.raises(AmbiguousInputError, match=r"V1 \(3\), V4 \(3\)"):
        read_session(MEANS, IMAGES, region="IT", unit_labels={"area": ["V1", "V4"] * 3})


def test_region_absent_from_unit_names_is_rejected(image_directory):
    with pytest.raises(AmbiguousInputError, match=r"V1 \(6\)"):
        read_session(pd.DataFrame(MEANS, IMAGE_NAMES).add_prefix("V1_"), image_directory)


def test_sessions_named_after_regions_raise_ambiguity_error():
    sources = {"V1": MEANS[:, :3], "V4": MEANS[:, 3:]}
    (session,) = read_after_choice(sources, IMAGES, {"region_labels": "V4"}, read_sessions, axes="stimuli,units")
    np.testing.assert_array_equal(session.means, MEANS[:, 3:])
