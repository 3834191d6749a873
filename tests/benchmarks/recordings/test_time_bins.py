import h5py
import numpy as np
import pytest
import xarray as xr

import striate
from tests.support.models import create_tiny_model
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    TRIALS,
    UNIT_NAMES,
    make_long_table,
    read_session,
    score_tiny_model,
    write_variables,
)
from tests.support.synthetic_data import make_textures, simulate_trials

DIMENSIONS = ["image", "unit", "repeat", "time"]
BIN_STARTS = np.array([0, 50, 100, 150])
NOISE = np.random.default_rng(0).normal(size=(40, 6, 3, 8))  # from −100 ms, in bins of 50 ms
LABELLED_NOISE = xr.DataArray(NOISE, dims=DIMENSIONS, coords={"time": np.arange(-100, 300, 50)})


def test_baseline_is_subtracted_from_window():
    expected = NOISE[..., 3:6].mean(-1) - NOISE[..., :2].mean(-1)
    windows = {"window": (50, 200), "baseline": (-100, 0)}
    np.testing.assert_allclose(read_session(LABELLED_NOISE, IMAGES, **windows).trials, expected)
    session = read_session(NOISE, IMAGES, axes="stimuli,units,repeats,time", bins=(-100, 50), **windows)
    np.testing.assert_allclose(session.trials, expected)


@pytest.mark.parametrize(("window", "message"), [(None, "`window`"), ((60, 200), "edges"), ((50, 900), "edges")])
def test_window_must_lie_on_edges_of_bins(window, message):
    with pytest.raises(striate.StriateError, match=message):
        read_session(LABELLED_NOISE, IMAGES, window=window)


@pytest.mark.parametrize(
    ("title", "scale"), [("time", 1), ("time_ms", 1), ("time_bin", 1), ("time_s", 1e-3), ("Time (s)", 1e-3)]
)
def test_time_bins_are_not_read_as_repeats(tmp_path, image_directory, title, scale):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, **{title: scale * BIN_STARTS})
    for source in (table, write_variables(tmp_path / "a.npz", responses=TRIALS, **{title: scale * BIN_STARTS})):
        with pytest.raises(striate.StriateError, match="`window`"):
            read_session(source, image_directory)
        session = read_session(source, image_directory, window=(50, 150))
        np.testing.assert_allclose(session.trials[..., 0], TRIALS[..., 1:3].mean(-1))


@pytest.mark.parametrize(
    ("unit", "scale"), [("s", 1e-3), ("seconds since stimulus onset", 1e-3), ("us", 1e3), ("ms", 1)]
)
def test_units_attribute_scales_times(tmp_path, unit, scale):
    times = 20 * BIN_STARTS * scale
    array = xr.DataArray(TRIALS, dims=["image", "unit", "time"], coords={"time": ("time", times, {"units": unit})})
    array.to_netcdf(tmp_path / "a.nc")
    with h5py.File(write_variables(tmp_path / "a.h5", responses=TRIALS, time=times), "r+") as file:
        file["time"].attrs["units"] = unit
    for source in (array, tmp_path / "a.nc", tmp_path / "a.h5"):
        np.testing.assert_allclose(read_session(source, IMAGES, window=(1000, 2000)).means, TRIALS[..., 1])


def test_unknown_time_units_require_bins():
    array = xr.DataArray(TRIALS, dims=["image", "unit", "time"], coords={"time": ("time", range(4), {"units": "TR"})})
    with pytest.raises(striate.StriateError, match="got the units 'TR'"):
        read_session(array, IMAGES, window=(1, 2))
    np.testing.assert_allclose(read_session(array, IMAGES, window=(50, 100), bins=(0, 50)).means, TRIALS[..., 1])


def test_overlapping_bins_are_not_averaged():
    edges = {"time_bin_start": ("time_bin", [70, 100]), "time_bin_end": ("time_bin", [170, 150])}
    binned = xr.DataArray(TRIALS[..., :2], dims=["image", "unit", "time_bin"], coords=edges)
    for source in (binned, binned.isel(time_bin=[0]), binned.isel(time_bin=0)):
        np.testing.assert_allclose(read_session(source, IMAGES, window=(70, 170)).means, TRIALS[..., 0])
    with pytest.raises(striate.StriateError, match="edges"):
        read_session(binned.isel(time_bin=0), IMAGES, window=(50, 150))


@pytest.mark.parametrize("fill", [0, np.nan, "one spike"])
def test_empty_bin_gets_note_and_no_score(fill):
    binned = np.stack([TRIALS] * 3, axis=-1)
    binned[..., 0] = 0 if fill == "one spike" else fill
    binned[3, 2, 1, 0] += fill == "one spike"
    result = score_tiny_model(xr.DataArray(binned, {"time": [0, 50, 100]}, DIMENSIONS), by_time=True)
    expected = score_tiny_model(TRIALS).raw
    assert [entry["raw"] for entry in result.details["by_time"]] == pytest.approx([expected] * 2)
    assert result.raw == pytest.approx(expected, abs=0.01)
    assert "from 0 to 50 ms is empty" in str(result.notes)


@pytest.fixture(scope="module")
def time_course():
    """Images, and responses in three 50 ms bins of which the first is pure noise."""
    images = make_textures(90)
    signal = simulate_trials(images, unit_count=30, repeat_count=4).round(4)[..., None] * np.array([0, 1, 1])
    binned = signal + np.random.default_rng(0).normal(size=signal.shape)
    return images, xr.DataArray(binned, {"time": [0, 50, 100]}, DIMENSIONS)


def test_time_bin_score_equals_score_of_its_window(time_course):
    images, array = time_course
    binned = array.values
    result = score_tiny_model(array, images, by_time=True, window=(50, 150))
    assert result.raw == pytest.approx(score_tiny_model(binned[..., 1:].mean(-1), images).raw)
    early, middle, _ = result.details["by_time"]
    assert middle["raw"] == pytest.approx(score_tiny_model(binned[..., 1], images).raw)
    assert early["interval"][0] < 0 < early["interval"][1] < middle["interval"][0]
    assert early["ceiling"] is None


def test_time_plot_shows_score_of_each_bin(time_course):
    images, array = time_course
    result = score_tiny_model(array, images, by_time=True, window=(50, 150))
    figure = striate.plot(
        "time", create_tiny_model(), layer="1", responses=array, images=images, region="V4", degrees=4
    )
    expected = [[time, entry["raw"]] for time, entry in zip([25, 75, 125], result.details["by_time"], strict=True)]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), expected)
