"""A stored untrained control is reported, by name, only for models with its input size and field of view."""

import json
import re
from dataclasses import replace

import pytest
from torch import nn

import striate
from striate.benchmarks.score_figure import plot_scores
from striate.benchmarks.untrained_baselines import load_baselines
from striate.cli.output import print_results

BENCHMARK = "simulated.V1-pls"
CONTROL = load_baselines()[BENCHMARK]


def score_with_geometry(size, field_of_view):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(16))
    model = striate.Model(network, striate.Preprocessing(size), field_of_view, name=f"at{size}")
    return striate.score(model, BENCHMARK, "0")


@pytest.fixture(scope="module")
def matching_result():
    return score_with_geometry(224, 8)


@pytest.fixture(scope="module")
def small_result():
    return score_with_geometry(64, 8)


def test_control_is_reported_at_the_same_size_and_field_of_view(matching_result):
    assert matching_result.untrained == CONTROL
    assert json.loads(json.dumps(matching_result.to_dict()))["untrained"]["input_size"] == 224


@pytest.mark.parametrize(("size", "field_of_view"), [(64, 8), (224, 4), (112, 4)])
def test_control_is_omitted_at_another_size_or_field_of_view(size, field_of_view):
    assert score_with_geometry(size, field_of_view).untrained is None


def test_control_is_omitted_under_another_metric(matching_result):
    assert replace(matching_result, benchmark="simulated.V1-rdm").untrained is None


def test_control_is_omitted_if_the_preprocessing_crops(matching_result):
    assert replace(matching_result, details=matching_result.details | {"pixels_per_degree": 32}).untrained is None


def test_terminal_table_names_the_control(matching_result, capsys):
    print_results([matching_result])
    row = rf"{CONTROL.network} \(untrained, stored\) +– +{CONTROL.score:.3f} +{CONTROL.raw:.3f} .* 8°, 28 px/°"
    assert re.search(row, capsys.readouterr().out)


def test_terminal_table_explains_how_to_get_a_missing_control(small_result, capsys):
    print_results([small_result])
    output = capsys.readouterr().out
    assert CONTROL.network not in output
    assert "--control" in output


def test_paper_table_puts_the_controls_score_beside_the_score(matching_result, small_result):
    table = striate.cite(matching_result, small_result, format="markdown").table
    assert f"| Score | Score of untrained {CONTROL.network} | Id |" in table
    assert f"| {matching_result.score:.3f} | {CONTROL.score:.3f} | {matching_result.id} |" in table
    assert f"| {small_result.score:.3f} | – | {small_result.id} |" in table


def test_paper_table_has_no_column_without_a_control(small_result):
    assert "untrained" not in striate.cite(small_result).table.lower()


def test_data_frame_names_the_control_beside_the_score(matching_result):
    row = matching_result.to_pandas().loc[0, "score":"untrained_network"]
    assert row.tolist() == [matching_result.score, CONTROL.score, CONTROL.network]


def test_figure_draws_the_control_only_for_the_matching_model(matching_result, small_result):
    figure = plot_scores([[small_result, matching_result]])
    (line,) = (line for line in figure.axes[0].lines if line.get_linestyle() == ":")
    assert line.get_xydata().tolist() == [[0.5, CONTROL.raw], [1.5, CONTROL.raw]]
    assert CONTROL.label in [text.get_text() for text in figure.legends[0].get_texts()]
