"""Device selection, and the precision and random-number settings that make a computation reproducible."""

import contextlib
import itertools
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from striate.model_zoo.utils.errors import StriateError, wrap_errors


def select_device(name: str | None = None) -> torch.device:
    """Return the device `name`. For None or "auto", return the first available of CUDA, MPS and the CPU."""
    device_counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,  # the count includes unusable GPUs
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    available_types = [device_type for device_type, device_count in device_counts.items() if device_count]
    if name in (None, "auto"):
        return torch.device(available_types[0])
    with wrap_errors(f"`device` must be cpu, cuda, cuda:N or mps; got '{name}'"):
        device = torch.device(str(name).lower())
    device_index = device.index or 0
    if device_index >= device_counts.get(device.type, 0):
        alternatives = " or ".join(f"`device={device_type}`" for device_type in available_types)
        raise StriateError(f"This machine has no device '{name}'. Pass {alternatives}.")
    return device


def get_input_options(module: torch.nn.Module) -> dict[str, Any]:
    """Return the `device` and `dtype` of the module's first floating-point tensor, which its input must match."""
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            return {"device": tensor.device, "dtype": tensor.dtype}
    return {"device": torch.device("cpu"), "dtype": torch.float32}


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    has_instructions = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # oneDNN's settings may disable them


@contextlib.contextmanager
def use_full_precision() -> Iterator[None]:
    """Disable TF32, bfloat16 and autocast for float32 tensors, because their short mantissas would change scores.

    PyTorch has legacy flags and, from 2.9, an `fp32_precision` setting for each operation. Setting a legacy flag also
    sets the newer settings, and reading one raises a `RuntimeError` while the two disagree.
    """
    operations = _list_precision_settings()
    with contextlib.ExitStack() as undo_stack:
        for operation in operations:
            undo_stack.callback(_restore_precision, operation, operation.fp32_precision)
        with contextlib.suppress(RuntimeError):
            if torch.backends.cudnn.allow_tf32:
                undo_stack.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
                torch.backends.cudnn.allow_tf32 = False
        with contextlib.suppress(RuntimeError):
            matmul_precision = torch.get_float32_matmul_precision()
            if matmul_precision != "highest":
                undo_stack.callback(torch.set_float32_matmul_precision, matmul_precision)
                torch.set_float32_matmul_precision("highest")
        for operation in operations:
            if operation.fp32_precision not in ("ieee", "none"):
                operation.fp32_precision = "ieee"
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):  # the caller may be a training loop
                undo_stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


def _list_precision_settings() -> list[Any]:
    """Return each operation's settings object, which has an `fp32_precision`. There are none before PyTorch 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    gpu_operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    cpu_operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    return gpu_operations + cpu_operations


def _restore_precision(operation: Any, original_precision: str) -> None:
    # Try "none" first: it inherits the global setting, which may be where `original_precision` came from.
    for precision in ("none", original_precision):
        if operation.fp32_precision != original_precision:
            operation.fp32_precision = precision


def get_rng_state() -> tuple[object, ...]:
    """Return a comparable value that changes whenever a generator that `fork_rng` seeds is used."""
    torch_states = [torch.get_rng_state()]
    if torch.cuda.is_initialized():
        torch_states += torch.cuda.get_rng_state_all()
    if torch.backends.mps.is_available():
        torch_states.append(torch.mps.get_rng_state())
    serialized_torch_states = [state.numpy().tobytes() for state in torch_states]
    serialized_numpy_state = pickle.dumps(np.random.get_state())
    return *serialized_torch_states, serialized_numpy_state, random.getstate()


@contextlib.contextmanager
def fork_rng(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and `random` for the block, and restore their states on exit."""
    cuda_indices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=cuda_indices), contextlib.ExitStack() as undo_stack:
        undo_stack.callback(np.random.set_state, np.random.get_state())
        undo_stack.callback(random.setstate, random.getstate())
        if not cuda_indices:
            # Until CUDA is initialized, torch keeps only the last seed, and it cannot be read. The user's
            # `torch.manual_seed` gave the same one to the CPU.
            undo_stack.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        if torch.backends.mps.is_available():
            undo_stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        yield
