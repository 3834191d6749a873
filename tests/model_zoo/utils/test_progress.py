"""Progress reports when stderr is not a terminal."""

import itertools
import re

import pytest

from striate.model_zoo.utils import progress


def test_redirected_progress_is_a_few_plain_lines(monkeypatch, capsys):
    elapsed_seconds = itertools.count()
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(elapsed_seconds))
    assert len(list(progress.track_progress(range(1000), "Counting"))) == 1000
    log = capsys.readouterr().err
    assert 2 <= len(log.splitlines()) <= 20
    assert "\r" not in log


def test_job_reports_one_estimate_for_all_nested_loops(monkeypatch, capsys):
    clock = {"seconds": 0}
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock["seconds"])
    with progress.track_job("The job"):
        for stage_seconds in (10, 40):
            with progress.track_stage(stage_seconds / 50):
                for _ in progress.track_progress(range(2), "Outer loop"):
                    for _ in progress.track_progress(range(5), "Inner loop"):
                        clock["seconds"] += stage_seconds // 10
    lines = capsys.readouterr().err.splitlines()
    matches = [re.fullmatch(r"The job: (\d+)%, with about (\d+) s left\.", line) for line in lines]
    assert [int(match[1]) for match in matches] == [20, 44, 92]
    assert [int(match[2]) for match in matches] == pytest.approx([40, 28, 4], abs=1)


def test_loops_report_again_after_a_job_fails(monkeypatch, capsys):
    with pytest.raises(ValueError, match="failure"), progress.track_job("The job"):
        raise ValueError("failure")
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    list(progress.track_progress(range(2), "Counting"))
    assert capsys.readouterr().err.startswith("Counting: 1 of 2")
