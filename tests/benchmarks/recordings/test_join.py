"""Every input is joined by its keys, in every type of container, or is rejected."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    SHUFFLE,
    TRIALS,
    UNIT_NAMES,
    make_long_table,
    make_wide_table,
    read_after_choice,
    read_session,
    read_sessions,
    write_variables,
)
from tests.support.synthetic_data import save_images

IS_TEST = np.arange(40) % 4 == 1
SPLIT = np.where(IS_TEST, "test", "train")
GROUPS = np.array([f"scene {index // 3}" for index in range(40)])
AREAS = np.array(["V4", "V1", "V1", "V4", "V4", "V1"])
UNIT_SHUFFLE = np.array([2, 5, 0, 1, 4, 3])


def write_text(path, text):
    path.write_text(text)
    return path


def write_netcdf(path, dataset):
    dataset.to_netcdf(path)
    return path


def write_workbook(path, table):
    table.to_excel(path, index=False)
    return path


# Each makes a side input from (keys, values, the values' title, a directory).
KEYED_CONTAINERS = {
    "dict": lambda keys, values, title, _: dict(zip(keys.tolist(), values.tolist(), strict=True)),
    "dict of columns": lambda keys, values, title, _: {"name": list(keys), title: list(values)},
    "dict of dicts by column": lambda keys, values, title, _: pd.DataFrame({title: values}, keys).to_dict(),
    "dict of dicts by key": lambda keys, values, title, _: pd.DataFrame({title: values}, keys).to_dict("index"),
    "dict of Series": lambda keys, values, title, _: {title: pd.Series(values, keys)},
    "dict of members": lambda keys, values, title, _: {value: list(keys[values == value]) for value in set(values)},
    "list of pairs": lambda keys, values, title, _: list(zip(keys.tolist(), values.tolist(), strict=True)),
    "list of records": lambda keys, values, title, _: pd.DataFrame({"id": keys, title: values}).to_dict("records"),
    "record array": lambda keys, values, title, _: np.rec.fromarrays([keys, values], names=["id", title]),
    "Series": lambda keys, values, title, _: pd.Series(values, keys),
    "categorical Series": lambda keys, values, title, _: pd.Series(values, keys, "category", title),
    "DataFrame by index": lambda keys, values, title, _: pd.DataFrame({title: values}, keys),
    "DataFrame by column": lambda keys, values, title, _: pd.DataFrame(
        {title: values, "key": keys}, SHUFFLE[: len(keys)]
    ),
    "DataArray": lambda keys, values, title, _: xr.DataArray(values, {"entry": keys}, "entry"),
    "Dataset": lambda keys, values, title, _: xr.Dataset({title: ("row", values)}, {"name": ("row", keys)}),
    "csv": lambda keys, values, title, directory: write_text(
        directory / "a.csv", pd.DataFrame({"name": keys, title: values}).to_csv()
    ),
    "csv by index": lambda keys, values, title, directory: write_text(
        directory / "a.csv", pd.DataFrame({title: values}, keys).to_csv(sep=";")
    ),
    "csv without header": lambda keys, values, title, directory: write_text(
        directory / "a.csv", pd.Series(values, keys).to_csv(header=False)
    ),
    "xlsx": lambda keys, values, title, directory: write_workbook(
        directory / "a.xlsx", pd.DataFrame({"ID": keys, title: values})
    ),
    "json": lambda keys, values, title, directory: write_text(
        directory / "a.json", json.dumps(dict(zip(keys.tolist(), values.tolist(), strict=True)))
    ),
    "npz": lambda keys, values, title, directory: write_variables(
        directory / "a.npz", name=keys[:, None], **{title: values}
    ),
    "mat": lambda keys, values, title, directory: write_variables(directory / "a.mat", name=keys, **{title: values}),
    "nc": lambda keys, values, title, directory: write_netcdf(
        directory / "a.nc", xr.Dataset({title: ("entry", values)}, {"entry": keys})
    ),
}
IMAGE_KEYS = {"names": IMAGE_NAMES, "numbers": np.arange(1, 41)}


@pytest.mark.parametrize("keys", IMAGE_KEYS)
@pytest.mark.parametrize("container", KEYED_CONTAINERS)
def test_split_is_joined_by_key(tmp_path, image_directory, container, keys):
    split = KEYED_CONTAINERS[container](IMAGE_KEYS[keys][SHUFFLE], SPLIT[SHUFFLE], "split", tmp_path)
    session = read_session(make_wide_table(SHUFFLE[::-1]), image_directory, split=split)
    np.testing.assert_array_equal(session.is_test, IS_TEST)


@pytest.mark.parametrize("container", KEYED_CONTAINERS)
def test_groups_are_joined_by_key(tmp_path, image_directory, container):
    groups = KEYED_CONTAINERS[container](IMAGE_NAMES[SHUFFLE], GROUPS[SHUFFLE], "scene", tmp_path)
    session = read_session(MEANS, image_directory, groups=groups)
    np.testing.assert_array_equal(session.bootstrap_groups, np.arange(40) // 3)


@pytest.mark.parametrize("keys", [UNIT_NAMES, np.arange(6)], ids=["names", "numbers"])
@pytest.mark.parametrize("container", KEYED_CONTAINERS)
def test_unit_labels_are_joined_by_key(tmp_path, image_directory, container, keys):
    labels = KEYED_CONTAINERS[container](keys[UNIT_SHUFFLE], AREAS[UNIT_SHUFFLE], "area", tmp_path)
    session = read_session(make_wide_table(), image_directory, unit_labels=labels)
    np.testing.assert_array_equal(session.means, MEANS[:, AREAS == "V4"])


@pytest.mark.parametrize("container", KEYED_CONTAINERS)
def test_keys_that_match_nothing_are_never_joined_by_position(tmp_path, image_directory, container):
    names = np.array(["ash", "birch", "cedar", "elm", "fir", "oak"])
    labels = KEYED_CONTAINERS[container](names, AREAS, "area", tmp_path)
    for responses in (make_wide_table(), MEANS):
        with pytest.raises(striate.StriateError):
            read_session(responses, image_directory, unit_labels=labels)


@pytest.mark.parametrize("first_number", [0, 1])
def test_units_of_bare_array_are_joined_by_their_numbers(first_number):
    labels = pd.DataFrame({"unit": UNIT_SHUFFLE + first_number, "area": AREAS[UNIT_SHUFFLE]})
    np.testing.assert_array_equal(read_session(MEANS, IMAGES, unit_labels=labels).means, MEANS[:, AREAS == "V4"])


def test_cluster_numbers_are_keys_under_any_title(tmp_path, image_directory):
    clusters = np.array([3, 17, 22, 40, 41, 96])
    path = write_variables(tmp_path / "a.npz", responses=MEANS, unit=clusters)
    labels = pd.DataFrame({"depth": np.arange(6) * 20, "ks": clusters[UNIT_SHUFFLE], "area": AREAS[UNIT_SHUFFLE]})
    assert list(read_session(path, image_directory, unit_labels=labels).units) == ["3", "40", "41"]


def test_permutation_under_unknown_title_raises_ambiguity_error(image_directory):
    labels = pd.DataFrame({"rank": UNIT_SHUFFLE, "area": AREAS[UNIT_SHUFFLE]})
    session = read_after_choice(make_wide_table(), image_directory, {"role": {"rank": "unit"}}, unit_labels=labels)
    np.testing.assert_array_equal(session.means, MEANS[:, AREAS == "V4"])


def test_composite_and_channel_keys_are_joined(image_directory):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, channel=[7, 8, 9], unit=[1, 2], repeat=range(4))
    by_unit = pd.DataFrame({"Unit": [1, 2] * 3, "Channel": np.repeat([7, 8, 9], 2), "area": AREAS}).iloc[UNIT_SHUFFLE]
    by_channel = pd.DataFrame({"channel": [9, 7, 8], "area": ["V4", "V1", "V4"]})
    for labels, expected_units in ((by_unit, AREAS == "V4"), (by_channel, slice(2, 6))):
        session = read_session(table, image_directory, unit_labels=labels)
        np.testing.assert_array_equal(session.trials, TRIALS[:, expected_units])


def test_one_table_labels_units_of_several_sessions(image_directory):
    labels = pd.DataFrame(
        {"session": np.repeat(["b", "a"], 6), "unit": [*UNIT_NAMES] * 2, "area": [*AREAS[::-1], *AREAS]}
    )
    first, second = read_sessions(dict.fromkeys("ab", make_wide_table()), image_directory, unit_labels=labels)
    assert (list(first.units), list(second.units)) == (["u0", "u3", "u4"], ["u1", "u2", "u5"])


def test_side_table_may_have_extra_rows_and_columns(image_directory):
    table = pd.DataFrame({"image": [*IMAGE_NAMES, "99.png"], "split": [*SPLIT, "test"], "note": "x"})
    session = read_session(make_wide_table(SHUFFLE[:30]), image_directory, split=table)
    np.testing.assert_array_equal(session.is_test, IS_TEST[np.sort(SHUFFLE[:30])])


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (pd.Series(SPLIT, IMAGE_NAMES)[1:], "no row for 1 of them, such as '1.png'"),
        (pd.Series([*SPLIT, "test"], [*IMAGE_NAMES, "1.png"]), "'1.png' has both"),
        (SPLIT[1:], "39 values for 40 images"),
        (np.where(IS_TEST, "val", "train"), "got 'val'"),
        (IS_TEST, "title such as is_test"),
    ],
)
def test_invalid_side_input_error_names_cause(image_directory, split, message):
    with pytest.raises(striate.StriateError, match=message):
        read_session(MEANS, image_directory, split=split)


TEST_FLAGS = [IS_TEST, IS_TEST.astype(int), IS_TEST.astype(float), np.where(IS_TEST, "Yes", "No")]


@pytest.mark.parametrize("flags", TEST_FLAGS)
def test_flags_give_split_according_to_their_title(tmp_path, image_directory, flags):
    series = pd.Series(flags, IMAGE_NAMES, name="is_test").iloc[SHUFFLE]
    for split in (series, write_text(tmp_path / "a.csv", series.to_csv())):
        np.testing.assert_array_equal(read_session(MEANS, image_directory, split=split).is_test, IS_TEST)
    np.testing.assert_array_equal(read_session(MEANS, image_directory, split=series.rename("Train")).is_test, ~IS_TEST)


@pytest.mark.parametrize("flags", TEST_FLAGS)
def test_flag_column_among_responses_requires_split_option(image_directory, flags):
    session = read_after_choice(make_wide_table().assign(is_test=flags), image_directory, {"split": "is_test"})
    np.testing.assert_array_equal(session.is_test, IS_TEST)


@pytest.mark.parametrize("convert", [list, np.asarray, pd.Series, lambda values: values[:, None]])
def test_side_input_without_keys_follows_only_order(image_directory, convert):
    trial_rows = np.repeat(SHUFFLE, 2)
    for table in (make_wide_table(), make_wide_table(trial_rows)):
        np.testing.assert_array_equal(read_session(table, image_directory, split=convert(SPLIT)).is_test, IS_TEST)
    by_trial = read_session(make_wide_table(trial_rows), image_directory, split=convert(SPLIT[trial_rows]))
    np.testing.assert_array_equal(by_trial.is_test, IS_TEST)


def test_list_alongside_shuffled_rows_requires_its_order(image_directory):
    session = read_after_choice(
        make_wide_table(SHUFFLE), image_directory, {"image_order": "natural"}, split=list(SPLIT)
    )
    np.testing.assert_array_equal(session.is_test, IS_TEST)


def test_pandas_row_index_is_not_read_as_image_numbers(tmp_path):
    names = np.array([f"{index}.png" for index in range(40)])
    save_images(IMAGES, tmp_path)
    (tmp_path / "40.png").rename(tmp_path / "0.png")
    table = make_wide_table().assign(image=names[SHUFFLE])
    with pytest.raises(striate.StriateError, match="the index of the responses"):
        read_session(table, tmp_path, split=pd.Series(SPLIT).sort_values())


def test_labels_without_keys_are_rejected_for_shuffled_long_table(image_directory):
    table = make_long_table(MEANS[:, UNIT_SHUFFLE], image=IMAGE_NAMES, unit=UNIT_NAMES[UNIT_SHUFFLE])
    with pytest.raises(striate.StriateError, match="sorted order of the units"):
        read_session(table, image_directory, unit_labels={"area": AREAS})


@pytest.mark.parametrize("title", ["id", "image_number", "stim_order"])
def test_shuffled_rows_are_never_matched_by_position(tmp_path, image_directory, title):
    path = write_variables(tmp_path / "a.npz", responses=MEANS[SHUFFLE], **{title: SHUFFLE + 1})
    for source in (pd.DataFrame(MEANS[SHUFFLE], columns=UNIT_NAMES).assign(**{title: SHUFFLE + 1}), path):
        if title == "image_number":
            session = read_session(source, image_directory)
        else:
            session = read_after_choice(source, image_directory, {"stimulus_column": title})
        np.testing.assert_array_equal(session.means, MEANS)


@pytest.mark.parametrize("layout", ["subdirectory", "flat", "zip"])
def test_absent_directory_is_not_matched_to_another(tmp_path, layout):
    save_images(IMAGES[:20], tmp_path / "images" / "faces")
    images = {"subdirectory": tmp_path / "images", "flat": tmp_path / "images" / "faces"}.get(layout)
    images = images or shutil.make_archive(tmp_path / "a", "zip", tmp_path / "images")
    keys = [f"{directory}/{name}" for directory in ("faces", "places") for name in IMAGE_NAMES[:20]]
    with pytest.raises(striate.StriateError, match="places/"):
        read_session(make_wide_table().assign(image=keys), images)


def test_image_order_applies_to_rows_indices_and_lists(tmp_path, image_directory):
    order = np.argsort(IMAGE_NAMES)
    names_path = write_text(tmp_path / "order.txt", "\n".join(IMAGE_NAMES[order]) + "\n")
    numbered = make_wide_table(order).assign(image=range(40))
    for image_order in ("lexicographic", IMAGE_NAMES[order], names_path):
        for responses, options in ((MEANS[order], {}), (numbered, {"count_from": 0})):
            session = read_session(responses, image_directory, image_order=image_order, split=SPLIT[order], **options)
            np.testing.assert_array_equal(session.means, MEANS)
            np.testing.assert_array_equal(session.is_test, IS_TEST)


@pytest.mark.parametrize("image_order", ["alphabetic", IMAGE_NAMES[1:], [*IMAGE_NAMES[1:], "2.png"]])
def test_invalid_image_order_is_rejected(image_directory, image_order):
    with pytest.raises(striate.StriateError, match="`image_order`"):
        read_session(MEANS, image_directory, image_order=image_order)


def test_column_of_shuffled_responses_is_aligned_by_their_index(image_directory):
    table = make_wide_table().assign(fold=SPLIT).sample(frac=1, random_state=0)
    session = read_session(table.drop(columns="fold"), image_directory, split=table["fold"])
    np.testing.assert_array_equal(session.is_test, IS_TEST)


def test_split_may_list_names_or_indices_of_each_set(image_directory):
    by_name = {"train": set(IMAGE_NAMES[~IS_TEST]), "test": set(IMAGE_NAMES[IS_TEST])}
    by_index = {"train": np.flatnonzero(~IS_TEST), "test": np.flatnonzero(IS_TEST)}
    for split, images in ((by_name, image_directory), (by_index, IMAGES)):
        np.testing.assert_array_equal(read_session(MEANS, images, split=split).is_test, IS_TEST)


def test_split_column_of_table_is_detected_by_its_values(image_directory):
    table = pd.DataFrame({"file": IMAGE_NAMES, "category": GROUPS, "fold": SPLIT}).iloc[SHUFFLE]
    np.testing.assert_array_equal(read_session(MEANS, image_directory, split=table).is_test, IS_TEST)


def test_groups_may_be_named_after_image(image_directory):
    groups = pd.Series(IMAGE_NAMES[np.arange(40) // 2 * 2], IMAGE_NAMES).iloc[SHUFFLE]
    np.testing.assert_array_equal(
        read_session(MEANS, image_directory, groups=groups).bootstrap_groups, np.arange(40) // 2
    )


def test_unit_numbers_are_not_offered_as_image_keys(image_directory):
    responses = np.tile(MEANS, 7)[:, :40]
    table = make_long_table(responses, neuron=range(40), shown=range(1, 41))
    session = read_after_choice(table.rename(columns={"shown": "id"}), image_directory, {"stimulus_column": "id"})
    np.testing.assert_array_equal(session.means, responses.T)
