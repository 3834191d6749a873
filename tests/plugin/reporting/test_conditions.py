"""`report`, `cite` and `plot` accept conditions, and state their statistics under their names."""

import csv
import html
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import striate
from striate.reporting.caveats import describe_caveats
from tests.support.models import create_tiny_network
from tests.support.reporting import BENCHMARK, SPECIAL_NAME, get_methods_text

SOURCE = """
import striate
from tests.support.models import create_tiny_network

def build():
    return striate.Model(create_tiny_network(), striate.Preprocessing(32), 4.0)
"""


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """A directory with checkpoints and a cache, two conditions of two seeds, and their comparison at layer 1."""
    directory = tmp_path_factory.mktemp("conditions")
    (directory / "net.py").write_text(SOURCE)
    for seed, name in enumerate(("dn0", "dn1", "relu0", "relu1")):
        torch.save(create_tiny_network(seed).state_dict(), directory / f"{name}.pt")
    conditions = {name: f"{directory}/net.py:build+{directory}/{name.lower()}*.pt" for name in ("DN", "ReLU")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRIATE_CACHE", str(directory / "cache"))
        return directory, conditions, striate.compare_conditions(conditions, BENCHMARK, layer="1")


@pytest.fixture
def conditions(experiment, cache):
    directory, conditions, _ = experiment
    shutil.copytree(directory / "cache", cache, dirs_exist_ok=True)
    return conditions


@pytest.fixture
def comparison(experiment, conditions):
    return experiment[2]


def format_seeds(comparison, condition):
    raw_values = comparison.get_scores(condition, BENCHMARK).raw_values
    return f"{np.mean(raw_values):.3f} ± {np.std(raw_values, ddof=1):.3f}"


def list_rows(page, table_id):
    body = page.partition(f'id="{table_id}"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in body.split("</tr>")[:-1]]


def test_methods_name_conditions_and_no_files(conditions, comparison):
    methods = get_methods_text(conditions)
    (pair,) = comparison.pairs
    assert "DN (2 seeds)" in methods
    assert f"{format_seeds(comparison, 'DN')} for DN and {format_seeds(comparison, 'ReLU')} for ReLU" in methods
    assert f"{pair.test.difference:.3f} for DN minus ReLU" in methods
    assert not re.search(r"\.pt|net\.py|dn0|CITATION NEEDED", methods)


def test_every_source_of_a_comparison_gives_the_same_citation(conditions, comparison, cli, tmp_path):
    expected = striate.cite(conditions)
    assert expected.table == comparison.to_latex()
    assert striate.cite(comparison) == expected
    (tmp_path / "comparison.json").write_text(json.dumps(comparison.to_dict()))
    assert striate.cite(tmp_path / "comparison.json") == expected
    assert cli("cite", *(f"{name}={models}" for name, models in conditions.items()), BENCHMARK) == f"{expected}\n"


def test_comparison_with_another_source_raises(comparison):
    with pytest.raises(striate.StriateError, match="cited whole"):
        striate.cite(comparison, "pixels")


def test_csv_has_a_row_for_each_condition_and_pair(comparison):
    first_row, _, pair_row = csv.DictReader(io.StringIO(striate.cite(comparison, format="csv").table))
    assert (first_row["condition"], first_row["seeds"]) == ("DN", "2")
    assert float(pair_row["p_holm"]) == comparison.pairs[0].p_holm


def test_report_compares_conditions_and_not_their_seeds(conditions, comparison, tmp_path):
    page = striate.report({"DN": conditions["DN"], SPECIAL_NAME: conditions["ReLU"]}, output=tmp_path / "a.html")
    page = page.read_text()
    assert list_rows(page, "overview")[0] == ["DN", "2", format_seeds(comparison, "DN")]
    ((_, a, b, difference, *_),) = list_rows(page, "differences")
    assert (a, html.unescape(re.sub("</?span>", "", b))) == ("DN", SPECIAL_NAME)
    assert difference == f"{comparison.pairs[0].test.difference:.3f}"
    assert page.count("<script>") == 1


def test_checkpoints_without_a_condition_are_cited_without_paths(conditions):
    citation = striate.cite(conditions["DN"], layers=["1"], compare=True, format="markdown")
    assert "build (dn0) minus that of build (dn1)" in citation.methods
    assert ".pt" not in citation.methods + citation.table


def test_scores_plot_shows_the_seeds_of_each_condition(conditions, comparison):
    (panel,) = striate.plot("scores", conditions, benchmark=BENCHMARK, layer="1").axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["DN", "ReLU"]
    seed_values = [list(line.get_ydata()) for line in panel.lines if line.get_gid() == "seeds"]
    assert seed_values == [scores.raw_values for scores in comparison.scores]


def test_scores_plot_uses_the_given_field_of_view(conditions, comparison):
    options = {"layer": "1", "field_of_view": 3}
    (panel,) = striate.plot("scores", {"DN": conditions["DN"]}, benchmark=BENCHMARK, **options).axes
    (actual,) = [list(line.get_ydata()) for line in panel.lines if line.get_gid() == "seeds"]
    assert actual == striate.compare_conditions({"DN": conditions["DN"]}, BENCHMARK, **options).scores[0].raw_values
    assert actual != comparison.scores[0].raw_values


@pytest.mark.slow
def test_depth_plot_averages_seeds_and_stays_out_of_the_main_table(conditions, comparison, tmp_path):
    figure = striate.plot("depth", {"DN": conditions["DN"]}, benchmark=BENCHMARK)
    assert figure.axes[0].lines[0].get_ydata()[0] == pytest.approx(comparison.scores[0].raw_mean)
    assert figure.legends[0].get_texts()[0].get_text() == "DN"
    page = striate.report(conditions["DN"], conditions["ReLU"], output=tmp_path / "report.html").read_text()
    assert [row[1] for row in list_rows(page, "scores")] == ["build (relu0)", "build (relu1)"]
    assert [row[2] for row in list_rows(page, "other-layers")] == ["1", "1", "3", "3"]


def test_caveats_are_sentences_with_their_scope(comparison):
    result = comparison.results[0]
    common_caveats = [
        "Left out of session 2: 3 silent units.",
        "The layer map is that of the run's last checkpoint, a.pt.",
    ]
    results = [
        replace(result, model="DN", traits={}, caveats=[*common_caveats, "Only 5 units responded."]),
        replace(result, model="DN", traits={}, caveats=common_caveats),
    ]
    assert describe_caveats(results) == [
        f"On {BENCHMARK}, we excluded 3 silent units of session 2; "
        "the layer was chosen for the run's last checkpoint. ",
        f"On {BENCHMARK}, for 1 of the 2 seeds of DN, only 5 units responded. ",
    ]
