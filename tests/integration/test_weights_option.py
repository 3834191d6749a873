"""The `weights` option: a checkpoint as training scripts save it, or a whole training run."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch

import striate
from striate.model_zoo.state_dicts import load_weights
from tests.support.custom_modules import SIMULATED_BENCHMARK, extract_activations
from tests.support.environment import needs_data
from tests.support.models import create_tiny_model, create_tiny_network

MODEL_SCRIPT = """
from tests.support.models import create_tiny_model
def build():
    return create_tiny_model()
"""
STATE = create_tiny_network(1).state_dict()


class PickledOpenCall:
    """An object that creates the file at `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def add_prefix(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    "content",
    [
        STATE,
        add_prefix("module.", STATE),
        add_prefix("module._orig_mod.", STATE),
        {"epoch": 3, "state_dict": add_prefix("model.", STATE), "optimizer_states": [{"lr": 0.1}]},
        {"model": STATE, "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
    ],
)
def test_weights_are_loaded_into_a_copy_of_the_module(content, tmp_path):
    torch.save(content, tmp_path / "last.ckpt")
    model = create_tiny_model(0)
    actual = extract_activations(model, "3", weights=tmp_path / "last.ckpt")
    assert np.array_equal(actual, extract_activations(create_tiny_model(1), "3"))
    assert torch.equal(model.module[0].weight, create_tiny_network(0)[0].weight)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (STATE | {"extra.weight": torch.ones(1)}, "extra.weight is not in the network"),
        ({key: value for key, value in STATE.items() if key != "0.bias"}, "0.bias is missing"),
        (STATE | {"0.bias": torch.ones(2)}, r"0.bias is \(2,\)"),
        ({"model": STATE, "ema": create_tiny_network(2).state_dict()}, "2 sets of weights"),
    ],
)
def test_mismatched_or_ambiguous_weights_are_refused(content, expected_message, tmp_path):
    torch.save(content, tmp_path / "weights.pt")
    with pytest.raises(striate.StriateError, match=expected_message):
        load_weights(create_tiny_network(), tmp_path / "weights.pt")


def test_weights_with_a_pickled_call_are_refused_without_running_it(tmp_path):
    torch.save({"model": STATE, "call": PickledOpenCall(tmp_path / "created")}, tmp_path / "weights.pt")
    with pytest.raises(striate.StriateError, match="runs no code"):
        load_weights(create_tiny_network(), tmp_path / "weights.pt")
    assert not (tmp_path / "created").exists()


def test_training_run_is_scored_and_plotted_in_step_order(tmp_path, cli):
    steps = [5, 20, 100]
    run_directory = tmp_path / "run"
    run_directory.mkdir()
    for step in steps:
        safetensors.torch.save_file(create_tiny_network(step).state_dict(), run_directory / f"step{step}.safetensors")
    (tmp_path / "net.py").write_text(MODEL_SCRIPT)
    model_name = f"{tmp_path}/net.py:build"

    rows = json.loads(cli("score", model_name, SIMULATED_BENCHMARK, "--layer", 1, "--weights", run_directory, "--json"))
    expected = [striate.score(create_tiny_model(step), SIMULATED_BENCHMARK, "1").raw for step in steps]
    assert [row["raw"] for row in rows] == pytest.approx(expected)

    figure = striate.plot("training", model_name, benchmark=SIMULATED_BENCHMARK, layer="1", weights=run_directory)
    line = figure.axes[0].lines[0]
    assert list(line.get_xdata()) == steps
    assert list(line.get_ydata()) == pytest.approx(expected)


@needs_data
def test_training_run_uses_the_layer_map_of_its_last_checkpoint(tmp_path):
    for step in (1, 2):
        torch.save(create_tiny_network(step).state_dict(), tmp_path / f"{step}.pt")
    first_result, last_result = striate.score(create_tiny_model(), SIMULATED_BENCHMARK, weights=tmp_path / "*.pt")
    assert first_result.layer == last_result.layer
    assert "last checkpoint" in " ".join(first_result.notes)
