import io

import numpy as np
import pandas as pd
import pytest

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    MEANS,
    SHUFFLE,
    UNIT_NAMES,
    make_wide_table,
    read_after_choice,
    read_session,
)

WIDE = pd.DataFrame(MEANS, pd.Index(IMAGE_NAMES, name="stimulus"), UNIT_NAMES)
SHUFFLED = WIDE.iloc[SHUFFLE]


def format_with_numpy(values):
    buffer = io.StringIO()
    np.savetxt(buffer, values)
    return buffer.getvalue()


TABLES = {
    "bare": WIDE.to_csv(header=False, index=False),
    "numpy.savetxt": format_with_numpy(MEANS),
    "header only": WIDE.to_csv(index=False),
    "numbered columns": pd.DataFrame(MEANS).to_csv(index=False),
    "pandas defaults": pd.DataFrame(MEANS).to_csv(),
    "names only": SHUFFLED.to_csv(header=False),
    "paths in capitals": SHUFFLED.rename(lambda name: f"C:\\lab\\{name.upper()}").to_csv(),
    "numbers for names": SHUFFLED.rename(lambda name: name[:-4]).to_csv(),
    "numbers in an untitled index": SHUFFLED.rename(lambda name: name[:-4]).rename_axis(None).to_csv(),
    "a column for each image": SHUFFLED.T.to_csv(),
    "units in rows, bare": WIDE.T.to_csv(header=False, index=False),
    "summary rows": pd.concat([SHUFFLED, WIDE.agg(["mean", "std"]).rename(str.title)]).to_csv(),
    "summary row of units": pd.concat([SHUFFLED.T, SHUFFLED.T.agg(["sum"]).rename({"sum": "Total"})]).to_csv(),
    "titles in brackets": SHUFFLED.set_axis([f"unit[{index}]" for index in range(6)], axis=1).to_csv(),
    "titles in parentheses": SHUFFLED.set_axis([f"cell({index})" for index in range(6)], axis=1).to_csv(),
    "letters in brackets": SHUFFLED.set_axis([f"unit[{letter}]" for letter in "abcdef"], axis=1).to_csv(),
    "letters as titles": SHUFFLED.set_axis(list("PQRSTU"), axis=1).to_csv(),
    "letters from T": SHUFFLED.set_axis(list("TUVWXY"), axis=1).to_csv(),
}


@pytest.mark.parametrize("form", TABLES)
def test_wide_tables_are_read_in_common_layouts(tmp_path, image_directory, form):
    (tmp_path / "a.csv").write_text(TABLES[form])
    np.testing.assert_allclose(read_session(tmp_path / "a.csv", image_directory).trials[..., 0], MEANS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.iloc[:38].to_csv(index=False), "38 rows and there are 40 images"),
        (WIDE.rename({"7.png": "seven.png"}).to_csv(), "'seven.png' in 'stimulus' is not among the images"),
        (WIDE.astype(object).replace(MEANS[2, 1], "oops").to_csv(), "Line 4, column 'u1': 'oops' is not a number"),
        (WIDE.astype(object).replace(MEANS[2, 1], "1,234").to_csv(), "thousands separator"),
        ("", "empty"),
    ],
)
def test_invalid_table_error_names_cause(tmp_path, image_directory, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(striate.StriateError, match=message):
        read_session(tmp_path / "a.csv", image_directory)


def test_trial_number_is_not_read_as_unit(image_directory):
    np.testing.assert_array_equal(
        read_session(make_wide_table().assign(trial_no=SHUFFLE), image_directory).means, MEANS
    )


@pytest.mark.parametrize("title", ["reaction_time", "pupil", "x", "t"])
def test_another_measure_alongside_units_raises_ambiguity_error(image_directory, title):
    table = make_wide_table().assign(**{title: SHUFFLE / 7})
    choice = {"role": {title: "ignore"}}
    np.testing.assert_array_equal(read_after_choice(table, image_directory, choice).means, MEANS)


def test_pattern_that_is_offered_matches_bracketed_titles(image_directory):
    table = SHUFFLED.set_axis([f"unit[{index}]" for index in range(6)], axis=1).assign(pupil=0.5)
    session = read_after_choice(table, image_directory, {"role": {"unit[[]*]": "response"}})
    np.testing.assert_array_equal(session.means, MEANS)


def test_row_for_each_unit_may_have_label(image_directory):
    rows = SHUFFLE[:30]
    table = pd.DataFrame(MEANS[rows].T, columns=IMAGE_NAMES[rows]).assign(area=["V4"] * 4 + ["IT"] * 2)
    session = read_session(table, image_directory)
    np.testing.assert_array_equal(session.means, MEANS[np.sort(rows), :4])
    assert session.stimuli.names == list(IMAGE_NAMES[np.sort(rows)])


def test_line_may_be_longer_than_field_limit_of_csv_module(tmp_path, image_directory):
    table = WIDE.rename(columns=lambda title: title + "x" * 30_000)
    table.to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read_session(tmp_path / "a.csv", image_directory).means, MEANS)


def test_units_that_pattern_selects_keep_their_names(image_directory):
    session = read_after_choice(make_wide_table().assign(pupil=0.5), image_directory, {"role": {"u*": "response"}})
    assert list(session.units) == list(UNIT_NAMES)
