"""Unit ids that two experiments reuse are not merged, whatever the column is called."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.recordings import (
    IMAGE_NAMES,
    TRIALS,
    UNIT_NAMES,
    PixelExperiment,
    make_long_table,
    read_after_choice,
    read_session,
    read_sessions,
)

IMAGE_SETS = {
    "same": (range(140), range(140)),
    "disjoint": (range(70), range(70, 140)),
    "overlapping": (range(90), range(50, 140)),
}


def make_two_experiments(image_sets, title, is_same_population, is_long=False, repeat_count=2):
    """Return a table of two experiments whose units have the same ids, means and variances, and the images."""
    experiment = PixelExperiment()
    tuning = experiment.sample_tuning(8)
    tables = []
    for label, rows in zip((1, 2), IMAGE_SETS[image_sets], strict=True):
        tuning = tuning if is_same_population else experiment.sample_tuning(8)
        rows = np.repeat(rows, repeat_count)
        table = pd.DataFrame(10 + tuning[rows] + 0.7 * experiment.rng.normal(size=(len(rows), 8))).add_prefix("u")
        table = table.assign(image=rows)
        if is_long:
            table = table.melt("image", var_name="unit", value_name="rate")
        if title:
            table[title] = label if title == "run" else f"#{label}"
        tables.append(table)
    return pd.concat(tables, ignore_index=True), experiment.images


@pytest.mark.parametrize("is_long", [False, True], ids=["wide", "long"])
@pytest.mark.parametrize("title", ["batch", "run", "experiment_id", "condition"])
@pytest.mark.parametrize("image_sets", IMAGE_SETS)
def test_reused_unit_ids_raise_ambiguity_error(image_sets, title, is_long):
    table, images = make_two_experiments(image_sets, title, is_same_population=False, is_long=is_long)
    sessions = read_after_choice(table, images, {"role": {title: "session"}}, read_sessions)
    assert [session.trials.shape for session in sessions] == [(len(rows), 8, 2) for rows in IMAGE_SETS[image_sets]]


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_concatenated_experiments_without_column_are_rejected(repeat_count):
    table, images = make_two_experiments("same", None, is_same_population=False, repeat_count=repeat_count)
    with pytest.raises(AmbiguousInputError, match="tuning changes"):
        read_session(table, images)
    assert read_session(table, images, axes="stimuli,units,repeats").trials.shape == (140, 8, 2 * repeat_count)


@pytest.mark.parametrize(
    ("image_sets", "title"), [("same", None), ("same", "run"), ("overlapping", "run"), ("disjoint", "batch")]
)
def test_same_units_require_no_option(image_sets, title):
    table, images = make_two_experiments(image_sets, title, is_same_population=True)
    assert read_session(table, images).trials.shape[:2] == (140, 8)


def test_changed_baselines_reveal_other_units():
    table, images = make_two_experiments("disjoint", "batch", is_same_population=True)
    table.iloc[140:, :8] += 5 * np.random.default_rng(0).normal(size=8)
    with pytest.raises(AmbiguousInputError, match="mean responses change"):
        read_session(table, images)
    assert read_session(table.rename(columns={"batch": "category"}), images).trials.shape == (140, 8, 2)


@pytest.mark.parametrize("values", [("exp1", "exp2"), ("2024-05-01", "2024-05-02"), ("Monkey A", "Monkey B")])
def test_values_that_name_sessions_raise_ambiguity_error(values):
    table, images = make_two_experiments("disjoint", None, is_same_population=True)
    session = read_after_choice(table.assign(source=np.repeat(values, 140)), images, {"role": {"source": "repeat"}})
    assert session.trials.shape == (140, 8, 2)


def test_unknown_dimension_of_other_units_is_not_read_as_repeats():
    experiment = PixelExperiment()
    array = xr.DataArray(experiment.sample_tuning(16).reshape(140, 8, 2), dims=["image", "unit", "batch"])
    session = read_after_choice(array, experiment.images, {"axes": "stimuli,units,units"})
    assert session.trials.shape == (140, 16, 1)


@pytest.mark.parametrize("outer", ["channel", "mouse", "session", "shank"])
def test_unit_numbers_that_restart_are_not_merged(image_directory, outer):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, **{outer: [1, 2]}, unit=[1, 2, 3], repeat=range(4))
    if outer in ("session", "shank"):
        session = read_after_choice(table, image_directory, {"role": {outer: "unit"}})
    else:
        session = read_session(table, image_directory)
    np.testing.assert_array_equal(session.trials, TRIALS)


def test_counter_with_unknown_title_is_confirmed_by_values(image_directory):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, take=range(4))
    np.testing.assert_array_equal(read_session(table, image_directory).trials, TRIALS)


def test_counter_with_different_means_is_rejected(image_directory):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, take=range(4))
    table["rate"] += 2 * table["take"]  # as in time bins
    with pytest.raises(AmbiguousInputError, match="differ in 'take'"):
        read_session(table, image_directory)


def test_random_trial_flag_requires_no_option(image_directory):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, repeat=range(4))
    table["licked"] = np.random.default_rng(0).choice(["yes", "no"], len(table))
    np.testing.assert_array_equal(read_session(table, image_directory).trials, TRIALS)
