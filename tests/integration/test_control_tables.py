"""The tables that compare each flagship with its base and its control."""

import pytest

from scripts.flagship_controls import SECTION, format_control_block


def create_comparison(flagship_error, reference_error, image_count):
    ratio = flagship_error / reference_error
    errors = {"model": flagship_error, "base": reference_error, "change": ratio, "interval": [ratio, ratio]}
    return errors | {"limit": image_count, "severities": "3"}


@pytest.mark.parametrize(
    ("control_comparison", "expected_rows"),
    [
        (create_comparison(0.2, 0.25, 300), [["300", "0.400", "0.250", "0.200"]]),
        (create_comparison(0.3, 0.25, 100), [["300", "0.400", "–", "0.200"], ["100", "–", "0.250", "0.300"]]),
    ],
)
def test_each_sample_of_corruptions_has_its_own_row(control_comparison, expected_rows):
    comparisons = {"base": create_comparison(0.2, 0.4, 300), "control": control_comparison}
    block = format_control_block({SECTION: {"convnext_cortex_v2": {"corruptions": comparisons}}})
    rows = [line.strip("| ").split(" | ") for line in block.splitlines() if "corruption" in line]
    for row, (image_count, *errors) in zip(rows, expected_rows, strict=True):
        assert f"{image_count} images" in row[0]
        assert row[1:4] == errors
