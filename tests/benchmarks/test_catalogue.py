"""An invalid option is reported by its own keyword."""

import pytest

import striate
from striate.benchmarks.catalogue import select_benchmarks

SIMULATED = "simulated.V1-pls"
RECORDINGS = {"responses": "missing.npy", "images": "missing", "region": "V4", "degrees": 4}


@pytest.mark.parametrize("value", [10, None])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"benchmark": SIMULATED}, RECORDINGS, {"trials": "missing.csv"}],
    ids=["default", "named", "recordings", "trials"],
)
def test_unknown_keyword_is_named(arguments, value):
    with pytest.raises(striate.StriateError, match="^Unknown option 'folds'"):
        striate.score("pixels", **arguments, folds=value)


def test_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(striate.StriateError, match="Nearest: window"):
        select_benchmarks(None, RECORDINGS | {"widow": (70, 170)})


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (SIMULATED, {"limit": 5}, f"`limit` does not apply to {SIMULATED}"),
        (SIMULATED, {"window": (70, 170)}, "`window` does not apply to .* your own data"),
        (None, {"group_size": 2}, "`group_size` does not apply to the default benchmarks"),
        (None, {"images": "missing", "limit": 5}, "`limit` does not apply to the default benchmarks"),
        (None, RECORDINGS | {"limit": 5}, "`limit` does not apply to `responses`"),
    ],
)
def test_inapplicable_option_is_named(names, options, expected):
    with pytest.raises(striate.StriateError, match=expected):
        select_benchmarks(names, options)


def test_command_line_names_the_flag_of_an_inapplicable_option(cli):
    assert "--group-size does not apply" in cli("score", "pixels", SIMULATED, "--group-size", 2, fails=True)
