"""One experiment, written in random layouts, orders and formats, beside irrelevant columns.

A refusal is necessary if the file has another reading, given its titles and values. Any other is a false refusal.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.recordings import read_session, write_variables
from tests.support.synthetic_data import make_textures, save_images

IMAGE_COUNT = 24
IMAGE_NAMES = np.array([f"im{number}.png" for number in range(1, IMAGE_COUNT + 1)])
AXES = np.array(["stimuli", "units", "repeats"])
SEED_COUNT = 50
MAX_FALSE_REFUSAL_RATE = 0.02


@dataclass
class WrittenFile:
    """A file, and the options that are true of it.

    Attributes:
        necessary: Those that the reader may have to ask for.
        inferable: Those that it should find on its own.
    """

    path: Path | None = None
    necessary: list = field(default_factory=list)
    inferable: list = field(default_factory=list)

    def add_choice(self, choice, is_necessary):
        (self.necessary if is_necessary else self.inferable).append(choice)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("layouts") / "images"
    save_images(make_textures(IMAGE_COUNT), directory, "im{}.png")
    return directory


def sample_trials(rng):
    """Return trials, and whether the units share their noise. Units may be as many as the images or the repeats."""
    unit_count, repeat_count = rng.choice([1, 3, 7, IMAGE_COUNT]), rng.choice([1, 3, 7])
    tuning = rng.normal(size=(IMAGE_COUNT, unit_count, 1)) + rng.choice([0, 1]) * rng.normal(size=(IMAGE_COUNT, 1, 1))
    shared_noise = rng.choice([0, 2 if unit_count > 1 else 0]) * rng.normal(size=(IMAGE_COUNT, 1, repeat_count))
    trials = 20 + tuning + shared_noise + 0.5 * rng.normal(size=(IMAGE_COUNT, unit_count, repeat_count))
    return trials.round(4), shared_noise.any()


def sample_image_keys(rng, file, title_separator=" "):
    """Return a title and a key for each image. Numbers under an unknown title could be anything."""
    title = str(rng.choice(["image", f"Stimulus{title_separator}ID", "filename", "id", "stim_order", "shown"]))
    form = rng.integers(3)
    keys = [IMAGE_NAMES, np.char.replace(IMAGE_NAMES, ".png", ""), np.arange(1, IMAGE_COUNT + 1)][form]
    file.add_choice({"stimulus_column": title}, is_necessary=form == 2 and title in ("id", "stim_order", "shown"))
    file.inferable.append({"count_from": 1})
    return title, keys


def sample_other_columns(rng, row_count, file, may_be_units=False):
    """Return irrelevant columns. In a wide table, a numeric one could be a unit."""
    columns = {
        "pupil": rng.normal(size=row_count),
        "reaction_time": rng.integers(200, 900, row_count),
        "comment": rng.choice(["ok", "blink"], row_count),
        "lick": rng.integers(0, 2, row_count),
    }
    columns = {name: values for name, values in columns.items() if rng.random() < 0.3}
    for name in columns:
        file.add_choice({"role": {name: "ignore"}}, is_necessary=may_be_units and name != "comment")
    return columns


def write_shuffled_table(columns, rng, path):
    table = pd.DataFrame(columns).sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    path = path.with_suffix(rng.choice([".csv", ".tsv", ".xlsx"], p=[0.6, 0.3, 0.1]))
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, sep="\t" if path.suffix == ".tsv" else rng.choice([",", ";"]), index=False)
    return path


def write_long_table(trials, has_shared_noise, rng, path):
    file = WrittenFile()
    images, units, repeats = np.indices(trials.shape).reshape(3, -1)
    title, keys = sample_image_keys(rng, file)
    response_title = str(rng.choice(["rate", "Response", "dff"]))
    repeat_title = str(rng.choice(["repeat", "rep", "pass"]))
    columns = {title: keys[images], response_title: trials.ravel(), repeat_title: repeats + 1}
    if rng.random() < 0.5:
        columns["neuron"] = units
    else:
        outer_title = str(rng.choice(["channel", "tetrode", "shank"]))
        columns |= {outer_title: units // 2, "unit": units % 2}
        file.add_choice({"role": {outer_title: "unit"}}, is_necessary=outer_title == "shank")
    columns |= sample_other_columns(rng, len(images), file)
    file.add_choice({"variable": response_title}, is_necessary=response_title == "dff")
    # Without enough units, or beside another unknown factor, the values cannot show that "pass" counts repeats.
    is_undecidable = trials.shape[1] < 3 or has_shared_noise or "shank" in columns
    file.add_choice({"role": {repeat_title: "repeat"}}, is_necessary=repeat_title == "pass" and is_undecidable)
    file.path = write_shuffled_table(columns, rng, path)
    return file


def write_wide_table(trials, has_shared_noise, rng, path):
    file = WrittenFile()
    images, repeats = np.indices((IMAGE_COUNT, trials.shape[2])).reshape(2, -1)
    title, keys = sample_image_keys(rng, file)
    prefix = str(rng.choice(["unit_", "ch", "sig"]))
    columns = {f"{prefix}{unit}": trials[:, unit].ravel() for unit in range(trials.shape[1])}
    columns |= {title: keys[images], "repeat": repeats} | sample_other_columns(
        rng, len(images), file, may_be_units=True
    )
    file.inferable.append({"role": {f"{prefix}*": "response"}})
    file.path = write_shuffled_table(columns, rng, path)
    return file


def write_arrays(trials, has_shared_noise, rng, path):
    file = WrittenFile()
    title, keys = sample_image_keys(rng, file, title_separator="_")
    order, axes = rng.permutation(IMAGE_COUNT), rng.permutation(3)
    name, values = str(rng.choice(["responses", "R", "psth"])), trials[order].transpose(axes)
    others = {"eye": rng.normal(size=(IMAGE_COUNT, 2)), "sampling_rate": 30.0, "luminance": rng.random(IMAGE_COUNT)}
    others = {other: value for other, value in others.items() if rng.random() < 0.4}
    path = path.with_suffix(rng.choice([".npz", ".mat", ".h5"]))
    file.path = write_variables(path, **{name: values.squeeze(), title: keys[order]}, **others)
    file.add_choice(
        {"variable": name}, is_necessary=name != "responses" and ("eye" in others or values.size <= 2 * IMAGE_COUNT)
    )
    # These units have equal means, so with shared noise or shared tuning they are as exchangeable as repeats.
    is_undecidable = has_shared_noise or 1 in trials.shape or trials.shape[1] == IMAGE_COUNT
    axis_names = [axis for axis, size in zip(AXES[axes], values.shape, strict=True) if size > 1]
    file.add_choice({"axes": ",".join(axis_names)}, is_necessary=is_undecidable)
    return file


def write_netcdf(trials, has_shared_noise, rng, path):
    file = WrittenFile(path.with_suffix(".nc"))
    title, keys = sample_image_keys(rng, file, title_separator="_")
    order, dimensions = rng.permutation(IMAGE_COUNT), ["presentation", "neuroid", "repetition"]
    columns = {title: keys[order]} | sample_other_columns(rng, IMAGE_COUNT, file)
    coordinates = {name: ("presentation", values) for name, values in columns.items()}
    xr.DataArray(trials[order], coordinates, dimensions).transpose(*rng.permutation(dimensions)).to_netcdf(file.path)
    return file


def read_with_true_choices(file, image_directory):
    """Answer each refusal with a true option. Return the session, and whether any refusal was false."""
    options = {}
    has_false_refusal = False
    while True:
        try:
            return read_session(file.path, image_directory, **options), has_false_refusal
        except AmbiguousInputError as error:
            choices = [choice for choice in (*file.necessary, *file.inferable) if choice in error.choices]
            assert choices, f"No option is true: {error}"  # noqa: PT017
            has_false_refusal |= choices[0] not in file.necessary
            (file.necessary if choices[0] in file.necessary else file.inferable).remove(choices[0])
            options |= choices[0] | {"role": options.get("role", {}) | choices[0].get("role", {})}


@pytest.mark.parametrize("write", [write_long_table, write_wide_table, write_arrays, write_netcdf])
def test_random_layouts_are_read_correctly_with_few_false_rejections(tmp_path, image_directory, write, record_property):
    false_refusal_seeds = []
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        trials, has_shared_noise = sample_trials(rng)
        file = write(trials, has_shared_noise, rng, tmp_path / str(seed))
        session, has_false_refusal = read_with_true_choices(file, image_directory)
        assert session.stimuli.names == list(IMAGE_NAMES), seed
        assert session.trials.shape == trials.shape, seed
        actual, expected = (values[:, np.lexsort(values[..., 0])] for values in (session.trials, trials))
        np.testing.assert_allclose(actual, expected, err_msg=f"seed {seed}")  # a table may shuffle the units
        if has_false_refusal:
            false_refusal_seeds.append(seed)
    rate = len(false_refusal_seeds) / SEED_COUNT
    record_property("false_refusal_rate", rate)
    print(f"{write.__name__}: false refusals of {len(false_refusal_seeds)} of {SEED_COUNT} files")
    assert rate <= MAX_FALSE_REFUSAL_RATE, false_refusal_seeds
