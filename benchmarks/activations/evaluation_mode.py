"""Preparation of a module for recording. The caller restores it afterwards, with `preserve_state`."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

GENERATOR_FACTORIES: dict[type, Callable[[Any, int], object]] = {
    np.random.Generator: lambda _original, seed: np.random.default_rng(seed),
    np.random.RandomState: lambda _original, seed: np.random.RandomState(seed),
    random.Random: lambda _original, seed: random.Random(seed),
    torch.Generator: lambda original, seed: torch.Generator(original.device).manual_seed(seed),
}


def enter_evaluation_mode(module: nn.Module, memory_format: torch.memory_format) -> None:
    """Call the module's own `eval`, and freeze its quantization ranges."""
    module.eval()
    for submodule in module.modules():
        if hasattr(submodule, "disable_observer") and hasattr(submodule, "activation_post_process"):
            _freeze_quantizer(submodule)
        if type(submodule) is nn.Conv2d:
            # Filters in the input's memory format spare the convolution from reordering them for every batch.
            submodule.weight.data = submodule.weight.data.contiguous(memory_format=memory_format)


def _freeze_quantizer(quantizer: Any) -> None:
    """Freeze a fake quantizer's range: the one that it has observed, or else that of its first batch.

    Its observer stays on in evaluation mode, which would make a response depend on all the images before it.
    """
    minimum = getattr(quantizer.activation_post_process, "min_val", None)
    if minimum is not None and minimum.numel() > 0 and bool(minimum.isfinite().all()):
        quantizer.disable_observer()
    else:
        quantizer.register_forward_hook(lambda *_: quantizer.disable_observer())


@contextlib.contextmanager
def bypass_compilation() -> Iterator[None]:
    """Run `torch.compile`d code eagerly. Each new hook would recompile it, and use up the user's recompile limit."""
    if "torch._dynamo" not in sys.modules:  # nothing is compiled, and the import takes a second
        yield
        return
    with torch.compiler.set_stance("force_eager"):
        yield


def seed_module_generators(module: nn.Module, seed: int) -> bool:
    """Replace the random generators that the submodules hold by seeded ones, and return whether there are any."""
    replacements: dict[type, object] = {}  # one of each type, so that two submodules do not draw the same noise
    for submodule in module.modules():
        for name, value in vars(submodule).items():
            if type(value) in GENERATOR_FACTORIES:
                generator = GENERATOR_FACTORIES[type(value)](value, seed)
                vars(submodule)[name] = replacements.setdefault(type(value), generator)
    return bool(replacements)


def find_inherited_training_modes(module: nn.Module) -> list[str]:
    """Return the submodules that `eval` left in training mode because an overridden `train` does not reach them.

    Their modes are the caller's choice, and so part of the model's identity. `module` must be in evaluation mode.
    """
    training_modules = {name: submodule for name, submodule in module.named_modules() if submodule.training}
    if not training_modules:
        return []
    for submodule in training_modules.values():
        submodule.training = False
    module.eval()
    return [name for name, submodule in training_modules.items() if not submodule.training]
