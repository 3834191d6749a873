"""Device placement and host synchronization, without a GPU. test_devices.py has the complete scoring paths.

Layers and architectures run on fake tensors, which have no values and also check the backward pass. Code whose control
flow needs values runs on the simulated device.
"""

import contextlib
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import striate
from striate.model_zoo import layers
from striate.model_zoo.architectures import ARCHITECTURES
from striate.model_zoo.layers import pixelwise
from striate.model_zoo.training.recipe import load_recipe
from tests.support.models import create_tiny_model
from tests.support.simulated_device import PlacementError, simulate_device
from tests.support.synthetic_data import make_textures, save_images, simulate_trials
from tests.support.training_data import save_brightness_classes

FAKE_DEVICE = "meta"  # autograd needs a driver even for fake CUDA tensors
LAYER_FACTORIES = {
    "divnorm": partial(layers.DivisiveNorm2d, 4, 2),
    "recurrent": partial(layers.RecurrentDivisiveNorm2d, 4, 2, steps=1),
    "miller": partial(layers.MillerNorm2d, 4),
    "surround": partial(layers.SurroundNorm2d, 4),
    "attention": partial(layers.AttentionDivisiveNorm, 4),
    "energy": partial(layers.ComplexCell2d, 4, 2, 3, kind="energy", zero_mean=True),
    "rust": partial(layers.ComplexCell2d, 4, 2, 3, kind="rust"),
    "bergstra": partial(layers.ComplexCell, 6, 2),
}
# A recipe of each architecture, with the arguments that make it small.
ARCHITECTURE_CASES = {
    "cnn2_divnorm_cifar10": {},
    "alexnet_relu_miller_cifar100": {"hidden": [8, 8]},
    "vgg16_relu_divnorm_imagenet": {"hidden": [8, 8]},
    "resnet18_divnorm_imagenet": {},
    "vit_divnorm_cifar10": {"depth": 1},
    "complexcell_mnist": {},
    "complexcell_conv": {},
    "complexcell_stack": {},
    "sigmoid_mnist": {},
    "resnet18_both": {"base": "torchvision:resnet18"},
    "resnet50_cortex": {"base": "torchvision:resnet18"},
    "convnext_cortex_v2": {"base": "torchvision:resnet18", "size": 32},
    "cortex_decoder": {},
}
# Each takes a tensor of shape (3,) on the device and one on the CPU.
REJECTED_OPERATIONS = {
    "numpy": lambda on_device, _: on_device.numpy(),
    "asarray": lambda on_device, _: np.asarray(on_device[1:]),
    "add": lambda on_device, on_host: on_device + on_host,
    "add_array": lambda on_device, on_host: on_device + on_host.numpy(),
    "stack_scalars": lambda on_device, on_host: torch.stack([on_device[0], on_host[0]]),
    "accumulate_on_host": lambda on_device, on_host: on_host.sum().add_(on_device),
    "index_host": lambda on_device, on_host: on_host[on_device.argsort()],
    "assign_by_index": lambda on_device, on_host: on_device.__setitem__([2, 0], on_host[:2]),
    "generator": lambda on_device, _: torch.rand(3, device=on_device.device, generator=torch.Generator()),
    "default_device": lambda on_device, _: torch.eye(3) @ on_device.clone(),
}
ACCEPTED_OPERATIONS = {
    "scalar": lambda on_device, on_host: on_device * on_host[0],
    "index_device": lambda on_device, on_host: on_device[on_host.argsort()],
    "copy": lambda on_device, on_host: torch.empty_like(on_device).copy_(on_host),
    "to_other": lambda on_device, on_host: on_host.to(on_device),
    "as_tensor": lambda on_device, on_host: torch.as_tensor(on_host.numpy(), device=on_device.device),
}


def create_fake_tensor(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=FAKE_DEVICE)


def disable_autocast(*_args, **_kwargs):
    return contextlib.nullcontext()  # `torch.autocast` rejects `FAKE_DEVICE`


def run_with_fake_tensors(module, input_shape):
    """Move the parameters and buffers of `module` to `FAKE_DEVICE`, and run a forward and a backward pass there."""
    with FakeTensorMode(allow_non_fake_inputs=True), mock.patch("torch.autocast", disable_autocast):
        for submodule in module.modules():
            for name, parameter in list(submodule.named_parameters(recurse=False)):
                setattr(submodule, name, nn.Parameter(create_fake_tensor(parameter), parameter.requires_grad))
            for name, buffer in list(submodule.named_buffers(recurse=False)):
                setattr(submodule, name, create_fake_tensor(buffer))
        inputs = torch.empty(input_shape, device=FAKE_DEVICE, requires_grad=True)
        output = module(inputs)
        output.sum().backward()
        assert output.device.type == inputs.grad.device.type == FAKE_DEVICE


@pytest.mark.parametrize("name", LAYER_FACTORIES)
def test_layer_keeps_tensors_on_device(name, monkeypatch):
    monkeypatch.setattr(pixelwise, "ACCELERATOR_CHUNK_ELEMENTS", 200)  # two chunks, for the custom backward pass
    run_with_fake_tensors(LAYER_FACTORIES[name](), (2, 4, 6, 6))


@pytest.mark.parametrize("recipe_name", ARCHITECTURE_CASES)
def test_architecture_keeps_tensors_on_device(recipe_name):
    recipe = load_recipe(recipe_name)
    network = ARCHITECTURES[recipe.architecture](**recipe.model | ARCHITECTURE_CASES[recipe_name])
    run_with_fake_tensors(network, (2, len(recipe.mean), recipe.size, recipe.size))


def test_every_architecture_has_a_case():
    assert {load_recipe(name).architecture for name in ARCHITECTURE_CASES} == ARCHITECTURES.keys() - {"pixels"}


def test_fake_tensors_detect_unregistered_buffer():
    layer = layers.DivisiveNorm2d(4, 2)
    del layer.sigma
    layer.sigma = torch.ones(2)
    with pytest.raises(RuntimeError, match="two.* devices"):
        run_with_fake_tensors(layer, (2, 4, 6, 6))


def test_fake_tensors_detect_cpu_tensor_in_backward_pass():
    layer = nn.Identity()
    layer.register_full_backward_hook(lambda _layer, gradients, _: (gradients[0] * torch.ones(6),))
    with pytest.raises(RuntimeError, match="two.* devices"):
        run_with_fake_tensors(layer, (2, 6))


@pytest.fixture(params=["simulated", "real"])
def operands(request):
    """A tensor on a CUDA device and one on the CPU. A real device shows that the simulated one has its rules."""
    if request.param == "simulated":
        request.getfixturevalue("simulation")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.arange(3.0, device="cuda"), torch.ones(3)


@pytest.fixture
def simulation():
    with simulate_device("cuda") as simulation:
        yield simulation


@pytest.mark.parametrize("name", REJECTED_OPERATIONS)
def test_misplaced_tensor_is_rejected(name, operands):
    with pytest.raises((PlacementError, RuntimeError, TypeError), match="(?i)cuda|cpu"):
        REJECTED_OPERATIONS[name](*operands)


def test_operations_across_devices_are_accepted(operands):
    for name, operation in ACCEPTED_OPERATIONS.items():
        assert operation(*operands).is_cuda, name
        assert operands[1].is_cpu, name


def test_simulated_mps_rejects_float64():
    with simulate_device("mps"), pytest.raises(PlacementError, match="float64"):
        torch.ones(3, device="mps").double()


def test_non_blocking_copy_to_host_is_invalid_until_its_event(simulation):
    values = torch.ones(3, device="cuda").to("cpu", non_blocking=True)
    assert values.isnan().all()
    torch.cuda.current_stream().record_event().synchronize()
    assert values.tolist() == [1, 1, 1]


def test_synchronizations_are_counted(simulation):
    values = torch.ones(3).to("cuda", non_blocking=True).cumsum(0)
    assert not simulation.synchronizations
    float(values[values > 1].sum())
    values.cpu().cuda()
    assert simulation.synchronizations.total() == 4


def count_added_synchronizations(simulation, run, small_size, large_size):
    """Return the synchronizations, by call site, that `run(large_size)` makes beyond those of `run(small_size)`."""
    counts = []
    for size in (small_size, small_size, large_size):  # the first run fills any cache
        simulation.synchronizations.clear()
        run(size)
        counts.append(simulation.synchronizations.copy())
    return counts[2] - counts[1]


def test_training_steps_do_not_synchronize(simulation, tmp_path):
    data_directory = save_brightness_classes(tmp_path / "images")  # 72 training images

    def train_epoch(step_count):
        settings = {"epochs": 1, "batch_size": 72 // step_count, "flip": True, "validation_fraction": 0.1}
        options = {"data": data_directory, "settings": settings, "device": "cuda", "overwrite": True}
        striate.train("cnn2_divnorm_cifar10", tmp_path / "model", **options)

    assert count_added_synchronizations(simulation, train_epoch, 3, 9) == {}


@pytest.mark.parametrize("job", ["extract", "score"])
def test_batches_do_not_synchronize(job, simulation, tmp_path, monkeypatch):
    images = make_textures(60)
    options = {"images": images, "region": "V4", "degrees": 4, "axes": "stimuli,units,repeats"}
    recording = striate.recordings(simulate_trials(images), **options)
    save_images(images, tmp_path / "images")
    cache_directories = (tmp_path / f"cache{index}" for index in range(3))

    def run_batches(batch_count):
        monkeypatch.setenv("STRIATE_CACHE", str(next(cache_directories)))
        monkeypatch.setattr("striate.benchmarks.activations.batch_sizes.MAX_BATCH_SIZE", len(images) // batch_count)
        if job == "extract":
            striate.extract(create_tiny_model(), "1", images=tmp_path / "images", device="cuda")
        else:
            striate.score(create_tiny_model(), recording, "1", metric="ridge", device="cuda")

    assert count_added_synchronizations(simulation, run_batches, 2, 6) == {}
