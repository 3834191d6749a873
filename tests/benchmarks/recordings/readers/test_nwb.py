import h5py
import numpy as np
import pytest

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    MEANS,
    SHUFFLE,
    make_nwb_file,
    read_after_choice,
    read_session,
    write_nwb_file,
)

AREAS = ["V1", "V4", "V4"]
COUNTS = np.random.default_rng(0).poisson(5, (40, 3))
START_TIMES = 100 + 2.0 * np.arange(40)


def make_trials_file(**columns):
    """Return a file with one trial of 1 s for each image."""
    nwb_file = make_nwb_file()
    for start_time in START_TIMES:
        nwb_file.add_trial(start_time=start_time, stop_time=start_time + 1)
    for name, values in {"image": IMAGE_NAMES, **columns}.items():
        nwb_file.add_trial_column(name, name, data=np.asarray(values).tolist())
    return nwb_file


def add_units(nwb_file, onsets=START_TIMES, **columns):
    """Add three units that fire `COUNTS` spikes in the 100 ms after each onset."""
    for unit in range(3):
        spike_times = np.repeat(onsets, COUNTS[:, unit]) + 0.05
        nwb_file.add_unit(spike_times=spike_times, **{name: values[unit] for name, values in columns.items()})


def add_electrodes(nwb_file, locations):
    """Add an electrode and its group for each location, with the ids 900, 901 and so on."""
    device = nwb_file.create_device("probe")
    groups = []
    for index, location in enumerate(locations):
        groups.append(nwb_file.create_electrode_group(f"shank{index}", "shank", location, device))
        nwb_file.add_electrode(id=900 + index, location=location, group=groups[-1])
    return groups


def test_spikes_are_counted_in_window(tmp_path, image_directory):
    counts = np.random.default_rng(0).poisson(5, (80, 3))
    nwb_file = make_nwb_file()
    nwb_file.add_trial_column("image_name", "shown")
    nwb_file.add_unit_column("area", "where")
    for trial in range(80):
        nwb_file.add_trial(start_time=trial + 1.0, stop_time=trial + 1.5, image_name=IMAGE_NAMES[SHUFFLE[trial % 40]])
    for unit in range(3):
        lags = [[-0.05, 0.01, *np.linspace(0.06, 0.14, count)] for count in counts[:, unit]]
        spike_times = [trial + 1 + lag for trial in range(80) for lag in lags[trial]]
        nwb_file.add_unit(spike_times=spike_times, area="V4", obs_intervals=[[0.0, 100.0 if unit else 40.9]])
    path = write_nwb_file(nwb_file, tmp_path / "a.nwb")
    session = read_session(path, image_directory, window=(50, 150), baseline=(-100, 0))
    expected = 10.0 * (counts.reshape(2, 40, 3).transpose(1, 2, 0) - 1)
    expected[:, 0, 1] = np.nan
    np.testing.assert_allclose(session.trials[SHUFFLE], expected, atol=1e-6)
    assert list(session.unit_labels["area"]) == ["V4"] * 3


def test_invalid_times_blank_trials_and_unpresented_images_are_excluded(tmp_path, image_directory):
    counts = np.random.default_rng(0).poisson(5, (62, 3))
    counts[5:10] = 0
    nwb_file = make_nwb_file()
    nwb_file.add_trial_column("image_name", "shown")
    for trial, name in enumerate([*IMAGE_NAMES[:30], "blank"] * 2):
        nwb_file.add_trial(start_time=trial + 0.0, stop_time=trial + 0.5, image_name=name)
    nwb_file.add_invalid_time_interval(start_time=4.9, stop_time=9.9)
    for unit_counts in counts.T:
        lags = [np.linspace(0.01, 0.04, count) for count in unit_counts]
        nwb_file.add_unit(spike_times=[trial + lag for trial in range(62) for lag in lags[trial]])
    path = write_nwb_file(nwb_file, tmp_path / "a.nwb")
    expected = 10.0 * counts.reshape(2, 31, 3).transpose(1, 2, 0)[:30]
    expected[5:10, :, 0] = np.nan
    session = read_session(path, image_directory, window=(0, 100), by_time=True, bins=(0, 50))
    np.testing.assert_allclose(session.trials, expected)
    np.testing.assert_allclose(session.by_time[0, 50], 2 * expected)
    assert session.stimuli.names == list(IMAGE_NAMES[:30])


@pytest.mark.parametrize("seed", range(12))
def test_poisson_spikes_require_no_option(tmp_path, image_directory, seed):
    rng = np.random.default_rng(seed)
    image_indices = rng.permutation(np.tile(np.arange(40), 4))
    onsets = 10 + 0.3 * np.arange(160)
    nwb_file = make_nwb_file()
    for onset in onsets:
        nwb_file.add_trial(start_time=onset, stop_time=onset + 0.2)
    nwb_file.add_trial_column("image", "shown", data=IMAGE_NAMES[image_indices].tolist())
    for rates in [3, 10, 30, 100][seed % 4] * np.exp((MEANS[image_indices].T - 10) / 2):
        spike_onsets = np.repeat(onsets, rng.poisson(0.2 * rates))
        nwb_file.add_unit(spike_times=np.sort(spike_onsets + 0.2 * rng.random(len(spike_onsets))))
    path = write_nwb_file(nwb_file, tmp_path / "a.nwb")
    options = [{}, {"window": (50, 150)}, {"window": (50, 150), "baseline": (0, 50)}][seed % 3]
    assert read_session(path, image_directory, **options).trials.shape == (40, 6, 4)


DELAYS = np.random.default_rng(0).uniform(0.3, 0.5, 40)


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("stim_on_time", START_TIMES + DELAYS),
        ("photodiode", START_TIMES + DELAYS),
        ("stimOnset", 1000 * (START_TIMES + DELAYS)),
        ("stimulus_delay", DELAYS),
        ("onset_ms", 1000 * DELAYS),
    ],
)
def test_another_onset_column_raises_ambiguity_error(tmp_path, image_directory, title, values):
    nwb_file = make_trials_file(**{title: values})
    add_units(nwb_file, START_TIMES + DELAYS)
    path = write_nwb_file(nwb_file, tmp_path / "a.nwb")
    session = read_after_choice(path, image_directory, {"onset_column": title}, window=(0, 100))
    np.testing.assert_allclose(session.means, 10 * COUNTS)
    assert not read_session(path, image_directory, onset_column="start_time", window=(0, 100)).means.any()


def test_times_of_other_events_require_no_option(tmp_path, image_directory):
    columns = {"reward_time": START_TIMES + 0.9, "stim_off": START_TIMES + 0.5, "rt": DELAYS, "onset": START_TIMES}
    nwb_file = make_trials_file(**columns, stim_duration=np.full(40, 0.5), contrast=DELAYS)
    add_units(nwb_file)
    session = read_session(write_nwb_file(nwb_file, tmp_path / "a.nwb"), image_directory, window=(0, 100))
    np.testing.assert_allclose(session.means, 10 * COUNTS)


@pytest.mark.parametrize("link", ["indexed electrodes", "plain electrodes", "peak_channel_id", "electrode_group"])
def test_region_is_detected_through_electrodes(tmp_path, image_directory, link):
    nwb_file = make_trials_file()
    groups = add_electrodes(nwb_file, AREAS[::-1])
    columns = {
        "indexed electrodes": {"electrodes": [[2], [0, 1], [1]]},
        "plain electrodes": {"electrodes": [[2], [0], [1]]},
        "electrode_group": {"electrode_group": groups[::-1]},
    }
    add_units(nwb_file, **columns.get(link, {}))
    if link == "peak_channel_id":
        nwb_file.add_unit_column("peak_channel_id", "main", data=[902, 900, 901])
    path = write_nwb_file(nwb_file, tmp_path / "a.nwb")
    if link == "plain electrodes":  # as MatNWB and older releases of PyNWB write it
        with h5py.File(path, "r+") as file:
            del file["units/electrodes_index"]
    session = read_session(path, image_directory, window=(0, 100))
    np.testing.assert_allclose(session.means, 10 * COUNTS[:, 1:])


@pytest.mark.parametrize("locations", [AREAS, ["V1"]])
def test_other_regions_without_link_to_units_are_rejected(tmp_path, image_directory, locations):
    nwb_file = make_trials_file()
    add_electrodes(nwb_file, locations)
    add_units(nwb_file)
    with pytest.raises(striate.StriateError, match="which units are in V4"):
        read_session(write_nwb_file(nwb_file, tmp_path / "a.nwb"), image_directory)
