"""`Monitor` scores a module's current state without affecting its training."""

import pytest
import torch
from PIL import Image

import striate
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.stateful_modules import create_stateful_network
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGES = make_textures(40)
PREPROCESSING = striate.Preprocessing(32)
INPUTS = torch.stack([PREPROCESSING(Image.fromarray(image)) for image in IMAGES])


@pytest.fixture(scope="module")
def benchmark():
    return striate.recordings(simulate_trials(IMAGES), IMAGES, region="V4", degrees=4)


def wrap_network(network, preprocess=PREPROCESSING):
    return striate.Model(network, preprocess, 4)


def test_monitor_does_not_change_a_training_run(benchmark):
    final_states = []
    for is_monitored in (False, True):
        network = create_stateful_network("merging")
        optimizer = torch.optim.Adam(network.parameters())
        monitor = striate.Monitor(wrap_network(network), benchmark, "4") if is_monitored else dict
        for _ in range(3):
            loss = network(INPUTS).square().mean()
            with torch.inference_mode():
                monitor()
            loss.backward()
            optimizer.step()
        final_states.append(network.state_dict())
    torch.testing.assert_close(*final_states, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_monitor_accepts_a_torchscript_module(benchmark):
    from torch.jit._script import script  # torch 2.16 dropped the public name

    scores = striate.Monitor(wrap_network(script(create_tiny_network()[:2])), benchmark, "logits")()
    assert scores == pytest.approx(striate.Monitor(create_tiny_model(), benchmark, "1")(), abs=1e-4)


def test_monitor_follows_a_replaced_layer(benchmark):
    model = create_tiny_model()
    monitor = striate.Monitor(model, benchmark, "0")
    striate.add_divnorm(model.module, "0", first_group_size=2)
    assert list(monitor().values()) == pytest.approx([striate.score(model, benchmark, "0").score], abs=1e-4)


def test_monitor_gives_each_recording_of_a_region_a_unique_key(benchmark):
    other_benchmark = striate.recordings(simulate_trials(IMAGES, seed=1), IMAGES, region="V4", degrees=4)
    model = create_tiny_model()
    expected = [striate.score(model, recording, "1").score for recording in (benchmark, other_benchmark)]
    scores = striate.Monitor(model, [benchmark, other_benchmark], "1")()
    assert list(scores) == [f"{benchmark.id}_1", f"{benchmark.id}_2"]
    assert list(scores.values()) == pytest.approx(expected, abs=1e-4)
