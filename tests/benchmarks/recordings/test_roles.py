"""An option that selects nothing, or only part of its matches, is an error."""

import pytest

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    MEANS,
    TRIALS,
    UNIT_NAMES,
    make_long_table,
    make_wide_table,
    read_session,
    write_variables,
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"role": "pupil=ignore"}, "Unknown column or variable 'pupil'"),
        ({"stimulus_column": "name"}, "Unknown column or variable 'name'"),
        ({"variable": "rates"}, "`variable` selects nothing"),
        ({"count_from": 1}, "`count_from` selects nothing"),
        ({"image_order": "lexicographic"}, "`image_order` selects nothing"),
        ({"region_labels": "V4d"}, "`region_labels` selects nothing"),
        ({"onset_column": "onset"}, "`onset_column` selects nothing"),
        ({"missing": -999}, "`missing` names -999"),
        ({"window": (50, 150)}, "`window` requires a time axis"),
        ({"rdm_type": "similarity"}, "`rdm_type` does not apply"),
        ({"groups": "scene"}, "Unknown column 'scene'"),
        ({"variable": "u0", "role": "u*=response"}, "assigns 'response' to 'u1'"),
    ],
)
def test_option_without_effect_is_rejected(image_directory, options, message):
    with pytest.raises(striate.StriateError, match=message):
        read_session(make_wide_table(), image_directory, **options)


def test_partially_applied_column_pattern_is_rejected(image_directory):
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, lag_a=[0, 50, 100, 150]).assign(lag_b=0)
    with pytest.raises(striate.StriateError, match="assigns 'time' to 'lag_b'"):
        read_session(table, image_directory, role="lag_*=time", window=(0, 100))


def test_partially_applied_variable_pattern_is_rejected(tmp_path, image_directory):
    path = write_variables(tmp_path / "a.npz", responses=MEANS, site_a=["V4"] * 6, site_b=["V1"] * 6)
    with pytest.raises(striate.StriateError, match="assigns 'region' to 'site_b'"):
        read_session(path, image_directory, role="site_*=region")


def test_command_line_prints_choices_as_flags(tmp_path, image_directory, cli):
    make_wide_table().assign(pupil=0.5).to_csv(tmp_path / "a.csv", index=False)
    message = cli("inspect", "--responses", tmp_path / "a.csv", "--images", image_directory, fails=True)
    assert "--role pupil=ignore " in message
    assert "--role 'u*=response' " in message
