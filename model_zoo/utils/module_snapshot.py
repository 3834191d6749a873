"""A snapshot of a module's state, so that running the module has no side effects on it.

The module is not deep-copied: hooks and closures would still refer to the original, and many modules cannot be copied.
Instead, each tensor temporarily points to a copy of its data, and every mutable container is restored afterwards.
"""

import argparse
import contextlib
import dataclasses
import inspect
import itertools
import operator
import random
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from striate.model_zoo.utils.code_origin import is_user_module

SCALAR_TYPES = frozenset({type(None), bool, int, float, str, bytes})
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
# Library classes whose instances hold a module's state. Others, such as loggers and trainers, may be in use by
# another thread, and are neither searched nor restored.
STATE_HOLDER_TYPES = (nn.Module, Tensor, torch.optim.Optimizer, types.SimpleNamespace, argparse.Namespace)


@contextlib.contextmanager
def preserve_state(module: nn.Module, device: torch.device | None = None) -> Iterator[None]:
    """Restore the exact state of `module` when the block exits, also after an exception.

    Tensors keep their identity, memory, version counter, gradient and `requires_grad`, so optimizers and pending
    backward passes stay valid. The cost is one copy of the module's tensors. Calls may be nested.

    Args:
        module: The module, with the containers, arrays and objects that its attributes refer to.
        device: Where to move the module for the block. None leaves it in place.
    """
    moved_tensor_ids = set()
    if device is not None:  # moving copies them already
        for tensor in itertools.chain(module.parameters(), module.buffers()):
            if tensor.device.type != device.type:
                moved_tensor_ids.add(id(tensor))
    # Copies that were made in inference mode could not be written to, or differentiated, outside it.
    with torch.inference_mode(False), contextlib.ExitStack() as undo_stack:
        for value in list(iter_state(module)):
            if isinstance(value, Tensor):
                _save_tensor(value, undo_stack, needs_copy=id(value) not in moved_tensor_ids)
            else:
                _save_object(value, undo_stack)
        if device is not None:
            module.to(device)
        yield


def iter_state(module: nn.Module) -> Iterator[Any]:
    """Yield `module` and each tensor, array, container and state-holding object that it refers to, once."""
    model_packages = {type(submodule).__module__.partition(".")[0] for submodule in module.modules()} - {"torch"}
    visited: dict[int, object] = {}  # holds each object, so that its id is not reused
    pending: list[Any] = [module]
    while pending:
        value = pending.pop()
        if type(value) in SCALAR_TYPES or id(value) in visited:
            continue
        visited[id(value)] = value
        if isinstance(value, dict):
            pending.extend(value.values())
        elif isinstance(value, list | tuple | set | deque):
            pending.extend(value)
        elif _is_state_holder(value, model_packages):
            pending.append(getattr(value, "__dict__", None))
            pending.extend(_read_external_attributes(value).values())
            if isinstance(value, torch.jit.ScriptModule):  # it keeps its submodules in no plain dict
                pending.extend(value.children())
        elif not isinstance(value, (np.ndarray, *GENERATOR_TYPES)):
            continue
        yield value


def _is_state_holder(value: object, model_packages: set[str]) -> bool:
    """Return whether the attributes of `value` are part of the module's state."""
    if isinstance(value, STATE_HOLDER_TYPES):
        return True
    if isinstance(value, type | Dataset):
        return False
    module_name = type(value).__module__
    is_model_package = module_name.partition(".")[0] in model_packages
    return is_model_package or dataclasses.is_dataclass(value) or is_user_module(module_name)


def _read_external_attributes(value: Any) -> dict[str, object]:
    """Return the attributes that are stored outside `__dict__`: in slots, or by TorchScript."""
    if isinstance(value, torch.jit.ScriptModule):
        return read_script_attributes(value)
    if not hasattr(type(value), "__slots__"):
        return {}
    slots = inspect.getmembers(type(value), inspect.ismemberdescriptor)
    return {name: getattr(value, name) for name, _ in slots if hasattr(value, name)}


def read_script_attributes(module: torch.jit.ScriptModule) -> dict[str, object]:
    """Return the attributes that TorchScript stores for `module`, without its submodules."""
    attributes = torch._C._jit_debug_module_iterators(module._c)["named_attributes"]  # type: ignore[attr-defined]
    return {name: value for name, value in attributes if not isinstance(value, torch.ScriptModule)}


def _save_tensor(tensor: Tensor, undo_stack: contextlib.ExitStack, needs_copy: bool) -> None:
    """Replace the data of `tensor` with a copy, so that its original memory is never written."""
    data = tensor.data
    undo_stack.callback(setattr, tensor, "__class__", type(tensor))  # a lazy parameter changes its class
    if tensor.is_leaf:
        undo_stack.callback(setattr, tensor, "grad", tensor.grad)
        undo_stack.callback(_restore_requires_grad, tensor, tensor.requires_grad)
        tensor.grad = None
    undo_stack.callback(setattr, tensor, "data", data)
    if not data.is_inference():
        undo_stack.enter_context(torch.autograd._unsafe_preserve_version_counter(tensor))
    if needs_copy:
        with torch.inference_mode(data.is_inference()):
            tensor.data = data.clone()


def _restore_requires_grad(tensor: Tensor, requires_grad: bool) -> None:
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad = requires_grad


def _save_object(value: Any, undo_stack: contextlib.ExitStack) -> None:
    """Register the callback that restores `value`, without the objects that it refers to."""
    if isinstance(value, dict):
        undo_stack.callback(_restore_dict, value, list(value), list(value.values()))
    elif isinstance(value, list | set | deque):
        undo_stack.callback(_restore_collection, value, list(value))
    elif isinstance(value, np.ndarray):
        if value.flags.writeable and not isinstance(value, np.memmap):
            undo_stack.callback(np.copyto, value, value.copy())
    elif isinstance(value, np.random.Generator):
        undo_stack.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
    elif isinstance(value, np.random.RandomState | torch.Generator):
        undo_stack.callback(value.set_state, value.get_state())  # type: ignore[arg-type]
    elif type(value) is random.Random:
        undo_stack.callback(value.setstate, value.getstate())
    elif not isinstance(value, tuple):
        undo_stack.callback(_restore_instance, value, type(value), _read_external_attributes(value))


def _has_same_elements(current: Any, saved: list[object]) -> bool:
    return len(current) == len(saved) and all(map(operator.is_, current, saved))


def _restore_dict(mapping: dict, keys: list[object], values: list[object]) -> None:
    if _has_same_elements(mapping, keys) and _has_same_elements(mapping.values(), values):
        return
    mapping.clear()
    for key, value in zip(keys, values, strict=True):
        mapping[key] = value


def _restore_collection(collection: list | set | deque, elements: list[object]) -> None:
    if _has_same_elements(collection, elements):
        return
    collection.clear()
    if isinstance(collection, set):
        collection.update(elements)
    else:
        collection.extend(elements)


def _restore_instance(instance: Any, instance_class: type, external_attributes: dict[str, object]) -> None:
    if type(instance) is not instance_class:
        instance.__class__ = instance_class
    for name, value in external_attributes.items():
        if isinstance(instance, torch.jit.ScriptModule):
            instance._c.setattr(name, value)
        else:
            object.__setattr__(instance, name, value)
