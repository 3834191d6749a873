"""Messages name a keyword in Python, and a flag on the command line."""

import pytest

from striate.cli.flags import replace_keywords, use_flags
from striate.cli.output import print_table
from striate.model_zoo.utils.progress import log_status

FLAGS = {"image_order": "--image-order", "overwrite": "--overwrite"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass `image_order`.", "Pass --image-order."),
        ("Pass `image_order=natural` or `overwrite=True`.", "Pass --image-order natural or --overwrite."),
        ("Run `striate list`, or set `unknown=1`.", "Run `striate list`, or set `unknown=1`."),
    ],
)
def test_only_known_keywords_become_flags(message, expected):
    assert replace_keywords(message, FLAGS) == expected


def test_status_message_shows_flags_only_while_a_command_runs(capsys):
    with use_flags(lambda: FLAGS):
        log_status("Pass `overwrite=True`.")
    log_status("Pass `overwrite=True`.")
    assert capsys.readouterr().err.splitlines() == ["Pass --overwrite.", "Pass `overwrite=True`."]


def test_table_note_shows_flags(capsys):
    with use_flags(lambda: FLAGS):
        print_table(("model",), [("pixels",)], notes=["Check `image_order`."])
    assert "Check --image-order." in capsys.readouterr().out
