"""Resumption of an interrupted pass over the images."""

import pytest

import striate
from striate.benchmarks.activations import resume_state
from striate.benchmarks.activations.model_runner import ModelRunner
from tests.support.models import create_tiny_model

BENCHMARK = "simulated.V1-pls"
FIRST_BATCH_SIZE = 256
LAST_BATCH_SIZE = 144


def compute_raw_score():
    return striate.score(create_tiny_model(), BENCHMARK, "3").raw


def test_interrupted_extraction_resumes(monkeypatch, cache):
    expected = compute_raw_score()
    empty_cache = cache / "second"
    monkeypatch.setenv("STRIATE_CACHE", str(empty_cache))
    monkeypatch.setattr(resume_state, "SAVE_INTERVAL_SECONDS", 0)
    batch_sizes = []
    forward = ModelRunner.forward

    def interrupt_last_batch_once(runner, inputs, **options):
        batch_sizes.append(len(inputs))
        if batch_sizes[-2:] == [FIRST_BATCH_SIZE, LAST_BATCH_SIZE] and batch_sizes.count(LAST_BATCH_SIZE) == 1:
            raise KeyboardInterrupt
        return forward(runner, inputs, **options)

    monkeypatch.setattr(ModelRunner, "forward", interrupt_last_batch_once)
    with pytest.raises(KeyboardInterrupt):
        compute_raw_score()
    assert compute_raw_score() == pytest.approx(expected)
    assert batch_sizes.count(FIRST_BATCH_SIZE) == 1
    assert not list((empty_cache / "scratch").iterdir())
