"""A sweep on the local machine, with real jobs."""

import json

import pytest

import striate

MODEL = "complexcell_mnist"
BENCHMARK = "simulated.V1-pls"


@pytest.mark.slow
def test_sweep_resumes_after_failed_jobs(tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os\ndef build(): os._exit(9)\n")
    models = [MODEL, "no_such_model", f"{tmp_path}/crash.py:build"]
    outcome = striate.sweep(models, [BENCHMARK], folder=tmp_path, jobs=3)
    assert [result.model for result in outcome.results] == [MODEL]
    assert "Unknown model" in outcome.failures[0]["reason"]
    assert "Its log is" in outcome.failures[1]["reason"]
    summary = json.loads((tmp_path / "results.json").read_text())
    assert summary["results"][0]["score"] == outcome.results[0].score

    monkeypatch.setattr(
        "striate.scoring.local_jobs.LocalExecutor.submit_job", lambda *_: pytest.fail("a finished job ran again")
    )
    assert striate.sweep([MODEL], [BENCHMARK], folder=tmp_path).results == outcome.results
