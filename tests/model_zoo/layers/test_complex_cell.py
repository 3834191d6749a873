"""Complex cells against their equations."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from striate.model_zoo.layers import ComplexCell, ComplexCell2d, RustScalars


def compute_reference_rate(layer, cell_index, inputs):
    linear, excitatory, inhibitory = (filters[:, cell_index] @ inputs for filters in layer.split_filters())
    excitation = excitatory.square().sum().item()
    suppression = inhibitory.square().sum().item()
    if layer.kind == "energy":
        return math.sqrt(excitation)
    if layer.kind == "rust":
        excitation = (excitation + max(0, linear.item()) ** 2) ** 0.8
        suppression = suppression**0.8
        return 0.1 + (2 * excitation - 0.5 * suppression) / (1 + 0.7 * excitation + 1.3 * suppression)
    softplus = math.log1p(math.exp(linear.item() + layer.bias[cell_index].item()))
    excitation = math.sqrt(excitation + softplus**2)
    suppression = math.sqrt(suppression)
    return (excitation - suppression) / (1 + excitation + suppression)


@given(st.integers(1, 3), st.integers(0, 3), st.sampled_from(["energy", "rust", "bergstra"]))
def test_rates_match_equation(excitatory, inhibitory, kind):
    torch.manual_seed(0)
    scalars = RustScalars(0.1, 2, 0.5, 0.7, 1.3, 0.8) if kind == "rust" else None
    layer = ComplexCell(7, 3, excitatory, 0 if kind == "energy" else inhibitory, kind=kind, scalars=scalars).double()
    if kind == "bergstra":
        layer.bias.data.normal_()
    inputs = 5 * torch.randn(7).double()
    expected = [compute_reference_rate(layer, cell_index, inputs) for cell_index in range(3)]
    assert layer(inputs).tolist() == pytest.approx(expected, abs=2e-4)  # allows for √ROOT_EPSILON in an empty sum


def test_convolutional_cells_match_dense_cells_on_each_patch():
    convolutional = ComplexCell2d(2, 3, 5, stride=2)
    dense = ComplexCell(50, 3)
    dense.weight.data = convolutional.weight.data.flatten(1)
    images = torch.randn(2, 2, 9, 12)
    patches = functional.unfold(images, 5, padding=2, stride=2).mT
    torch.testing.assert_close(convolutional(images).flatten(2), dense(patches).mT)
