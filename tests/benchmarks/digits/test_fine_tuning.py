"""Fine-tuning predicts with the trained weights."""

import torch
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.digits import fine_tuning
from striate.model_zoo.datasets.labelled import LabelledImages
from tests.support.stateful_modules import record_state


def test_prediction_uses_the_fine_tuned_weights_and_restores_the_originals(monkeypatch):
    monkeypatch.setattr(fine_tuning, "compute_step_count", lambda _: 5)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 7, 7), nn.ReLU())
    pixels = torch.randint(256, (20, 28, 28, 1), dtype=torch.uint8)
    runner = ModelRunner(striate.Model(module, striate.Preprocessing(28)))
    applied_filters = []
    module[0].register_forward_hook(lambda conv, *_: applied_filters.append(conv.weight.detach().clone()))
    expected_state = record_state(module)
    fine_tuning.fine_tune_and_predict(runner, "1", LabelledImages(pixels, torch.arange(20) % 2, ["0", "1"]), pixels)
    initial, last_training_step, at_test = (applied_filters[index] for index in (0, -2, -1))
    assert (at_test - last_training_step).norm() < 0.5 * (at_test - initial).norm()
    assert record_state(module) == expected_state
