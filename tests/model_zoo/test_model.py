"""Untrained controls of a `Model`."""

from torch import nn

import striate
from striate.model_zoo.sources import resolve_model
from tests.support.custom_modules import SIMULATED_BENCHMARK, MultiOutputNetwork


def score_complex_cells(**options):
    return striate.score("complexcell_mnist", SIMULATED_BENCHMARK, "cells", **options)


def test_untrained_control_is_determined_by_its_seed():
    trained = score_complex_cells()
    control = score_complex_cells(untrained=True, seed=0)
    repeated_control = score_complex_cells(untrained=True, seed=0)
    reseeded_control = score_complex_cells(untrained=True, seed=1)
    assert control.raw == repeated_control.raw
    assert len({control.raw, reseeded_control.raw, trained.raw}) == 3
    assert "untrained" in control.model
    assert control.details["field_of_view"] == trained.details["field_of_view"]


def test_untrained_control_reinitializes_every_parameter():
    network = MultiOutputNetwork()
    for parameter in network.parameters():
        nn.init.constant_(parameter, 7)
    control = resolve_model(network).untrained()
    assert all(parameter.abs().max() < 7 for parameter in control.module.parameters())
