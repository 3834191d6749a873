"""Measurement of black boxes on Brain-Score's benchmarks."""

import pytest

import striate
from tests.support.brainscore_objects import import_reference_benchmark, make_reference_benchmark, make_reference_model
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_network

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]


def test_black_box_receives_benchmark_time_bin_and_trial_count(trials, image_paths, monkeypatch):
    model = make_reference_model(create_tiny_network(), "reference", "3", 4)
    native_start_recording = model.start_recording
    native_look_at = model.look_at
    requested_time_bins = set()
    requested_trial_counts = set()

    def start_recording(region, time_bins):
        requested_time_bins.add(tuple(time_bins[0]))
        return native_start_recording(region, time_bins)

    def look_at(stimuli, number_of_trials):
        requested_trial_counts.add(number_of_trials)
        return native_look_at(stimuli)

    model.start_recording = start_recording
    model.look_at = look_at
    monkeypatch.setitem(brainscore.model_registry, "reference", lambda: model)
    monkeypatch.setattr(brainscore, "load_model", lambda _: model)
    reference_benchmark = make_reference_benchmark(trials, image_paths, 4, "late")
    reference_benchmark.timebins = [(100, 250)]
    reference_benchmark._number_of_trials = 7

    result = striate.score("brainscore:reference", import_reference_benchmark(reference_benchmark))
    assert "stimuli" in result.details
    assert requested_time_bins == {(100, 250)}
    assert requested_trial_counts == {7}
