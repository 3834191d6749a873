"""An untrained control keeps no learned value, however it is stored, and keeps the architecture's constants."""

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune
from torchvision.ops import FrozenBatchNorm2d

import striate

INPUTS = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def create_control(network, seed=0):
    return striate.Model(network, striate.Preprocessing(16)).untrained(seed).module


def store_as_buffer(module, name, tensor):
    module.register_buffer(name, tensor)


def store_as_transient_buffer(module, name, tensor):
    module.register_buffer(name, tensor, persistent=False)


class FrozenConv(nn.Module):
    def __init__(self, store, seed):
        super().__init__()
        torch.manual_seed(seed)
        store(self, "w", torch.randn(4, 3, 3, 3))
        store(self, "b", torch.randn(4))

    def forward(self, images):
        return functional.conv2d(images, self.w, self.b)


class FrozenProjection(nn.Module):
    def __init__(self, store, seed):
        super().__init__()
        torch.manual_seed(seed)
        store(self, "components", torch.randn(5, 3 * 16 * 16).sign())

    def forward(self, images):
        return torch.einsum("bi,ki->bk", images.flatten(1), functional.normalize(self.components))


class FrozenBase(nn.Module):
    """A frozen matrix with a trainable low-rank update."""

    def __init__(self, store, seed):
        super().__init__()
        torch.manual_seed(seed)
        store(self, "base", torch.randn(8, 16))
        self.left, self.right = nn.Parameter(torch.randn(8, 2)), nn.Parameter(torch.randn(2, 16))

    def forward(self, images):
        return functional.linear(images, self.base + self.left @ self.right)


@pytest.mark.parametrize("store", [store_as_buffer, store_as_transient_buffer, setattr])
@pytest.mark.parametrize("network_class", [FrozenConv, FrozenProjection, FrozenBase])
def test_control_depends_on_its_seed_and_not_on_the_trained_weights(network_class, store):
    first, second = (network_class(store, seed) for seed in (1, 2))
    trained_output = first(INPUTS)
    assert torch.equal(create_control(first)(INPUTS), create_control(second)(INPUTS))
    assert not torch.equal(create_control(first)(INPUTS), create_control(first, seed=1)(INPUTS))
    assert torch.equal(first(INPUTS), trained_output)


def test_frozen_batch_norm_and_position_embedding_are_reset():
    network = nn.Sequential(nn.Conv2d(3, 4, 1), FrozenBatchNorm2d(4))
    network.register_buffer("positions", torch.randn(1, 16, 4))
    for buffer in network[1].buffers():
        buffer.uniform_(2, 3)
    control = create_control(network)
    torch.testing.assert_close(control[1].state_dict(), FrozenBatchNorm2d(4).state_dict())
    assert (control.positions != network.positions).all()


def test_integer_weights_are_shuffled():
    class IntegerLinear(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("codes", torch.arange(-32, 32, dtype=torch.int8).view(4, 16))

        def forward(self, images):
            return images @ (0.01 * self.codes.float()).T

    network = IntegerLinear()
    assert (create_control(network).codes != network.codes).float().mean() > 0.8


class NetworkWithConstants(nn.Module):
    def __init__(self):
        super().__init__()
        binomial = torch.tensor([1.0, 2, 1])
        self.register_buffer("mean", torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor([0.2, 0.3, 0.4]))
        self.register_buffer("opponent", torch.tensor([[1.0, 1, 1], [1, -1, 0], [1, 1, -2]]))
        self.register_buffer("blur", torch.outer(binomial, binomial).repeat(3, 1, 1, 1))
        self.register_buffer("grid", torch.linspace(-1, 1, 5).repeat(5, 1))
        self.register_buffer("mask", torch.full((10, 10), -100.0).triu(1))
        self.frequencies = nn.Parameter(torch.rand(4, 3, 1, 1))

    def forward(self, images):
        images = torch.einsum("oc,bchw->bohw", self.opponent, (images - self.mean) / self.std[:, None, None])
        images = functional.conv2d(images, self.blur, groups=3)
        return functional.conv2d(images, (self.frequencies * self.grid).cos()) + self.mask


def create_pruned_network():
    return nn.Sequential(prune.l1_unstructured(nn.Conv2d(3, 8, 3), "weight", 0.5))


@pytest.mark.parametrize(
    "create_network",
    [
        NetworkWithConstants,
        create_pruned_network,
        lambda: timm.create_model("resnetblur18", num_classes=0).layer2[0].aa,
    ],
)
def test_constants_of_the_architecture_are_kept(create_network):
    network = create_network()
    expected = dict(network.named_buffers())
    assert expected
    torch.testing.assert_close(dict(create_control(network).named_buffers()), expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_network_is_redrawn_with_its_statistics():
    from torch.jit._script import script  # torch 2.16 dropped the public name

    outputs = []
    for _ in range(2):
        network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
        network(INPUTS)
        outputs.append(create_control(script(network))(INPUTS))
    assert torch.equal(*outputs)


def test_weights_in_a_closure_are_refused():
    network = nn.Sequential(nn.Identity())
    hidden_layer = nn.Conv2d(3, 4, 3)
    network[0].forward = lambda images: hidden_layer(images)
    with pytest.raises(striate.StriateError, match="closure"):
        create_control(network)


@pytest.mark.filterwarnings("ignore")  # torch.ao.quantization is deprecated
def test_packed_quantized_weights_are_refused():
    network = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(16, 4)))
    with pytest.raises(striate.StriateError, match="quantized"):
        create_control(network)
