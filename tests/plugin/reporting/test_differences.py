"""Differences at several layers of one benchmark have distinct labels."""

import re

import striate
from tests.support.reporting import BENCHMARK, DIVNORM_MODEL, RELU_MODEL, get_methods_text


def test_difference_at_an_explicit_layer_names_the_layer(stored_results, tmp_path):
    models = [DIVNORM_MODEL, RELU_MODEL]
    striate.score(models, BENCHMARK, "block2.pool")
    methods = get_methods_text(*models, benchmarks=[BENCHMARK], layers=["block2.pool"], compare=True)
    mapped_label, explicit_label = re.findall(r"\. On ((?:(?!\. On ).)*?), the raw value of", methods)
    assert mapped_label == BENCHMARK
    assert "layer block2.pool" in explicit_label
    page = striate.report(*models, output=tmp_path / "report.html").read_text()
    assert f">{explicit_label}</td><td>{DIVNORM_MODEL}</td><td>{RELU_MODEL}</td>" in re.sub("</?span>", "", page)
