"""A tuning score that rests on too few units says so in its row, in every table."""

import csv
import re
from dataclasses import replace

import pytest

import striate
from striate.benchmarks.results import Results
from striate.brainscore.leaderboard_scores import LeaderboardResult
from striate.cli.comparison_tables import print_differences
from striate.cli.leaderboard import _print_entry
from striate.reporting.formats import render_comparison_table, render_tables
from striate.scoring.comparison import compute_difference
from tests.support.reporting import BENCHMARK, DIVNORM_MODEL, RELU_MODEL

TUNING_BENCHMARK = "Ringach2002.V1-tuning"


@pytest.fixture
def tuning_result(stored_results):
    return next(result for result in stored_results if result.benchmark == TUNING_BENCHMARK)


@pytest.fixture
def expected_cell(tuning_result):
    undefined_count = max(summary["undefined"] for summary in tuning_result.details["properties"].values())
    return f"{tuning_result.score:.3f} ({tuning_result.details['units'] - undefined_count} units)"


def with_unit_count(result, unit_count):
    """Return `result` with one histogram of `unit_count` units, and 100 for which the property is undefined."""
    properties = {"modulation_ratio": {"counts": [unit_count - 1, 1], "undefined": 100}}
    return replace(result, score=0.5, details=result.details | {"properties": properties})


@pytest.mark.parametrize("format", ["markdown", "latex"])
@pytest.mark.parametrize(("unit_count", "expected"), [(1, ["1 unit"]), (39, ["39 units"]), (40, [])])
def test_score_is_marked_only_below_the_threshold(tuning_result, format, unit_count, expected):
    table = render_tables([with_unit_count(tuning_result, unit_count)], {}, format)
    assert re.findall(r"0\.500 \((.*?)\)", table) == expected
    assert ("fewer than 40 units" in table) == bool(expected)


def test_csv_keeps_the_score_a_number(tuning_result):
    table = render_tables([with_unit_count(tuning_result, 2), with_unit_count(tuning_result, 40)], {}, "csv")
    actual = [(row["score"], row["too_few_units"]) for row in csv.DictReader(table.splitlines())]
    assert actual == [("0.5", "2"), ("0.5", "")]


def test_leaderboard_marks_the_model_and_its_control_separately(tuning_result, capsys):
    results, control_results = (Results([with_unit_count(tuning_result, count)]) for count in (2, 3))
    _print_entry(LeaderboardResult("model", results, {}, control_results, {}, [], {}), all_columns=False)
    assert re.search(r"0\.500 \(2 units\).*0\.500 \(3 units\)", capsys.readouterr().out)


def test_score_command_and_report_mark_the_row(cli, expected_cell, tmp_path):
    assert expected_cell in cli("score", DIVNORM_MODEL, TUNING_BENCHMARK)
    assert "units)" not in cli("score", DIVNORM_MODEL, BENCHMARK)
    page = striate.report(DIVNORM_MODEL, output=tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count(expected_cell) == 2  # in the overview, and in the table of scores


def test_tables_of_conditions_mark_the_cell(cli, expected_cell):
    conditions = [f"DN={DIVNORM_MODEL}", f"ReLU={RELU_MODEL}"]
    assert expected_cell in cli("compare", *conditions, TUNING_BENCHMARK)
    comparison = striate.compare_conditions(conditions, TUNING_BENCHMARK)
    assert expected_cell.partition(" ")[2] in comparison.to_latex()
    assert "too_few_units" in render_comparison_table(comparison, "csv")


def test_comparison_of_two_models_marks_the_raw_value(cli, tuning_result, expected_cell):
    output = cli("compare", DIVNORM_MODEL, RELU_MODEL, TUNING_BENCHMARK)
    assert f"{tuning_result.raw:.3f} {expected_cell.partition(' ')[2]}" in output
    assert "fewer than 40 units" in output


@pytest.mark.parametrize(
    ("unit_counts_a", "unit_counts_b", "expected"),
    [([39], [40], ["39", None]), ([40], [2], [None, "2"]), ([50, 7], [3], ["7", "3"]), ([40], [40], [None, None])],
)
def test_difference_marks_a_and_b_separately(tuning_result, capsys, unit_counts_a, unit_counts_b, expected):
    a = [replace(with_unit_count(tuning_result, count), raw=0.25) for count in unit_counts_a]
    b = [replace(with_unit_count(tuning_result, count), raw=0.75) for count in unit_counts_b]
    print_differences([compute_difference(a, b)], "title")
    output = capsys.readouterr().out
    match = re.search(r"0\.250(?: \((\d+) units\))? +0\.750(?: \((\d+) units\))?", output)
    assert list(match.groups()) == expected
    assert ("fewer than 40 units" in output) == any(expected)
