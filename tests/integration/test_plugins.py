"""Another package can add a family, a metric and a model source, each in one module."""

import json
import os

import pytest

import striate
from striate.benchmarks.catalogue import FAMILIES
from striate.benchmarks.metrics import METRICS
from striate.model_zoo.sources import SOURCES
from tests.support import example_plugins
from tests.support.environment import REPOSITORY


@pytest.fixture
def registered_plugins(monkeypatch):
    for registry, plugin in (
        (FAMILIES, example_plugins.FAMILY),
        (METRICS, example_plugins.METRIC),
        (SOURCES, example_plugins.SOURCE),
    ):
        monkeypatch.setattr(registry, "built_in", [*registry.built_in, plugin])


@pytest.fixture
def flash_record(registered_plugins, cli):
    (record,) = json.loads(cli("score", "pool:8", "Flash-mean", "--grey", 51, "--json"))
    return record


@pytest.fixture
def nearest_result(registered_plugins):
    return striate.score("pool:8", "simulated.V1-pls", "logits", metric="nearest")


def test_plugin_option_becomes_a_flag(flash_record):
    assert flash_record["score"] == pytest.approx(0.2)


def test_plugin_result_verifies(flash_record):
    (verification,) = striate.verify(flash_record["provenance"]["id"])
    assert verification.agrees


def test_plugin_metric_names_its_benchmark_variant(nearest_result):
    assert nearest_result.benchmark == "simulated.V1-nearest"


def test_citation_includes_the_plugins_methods_and_references(flash_record, nearest_result):
    citation = striate.cite("pool:8", layers=["logits"], format="markdown")
    for expected in ("flash of level 51", "the flash was simulated.", "by the nearest neighbour", "pool:8 [@pooling]"):
        assert expected in citation.methods
    assert "Try --grey" not in citation.methods
    assert "@misc{flashes," in citation.bibtex
    assert "@misc{pooling," in citation.bibtex


def test_report_includes_the_plugins_sections(flash_record, nearest_result, tmp_path):
    html = striate.report("pool:8", "pool:4", output=tmp_path / "report.html").read_text()
    for expected in ("Responses to flashes", "twice the response", "1-NN", "striate score pool:4 Flash-mean"):
        assert expected in html


def test_plugins_load_through_entry_points(tmp_path, python):
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    groups = {"families": "FAMILY", "sources": "SOURCE", "metrics": "METRIC"}
    sections = (f"[striate.{group}]\ntoy = tests.support.example_plugins:{name}\n" for group, name in groups.items())
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text("".join(sections))
    code = "import striate\nprint(striate.score('pool:8', 'Flash-mean').score)\n"
    code += "print(striate.score('pool:8', 'simulated.V1-pls', 'logits', metric='nearest').benchmark)"
    output = python(code, env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{REPOSITORY}"})
    assert output.split() == ["1.0", "simulated.V1-nearest"]


@pytest.mark.parametrize("registry", [FAMILIES, METRICS, SOURCES], ids=lambda registry: registry.kind)
def test_unknown_plugin_name_raises(registry):
    with pytest.raises(striate.StriateError, match=f"Unknown {registry.kind}"):
        registry["toy"]
