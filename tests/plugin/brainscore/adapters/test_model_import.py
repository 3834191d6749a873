"""A black box is asked for the numbers of trials that Brain-Score's own benchmarks ask for."""

import inspect
import re

import numpy as np
import pytest

from striate.benchmarks.catalogue import load_catalogue, load_experiment
from tests.support.environment import needs_data, needs_opencv

pytestmark = needs_opencv


class LoggingBrainModel:
    """A `BrainModel` that logs each call's number of stimuli and trials, and always gives the same response."""

    def __init__(self):
        self.calls = []

    def visual_degrees(self):
        return 3

    def start_task(self, task, labels=None):
        self.labels = labels

    def start_recording(self, region, time_bins):
        pass

    def look_at(self, stimuli, number_of_trials=1):
        from xarray import DataArray

        self.calls.append((len(stimuli), number_of_trials))
        response = self.labels[0] if self.labels else 1.0
        coordinates = {"stimulus_id": ("presentation", stimuli["stimulus_id"].to_numpy())}
        return DataArray(np.full((len(stimuli), 1), response), coordinates, ("presentation", "neuroid"))


@pytest.fixture
def source():
    from striate.brainscore.adapters.model_import import BrainModelResponseSource

    return BrainModelResponseSource(LoggingBrainModel())


@needs_data
def test_geirhos_trial_counts_match_brainscore(source):
    from brainscore_vision.benchmarks.geirhos2021 import benchmark as reference

    top1_count = re.search(r"number_of_trials=(\d+)", inspect.getsource(reference._Geirhos2021Accuracy))[1]
    consistency_count = reference._Geirhos2021ErrorConsistency("edge")._number_of_trials
    experiment = load_experiment(load_catalogue()["Geirhos2021edge-top1"])
    experiment.compute_measurements(["top1", "error_consistency"], source, None)
    assert source.model.calls == [(160, int(top1_count)), (160, consistency_count)]


def test_marques_trial_counts_match_brainscore(source, monkeypatch):
    from brainscore_vision.benchmark_helpers import properties_common as reference

    from striate.benchmarks.tuning.marques import unit_selection

    monkeypatch.setattr(unit_selection, "RECEPTIVE_FIELD_GRATINGS", unit_selection.RECEPTIVE_FIELD_GRATINGS[:8])
    monkeypatch.setattr(
        unit_selection.CentredUnitRecorder, "_select_units", lambda *_: None
    )  # the constant unit has no receptive field
    unit_selection.CentredUnitRecorder(source, "V1").record_responses(unit_selection.ORIENTATION_GRATINGS[:2])
    assert source.model.calls == [
        (1, reference.RF_NUMBER_OF_TRIALS),
        (8, reference.RF_NUMBER_OF_TRIALS),
        (2, reference.ORIENTATION_NUMBER_OF_TRIALS),
    ]
