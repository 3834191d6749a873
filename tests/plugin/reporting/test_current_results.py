"""`cite` and `report` show only current results, and never modify the result store."""

import numpy as np
import pytest

import striate
from striate.benchmarks.measurement import Note
from striate.benchmarks.recordings import custom_benchmark
from tests.support.reporting import BENCHMARK, COMPLEX_CELL_MODEL, IMAGES, TRIALS, get_methods_text, list_row_labels
from tests.support.synthetic_data import simulate_trials

MODEL = COMPLEX_CELL_MODEL


def read_result_files(cache_directory):
    return {path: path.read_bytes() for path in cache_directory.glob("results/**/*") if path.is_file()}


def test_cite_verify_and_report_do_not_modify_the_store(cache, tmp_path):
    result = striate.score(MODEL, BENCHMARK)
    expected = read_result_files(cache)
    striate.cite(MODEL)
    assert striate.verify(result.id)[0].agrees
    striate.report(MODEL, output=tmp_path / "report.html")
    assert read_result_files(cache) == expected


def test_requesting_the_mapped_layer_explicitly_does_not_change_the_citation():
    result = striate.score(MODEL, BENCHMARK)
    expected = striate.cite(MODEL)
    striate.score(MODEL, BENCHMARK, result.layer)
    assert striate.cite(MODEL) == expected
    assert striate.cite(result.id) == expected
    assert "single stage" in expected.methods


def test_modified_input_file_supersedes_all_results_on_it(recording_options, tmp_path):
    old_result, old_baseline = striate.score([MODEL, "pixels"], **recording_options)
    np.save(recording_options["responses"], simulate_trials(IMAGES, seed=1))
    new_result = striate.score(MODEL, **recording_options)
    assert striate.stored(MODEL) == [new_result]
    assert striate.stored("pixels") == []
    page = striate.report(MODEL, "pixels", output=tmp_path / "report.html").read_text()
    assert [result.id in page for result in (new_result, old_result, old_baseline)] == [True, False, False]


@pytest.fixture
def old_and_new_results(recording_options):
    old_result = striate.score(MODEL, **recording_options)
    np.save(recording_options["responses"], simulate_trials(IMAGES, seed=1))
    return old_result, striate.score(MODEL, **recording_options)


def test_superseded_result_opens_by_id(old_and_new_results):
    old_result, new_result = old_and_new_results
    assert f"{old_result.score:.3f}" in striate.cite(old_result.id).table
    assert len(set(list_row_labels(old_result.id, new_result.id))) == 2


def test_restored_input_file_restores_its_result(old_and_new_results, recording_options):
    old_result, _ = old_and_new_results
    np.save(recording_options["responses"], TRIALS)
    assert striate.score(MODEL, **recording_options) == old_result
    assert striate.stored(MODEL) == [old_result]


@pytest.mark.parametrize("override", [{"responses": TRIALS[::-1]}, {"species": "human"}, {"degrees": 3}])
def test_overwritten_benchmark_supersedes_results_under_every_metric(recording_options, override):
    striate.add_benchmark("Lab.V4-pls", **recording_options)
    _, old_ridge_result = striate.score("pixels", "Lab.V4-pls", metric=["pls", "ridge"])
    assert striate.add_benchmark("Lab.V4-pls", **recording_options, overwrite=True).version == 1
    assert striate.add_benchmark("Lab.V4-pls", **recording_options | override, overwrite=True).version == 2
    new_result = striate.score("pixels", "Lab.V4-pls")
    assert striate.stored("pixels") == [new_result]
    assert "version 1" in get_methods_text(old_ridge_result.id)


def test_note_text_does_not_affect_the_content_hash(recording_options, monkeypatch):
    original = striate.recordings(**recording_options)
    monkeypatch.setattr(custom_benchmark, "Note", lambda text, **options: Note(text.upper(), **options))
    reworded = striate.recordings(**recording_options)
    assert reworded.notes != original.notes
    assert reworded.content_hash == original.content_hash
