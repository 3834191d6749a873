"""`preserve_state` undoes whatever a block does to a module."""

import threading

import pytest
import torch
from torch import nn

from striate.model_zoo.utils.module_snapshot import preserve_state
from tests.support.stateful_modules import STATEFUL_LAYERS, create_stateful_network, record_state

IMAGES = torch.randn(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("kind", STATEFUL_LAYERS)
def test_state_is_restored_after_evaluation_and_an_exception(kind):
    network = create_stateful_network(kind)
    network(IMAGES).sum().backward()
    expected = record_state(network)
    with pytest.raises(KeyboardInterrupt), preserve_state(network):
        network.eval()
        network(IMAGES)
        assert record_state(network) != expected
        raise KeyboardInterrupt
    assert record_state(network) == expected


def test_training_and_conversion_are_undone():
    network = create_stateful_network("batch norm")
    expected = record_state(network)
    with preserve_state(network):
        network(IMAGES).sum().backward()
        torch.optim.SGD(network.parameters(), 1).step()
        network.to(torch.float64, memory_format=torch.channels_last)
        network.append(nn.ReLU()).register_forward_hook(print)
    assert record_state(network) == expected


def test_optimizer_held_by_the_module_is_restored():
    network = nn.Linear(2, 2)
    network.optimizer = torch.optim.Adam(network.parameters())
    with preserve_state(network):
        network(torch.ones(2)).sum().backward()
        network.optimizer.step()
    assert not network.optimizer.state


def test_pending_backward_pass_stays_valid():
    gradients = []
    for is_interrupted in (False, True):
        network = create_stateful_network("renormalizing").eval()
        loss = network(IMAGES).square().sum()
        if is_interrupted:
            with preserve_state(network):
                network(IMAGES)
        loss.backward()
        gradients.append(network[0].weight.grad)
    assert torch.equal(*gradients)


def test_parameters_stay_views_of_a_flat_buffer():
    network = nn.Linear(2, 2)
    flat_buffer = torch.zeros(6)
    nn.utils.vector_to_parameters(flat_buffer, network.parameters())
    with preserve_state(network):
        network.weight.data.add_(1)
    flat_buffer.add_(2)
    assert network.weight.tolist() == [[2, 2], [2, 2]]


def test_nested_block_returns_to_the_outer_blocks_state():
    network = nn.BatchNorm1d(1)
    with preserve_state(network):
        network.running_mean += 1
        with preserve_state(network):
            network.running_mean += 1
        assert network.running_mean == 1
    assert network.running_mean == 0


@pytest.mark.parametrize("is_built_in_inference_mode", [False, True])
@pytest.mark.parametrize("is_called_in_inference_mode", [False, True])
def test_inference_mode_does_not_leak_into_parameters(is_built_in_inference_mode, is_called_in_inference_mode):
    with torch.inference_mode(is_built_in_inference_mode):
        network = nn.Linear(2, 2)
    with torch.inference_mode(is_called_in_inference_mode), preserve_state(network), torch.no_grad():
        network(torch.ones(2))
    assert network.weight.is_inference() == is_built_in_inference_mode
    assert network.weight.requires_grad


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_uncopyable_and_sparse_attributes_are_accepted():
    network = nn.Linear(2, 2)
    network.lock = threading.Lock()
    network.activation = network(torch.ones(2))
    network.register_buffer("adjacency", torch.eye(2).to_sparse())
    network.register_buffer("compressed", torch.eye(2).to_sparse_csr())
    with preserve_state(network):
        network.adjacency.mul_(2)
    assert network.adjacency.to_dense().tolist() == [[1, 0], [0, 1]]
    assert network.activation.grad_fn is not None


class ScriptedCounter(nn.Module):
    def __init__(self):
        super().__init__()
        self.call_count = 0
        self.register_buffer("total", torch.zeros(1))

    def forward(self, values):
        self.call_count += 1
        self.total = self.total + values
        return values


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_attributes_are_restored():
    from torch.jit._script import script  # torch 2.16 dropped the public name

    network = script(nn.Sequential(ScriptedCounter()))
    with preserve_state(network):
        network.eval()(torch.ones(1))
    (counter,) = network.children()
    assert (counter.call_count, counter.total.item(), counter.training) == (0, 0, True)
