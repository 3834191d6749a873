"""`cite` selects exactly the requested results and their references."""

import re

import pytest

import striate
from tests.support.reporting import BENCHMARK, COMPLEX_CELL_MODEL, DIVNORM_MODEL, RELU_MODEL, get_methods_text


@pytest.fixture
def citation(stored_results):
    return striate.cite(DIVNORM_MODEL, benchmarks=[BENCHMARK], format="markdown")


@pytest.fixture
def exploratory_result(stored_results):
    return striate.score(RELU_MODEL, BENCHMARK, "block1.pool")


def test_bibtex_has_exactly_the_cited_entries(citation):
    actual = set(re.findall(r"@\w+\{(\w+),", citation.bibtex))
    assert actual == {"striate", "paszke2019", "divnorm", "krizhevsky2009", "schrimpf2018"}


def test_methods_state_the_recorded_settings(citation, stored_results):
    result = stored_results[0]
    phrases = (
        result.layer,
        "25 components",
        "60 simulated V1 units",
        f"{result.ceiling:.3f}",
        "none of these scores was",
    )
    for phrase in phrases:
        assert phrase in citation.methods


def test_table_has_only_the_requested_model(citation, stored_results):
    assert f"| {stored_results[0].score:.3f} |" in citation.table
    assert stored_results[0].id in citation.table
    assert RELU_MODEL not in citation.table


def test_result_id_gives_the_same_citation(citation, stored_results):
    assert striate.cite(stored_results[0].id, format="markdown") == citation


def test_benchmark_name_among_sources_filters_results(citation):
    assert striate.cite(DIVNORM_MODEL, BENCHMARK, format="markdown") == citation


def test_missing_result_error_gives_the_score_command(stored_results):
    with pytest.raises(striate.StriateError, match="Run: striate score cnn2_divnorm_cifar10 MNIST-top1"):
        striate.cite(DIVNORM_MODEL, benchmarks=["MNIST-top1"])


def test_imported_scores_have_a_separate_dated_table(stored_results, imported_scores):
    table = striate.cite(DIVNORM_MODEL, format="markdown").table
    local_table, leaderboard_table = table.split("Scores from brain-score.org")
    assert "Freeman" not in local_table
    assert "0.251" in leaderboard_table
    assert "2026-11-03" in leaderboard_table
    assert "January 2026" in leaderboard_table


def test_exploratory_layer_is_excluded_by_default(exploratory_result, stored_results):
    assert exploratory_result.id not in striate.cite(RELU_MODEL).table
    expected = f"{stored_results[1].layer} for V1 (chosen on CoenCagli2015public.V1-pls)"
    assert expected in get_methods_text(RELU_MODEL)


def test_explicit_layer_is_named_in_advance_only_on_request(exploratory_result, cli):
    assert "in advance" not in get_methods_text(RELU_MODEL, exploratory_result.id)
    output = cli("cite", RELU_MODEL, "--layer", "block1.pool", "--named-in-advance", "--format", "markdown")
    assert "block1.pool for V1, named in advance by the authors" in output


def test_model_with_only_exploratory_results_raises(cli):
    striate.score(COMPLEX_CELL_MODEL, BENCHMARK, "flatten")
    assert "excluded unless you pass their id or --layer:" in cli("cite", COMPLEX_CELL_MODEL, fails=True)
