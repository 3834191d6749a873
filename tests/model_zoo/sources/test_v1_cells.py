"""The model `v1_cells`, and its untrained control."""

import torch

import striate
from striate.benchmarks.catalogue import find_benchmark
from striate.model_zoo.layers import V1Cells
from striate.model_zoo.sources import resolve_model
from striate.scoring.layer_resolution import resolve_layer
from striate.scoring.model_handle import ModelHandle


def test_model_computes_the_rates_of_the_layer():
    images = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert torch.equal(striate.load_model("v1_cells")(images), V1Cells()(images))


def test_layer_resolves_without_recordings(no_data):
    resolved = resolve_layer(ModelHandle("v1_cells"), find_benchmark("Marques2020_Ringach2002-max_dc"), None)
    assert (resolved.layer, resolved.degrees) == ("cells", 8)


def test_control_permutes_each_filter_and_has_its_own_hash():
    model = resolve_model("v1_cells")
    variants = [model, model.untrained(0), model.untrained(1)]
    assert len({variant.weights_hash for variant in variants}) == 3
    filters, control_filters, other_filters = (variant.module.cells.filters.flatten(1) for variant in variants)
    assert torch.equal(control_filters.sort().values, filters.sort().values)
    assert (control_filters != filters).any(1).all()
    assert not torch.equal(control_filters, other_filters)
    assert torch.equal(model.untrained(0).module.cells.filters.flatten(1), control_filters)
