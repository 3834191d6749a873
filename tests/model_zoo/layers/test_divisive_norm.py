"""Feedforward and recurrent divisive normalization against their equations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.model_zoo.layers import DivisiveNorm2d, RecurrentDivisiveNorm2d


@given(st.sampled_from([1, 2, 3, 6]), st.booleans())
def test_output_matches_equation(group_size, shared):
    torch.manual_seed(group_size)
    layer = DivisiveNorm2d(6, group_size, shared=shared)
    drive = torch.randn(2, 6, 3, 4)
    layer.gain.data.uniform_(1, 9)
    layer.sigma.data.uniform_(0.1, 2)
    for channel, actual in enumerate(layer(drive).unbind(1)):
        group_start = channel // group_size * group_size
        parameter_index = 0 if shared else channel // group_size
        pool = layer.sigma[parameter_index] ** 2 + (drive[:, group_start : group_start + group_size] ** 2).sum(1)
        torch.testing.assert_close(actual, layer.gain[parameter_index] * drive[:, channel] ** 2 / pool)


def test_invalid_group_size_raises_and_lists_divisors():
    with pytest.raises(ValueError, match="got 4. Use one of 1, 2, 5, 10"):
        DivisiveNorm2d(10, 4)


@given(st.floats(-4, 2))
def test_recurrent_circuit_converges_to_feedforward_output(log_amplitude):
    drive = 10**log_amplitude * torch.randn(2, 4, 3, 3, generator=torch.Generator().manual_seed(0)).double()
    steady_state = DivisiveNorm2d(4, 2).double()(drive)
    relative_errors = {}
    for step_count in (1, 2, 40):
        output = RecurrentDivisiveNorm2d(4, 2, step_count).double()(drive)
        relative_errors[step_count] = (output / steady_state - 1).abs().max()
    assert relative_errors[2] <= relative_errors[1] / 2 + 1e-12
    assert relative_errors[40] < 1e-9


def test_recurrent_step_matches_feedback_equation():
    drive = torch.tensor([0.1, 0.2]).double().view(1, 2, 1, 1)
    feedback = 0
    for step_count in (1, 2, 3):
        rates = RecurrentDivisiveNorm2d(2, 2, step_count, gain=3, sigma=0.5).double()(drive)
        feedback = (feedback + rates.sum()) / 2  # the implicit Euler step of dG/dt = Σ R − G
        torch.testing.assert_close(rates, drive**2 * (3 - feedback) / 0.25)
