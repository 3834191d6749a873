"""The values that a `Result` derives from its stored fields."""

from dataclasses import replace

import pytest

import striate


@pytest.fixture(scope="module")
def result():
    return striate.score("pixels", "simulated.V1-pls", field_of_view=2)


def test_raw_ceiling_is_the_raw_value_that_scores_one(result):
    assert (result.raw / result.raw_ceiling) ** 2 == pytest.approx(result.score)


@pytest.mark.parametrize(
    ("formula", "ceiling", "expected"),
    [
        ("raw² / ceiling", 0.25, 0.5),
        ("the mean over units of r² / the unit's ceiling", 0.25, 0.5),
        ("raw / ceiling", 0.25, 0.25),
        ("held-out R² / ceiling", 0.25, 0.25),  # another package's, whose raw value is R² itself
        ("raw² / ceiling", None, None),
    ],
)
def test_raw_ceiling_follows_the_stored_formula(result, formula, ceiling, expected):
    assert replace(result, ceiling=ceiling, details=result.details | {"formula": formula}).raw_ceiling == expected


def test_repr_of_a_long_list_is_short_and_str_is_complete(result):
    results = striate.Results(replace(result, model=f"model{index}") for index in range(100))
    lines = repr(results).splitlines()
    assert len(lines) == 9
    assert "92 more" in lines[4]
    assert f"score {result.score:.3f}" in lines[0]
    assert "model99" in lines[-1]
    assert len(str(results).splitlines()) == 100
