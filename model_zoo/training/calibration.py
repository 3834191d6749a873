"""Data-dependent initialization of a retrofit, so that distillation starts close to the base network."""

import contextlib
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from striate.model_zoo.architectures.front_ends import V1, ScaledMix
from striate.model_zoo.architectures.retrofit import Retrofit, chain_modules
from striate.model_zoo.layers import SurroundNorm2d
from striate.model_zoo.layers.v1_population import STRIDE

RIDGE_PENALTY = 1e-3  # for the mixing layer's initial fit, relative to the mean energy of its inputs


@torch.no_grad()
def calibrate_retrofit(student: Retrofit, base: nn.Module, images: Tensor) -> None:
    """Set the scale of each stage of `student`, and fit its mixing layer to the signal that it replaces in `base`.

    Args:
        student: The network to initialize in place.
        base: An unmodified copy of its pretrained base.
        images: Standardized images, (batch, 3, height, width).
    """
    network = student.chain_trained_modules()
    for conv, norm in _find_conv_batch_norm_pairs(network, images[:1]):
        _equalize_variances(conv, norm)

    mix = student.get_submodule("front_end.mix")
    is_before_stem = isinstance(mix, ScaledMix)
    target = functional.pixel_unshuffle(images, STRIDE) if is_before_stem else chain_modules(base, student.stem)(images)
    # With hooks, one forward pass gives each stage the output of stages that are already calibrated.
    with contextlib.ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, V1 | SurroundNorm2d | ScaledMix):
                hooks.enter_context(module.register_forward_pre_hook(_calibrate_module))
        hooks.enter_context(mix.register_forward_pre_hook(partial(_fit_linear_map, target=target)))
        network(images)


def _calibrate_module(module: V1 | SurroundNorm2d | ScaledMix, inputs: tuple[Tensor]) -> None:
    module.calibrate(*inputs)


def _find_conv_batch_norm_pairs(network: nn.Module, images: Tensor) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    """Return each convolution whose output goes directly into a batch norm, with that batch norm."""
    pairs = []
    last_conv: nn.Conv2d | None = None
    last_conv_output: Tensor | None = None

    def record_call(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        nonlocal last_conv, last_conv_output
        if type(module) is nn.Conv2d:
            last_conv = module
            last_conv_output = output
        elif isinstance(module, nn.BatchNorm2d) and last_conv is not None and inputs[0] is last_conv_output:
            pairs.append((last_conv, module))

    with contextlib.ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_hook(record_call))
        network(images)
    return pairs


def _equalize_variances(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
    """Give every filter of `conv` the same output variance, without changing the output of `norm`.

    Filters that decayed in pretraining have variances near 0, by which their first updates would be divided.
    """
    assert norm.running_mean is not None
    assert norm.running_var is not None
    mean_variance = norm.running_var.mean()
    scales = ((mean_variance + norm.eps) / (norm.running_var + norm.eps)).sqrt()
    for tensor in (*conv.parameters(), norm.running_mean):
        tensor.movedim(0, -1).mul_(scales)
    norm.running_var.fill_(mean_variance)


def _fit_linear_map(conv: nn.Conv2d, inputs: tuple[Tensor], target: Tensor) -> None:
    """Set a 1 × 1 convolution to the ridge regression of `target` on its input, with each position as a sample."""
    rates = inputs[0] / conv.spread if isinstance(conv, ScaledMix) else inputs[0]
    design_matrix = functional.pad(_flatten_positions(rates), (0, 1), value=1)  # the last column is the intercept
    gram = (design_matrix.T @ design_matrix).double()
    cross_products = (design_matrix.T @ _flatten_positions(target)).double()
    penalty = RIDGE_PENALTY * gram.diagonal().mean() * torch.eye(len(gram))
    coefficients = torch.linalg.solve(gram + penalty, cross_products).T
    assert conv.bias is not None
    conv.weight.copy_(coefficients[:, :-1].reshape(conv.weight.shape))
    conv.bias.copy_(coefficients[:, -1])


def _flatten_positions(maps: Tensor) -> Tensor:
    """Reshape (batch, channels, height, width) to (samples, channels), on the CPU."""
    return maps.movedim(1, -1).flatten(0, 2).cpu()
