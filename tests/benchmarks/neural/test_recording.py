"""The quantities that depend only on a recording are computed once for all models."""

from unittest import mock

import numpy as np
import pytest

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics import reliability
from striate.benchmarks.neural.experiment import build_experiment
from striate.benchmarks.neural.recording import Recording
from striate.model_zoo.utils.errors import StriateError

STIMULUS_COUNT = 40


def build_recording():
    generator = np.random.default_rng(0)
    stimuli = Stimuli([str(index) for index in range(STIMULUS_COUNT)], [None] * STIMULUS_COUNT, degrees=1)
    trials = 3 * generator.normal(size=(STIMULUS_COUNT, 6, 1)) + generator.normal(size=(STIMULUS_COUNT, 6, 4))
    return Recording(stimuli, trials, np.arange(6))


@pytest.mark.parametrize("silent_unit_count", [0, 1])
def test_experiments_share_one_reliability_estimate(silent_unit_count):
    recording = build_recording()
    recording.trials[:, :silent_unit_count] = 0
    with mock.patch.object(
        reliability, "compute_split_half_reliability", wraps=reliability.compute_split_half_reliability
    ) as compute_split_halves:
        ceilings = [build_experiment(recording, metric).compute_ceiling() for metric in ("pls", "ridge")]
    assert compute_split_halves.call_count == 1
    assert ceilings == pytest.approx([9 / (9 + 1 / 4)] * 2, abs=0.02)


def test_only_repeats_without_any_trial_are_dropped():
    recording = build_recording()
    recording.trials[..., 1] = np.nan
    recording.trials[0, :, 2] = np.nan
    np.testing.assert_array_equal(recording.drop_unusable().trials, recording.trials[..., [0, 2, 3]])


@pytest.mark.parametrize("values", [[np.inf, 0], [np.inf, -np.inf], [-np.inf, np.nan]])
def test_infinite_trial_raises(values):
    recording = build_recording()
    recording.trials[3, 2, :2] = values
    with pytest.raises(StriateError, match="infinite values"):
        recording.drop_unusable()
