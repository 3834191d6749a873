import pytest
from PIL import Image

import striate
from tests.support.recordings import IMAGE_NAMES, TRIALS, UNIT_NAMES, make_long_table

TABLE = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, repeat=range(4))
TABLE["depth"] = TABLE["unit"].str[1]


@pytest.fixture
def table_path(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_every_column_has_role(table_path, image_directory):
    assert striate.inspect(table_path, image_directory).roles.keys() == set(TABLE)


def test_counts_and_reliability_match_data(table_path, image_directory):
    (counts,) = striate.inspect(table_path, image_directory).sessions
    assert (counts["images"], counts["units"], counts["most_repeats"]) == (40, 6, 4)
    assert counts["reliability"][1] == pytest.approx(1 / (1 + 0.5**2 / 4), abs=0.03)


@pytest.fixture
def draw_arguments(table_path, image_directory, tmp_path):
    """The command that draws the stimuli to stimuli.png, which already exists."""
    (tmp_path / "stimuli.png").write_text("existing content")
    inputs = ["--responses", table_path, "--images", image_directory]
    return ["inspect", *inputs, "--degrees", 2, "--draw", tmp_path / "stimuli.png"]


def test_draw_requires_overwrite_for_existing_file(draw_arguments, cli):
    assert "--overwrite" in cli(*draw_arguments, fails=True)


def test_inspect_command_draws_stimuli(draw_arguments, tmp_path, cli):
    assert "counts repeats" in cli(*draw_arguments, "--overwrite")
    assert Image.open(tmp_path / "stimuli.png").width > 500


def test_inspection_does_not_import_torch(table_path, image_directory, python):
    code = f"import sys, striate; striate.inspect('a.csv', {str(image_directory)!r}); print('torch' in sys.modules)"
    assert python(code, cwd=table_path.parent).strip() == "False"
