"""A simulated accelerator, for device placement tests that need real values and no GPU.

All data stay in host memory. A tensor is on the simulated device if its storage carries a mark, and a
`TorchFunctionMode` propagates the marks, reports the device, and raises where CUDA or MPS would. It does not model
kernels, memory use, autocast or compilation, and it does not check the inside of a backward pass.
"""

import contextlib
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MEMORY_BYTES = 4 * 2**30
MARK = "is_on_simulated_device"
TORCH_DIRECTORY = str(Path(torch.__file__).parent)

# These take only metadata from their other tensor arguments, or place each result beside the matching argument.
UNCHECKED_FUNCTIONS = {
    *("view_as", "expand_as", "reshape_as", "is_same_size", "result_type", "_has_compatible_shallow_copy_type"),
    *("__set__", "__deepcopy__", "backward", "_parse_to"),
}
# Most functions accept a zero-dimensional CPU tensor as a scalar. These do not.
FUNCTIONS_WITHOUT_SCALARS = {"stack", "cat", "hstack", "vstack"}
CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor"}
# The host waits for these, because it needs a value, the size of the output or a solver's status.
SYNCHRONIZING_FUNCTIONS = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__", "equal", "allclose"),
    *("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"),
    *("linalg_eigh", "linalg_eigvalsh", "linalg_svd", "linalg_cholesky", "linalg_solve", "linalg_inv"),
}


class PlacementError(BaseException):
    """An operation that a real accelerator rejects. It is no `Exception`, so that no fallback can suppress it."""


class SimulatedDevice(TorchFunctionMode):
    """The mode that simulates one device.

    Attributes:
        device: The device that marked tensors report.
        calls: The number of calls on the device, by the function's name.
        synchronizations: The number of times that the host would wait for the device, by "file:line function".
    """

    def __init__(self, device_type):
        super().__init__()
        self.device = torch.device(device_type, 0)
        self.calls = Counter()
        self.synchronizations = Counter()
        self._pending_copies = []

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._get_attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._transfer_tensor(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name == "record_stream":
            return None
        if name in ("__getitem__", "__setitem__"):
            return self._index_tensor(function, *args)
        kwargs.pop("pin_memory", None)

        tensors = _list_tensors(args, kwargs)
        is_on_device = any(map(_is_marked, tensors))
        if name == "copy_":
            return self._copy_tensor(*args, **kwargs)
        if name in CONSTRUCTORS:
            return self._construct_tensor(function, is_on_device, args, kwargs)
        if name in UNCHECKED_FUNCTIONS:
            output = function(*args, **kwargs)
            return self._mark_tensors(output) if name == "__deepcopy__" and _is_marked(args[0]) else output
        if is_on_device:
            self._check_operands(name, tensors)
        if kwargs.get("device") is not None:
            is_on_device = self._pop_device(kwargs)
        if not is_on_device:
            return function(*args, **kwargs)
        if kwargs.get("generator") is not None:
            raise PlacementError(f"{name} draws on {self.device} from a CPU generator.")
        self.calls[name] += 1
        if name in SYNCHRONIZING_FUNCTIONS:
            self.record_synchronization(name)
        return self._mark_tensors(function(*args, **kwargs))

    def record_synchronization(self, name):
        """Count a synchronization at the innermost caller outside PyTorch and this file."""
        frame = sys._getframe()
        while frame.f_code.co_filename.startswith((TORCH_DIRECTORY, __file__)):
            frame = frame.f_back
        self.synchronizations[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno} {name}"] += 1
        self.finish_copies()

    def finish_copies(self):
        """Complete the non-blocking copies to the host."""
        while self._pending_copies:
            destination, values = self._pending_copies.pop(0)
            destination.copy_(values)

    def _delay_copy(self, destination):
        """Hide the values of a non-blocking copy to the host until the host waits for them."""
        self._pending_copies.append((destination.detach(), destination.detach().clone()))
        destination.detach().fill_(torch.nan if destination.is_floating_point() else 0)

    def _copy_tensor(self, destination, source, non_blocking=False):
        self._record_copy("copy_", source, _is_marked(destination), non_blocking)
        destination.copy_(source)
        if non_blocking and _is_marked(source) and not _is_marked(destination):
            self._delay_copy(destination)
        return destination

    def _get_attribute(self, getter, tensor):
        if not _is_marked(tensor):
            return getter(tensor)
        attributes = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        name = getattr(getter.__self__, "__name__", "")
        if name in attributes:
            return attributes[name]
        return self._mark_tensors(getter(tensor))  # such as `grad`

    def _pop_device(self, kwargs):
        """Return whether `kwargs` name the simulated device, and replace it by the CPU."""
        is_simulated = torch.device(kwargs["device"]).type == self.device.type
        if is_simulated:
            kwargs["device"] = "cpu"
        return is_simulated

    def _check_operands(self, name, tensors):
        """Raise unless the function `name` accepts `tensors`, at least one of which is on the device."""
        if name in ("numpy", "__array__"):
            raise PlacementError(f"A tensor on {self.device} cannot be converted to NumPy.")
        is_in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        for index, tensor in enumerate(tensors):
            is_destination = is_in_place and index == 0
            is_scalar = tensor.dim() == 0 and name not in FUNCTIONS_WITHOUT_SCALARS and not is_destination
            if not (_is_marked(tensor) or is_scalar):
                raise PlacementError(f"{name} mixes {self.device} and a CPU tensor of shape {tuple(tensor.shape)}.")

    def _transfer_tensor(self, name, tensor, *args, copy=False, **kwargs):
        """Implement `to`, `cpu`, `cuda` and `type_as`."""
        if name in ("cpu", "cuda"):
            args = (name,)
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor) and _is_marked(args[0]):
            device = self.device
        is_on_device = _is_marked(tensor) if device is None else device.type == self.device.type
        self._record_copy(name, tensor, is_on_device, non_blocking)
        output = tensor.to(
            "cpu" if is_on_device else device,
            dtype,
            copy=copy or is_on_device != _is_marked(tensor),
            memory_format=memory_format or torch.preserve_format,
        )
        if non_blocking and _is_marked(tensor) and not is_on_device:
            self._delay_copy(output)
        return self._mark_tensors(output) if is_on_device else output

    def _construct_tensor(self, function, is_on_device, args, kwargs):
        """Implement the `CONSTRUCTORS`, which copy their last positional argument."""
        if kwargs.get("device") is not None:
            is_on_device = self._pop_device(kwargs)
        data = args[-1]
        self._record_copy(function.__name__, data, is_on_device, non_blocking=False)
        output = function(*args, **kwargs)
        if is_on_device != _is_marked(data):
            output = output.clone()  # it may share the memory of `data`
        return self._mark_tensors(output) if is_on_device else output

    def _index_tensor(self, function, tensor, index, *value):
        """Implement indexing. A device tensor accepts CPU indices, and assignment to a slice copies across devices."""
        entries = index if isinstance(index, tuple) else (index,)
        arrays = [entry for entry in entries if isinstance(entry, list) or getattr(entry, "ndim", 0)]
        is_on_device = _is_marked(tensor)
        if not is_on_device and any(map(_is_marked, arrays)):
            raise PlacementError(f"A CPU tensor is indexed by a tensor on {self.device}.")
        for entry in entries:
            is_host_array = isinstance(entry, list | np.ndarray | Tensor) and np.ndim(entry) and not _is_marked(entry)
            needs_values = _is_marked(entry) and (entry.dtype == torch.bool or entry.dim() == 0)
            if needs_values or (is_on_device and is_host_array):
                self.record_synchronization(function.__name__)
        for source in _list_tensors(value):
            if arrays and source.dim() and _is_marked(source) != is_on_device:
                raise PlacementError(f"An indexed assignment mixes {self.device} and the CPU.")
            self._record_copy(function.__name__, source, is_on_device, non_blocking=False)
        output = function(tensor, index, *value)
        return self._mark_tensors(output) if is_on_device else output

    def _record_copy(self, name, source, is_on_device, non_blocking):
        """Count a blocking copy between the host and the device, which synchronizes in either direction."""
        if _is_marked(source) != is_on_device and not non_blocking:
            self.record_synchronization(name)

    def _mark_tensors(self, output):
        for tensor in _list_tensors(output):
            if self.device.type == "mps" and tensor.dtype in (torch.float64, torch.complex128):
                raise PlacementError(f"MPS does not support {tensor.dtype}.")
            setattr(_get_storage(tensor), MARK, True)
        return output


def _list_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _get_storage(tensor):
    """Return the storage that `tensor` shares with its views. That of a sparse tensor holds its values."""
    if tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse else tensor.values()
    return tensor.untyped_storage()


def _is_marked(value):
    return isinstance(value, Tensor) and hasattr(_get_storage(value), MARK)


def _create_cuda_functions(mode):
    """Return replacements for the functions of `torch.cuda` that need a driver."""

    def synchronize(_device=None):
        mode.record_synchronization("synchronize")

    # Waiting for an event is not counted, because the work that was queued after it keeps the device busy.
    event = SimpleNamespace(record=lambda *_: None, query=lambda: False, synchronize=mode.finish_copies)
    stream = SimpleNamespace(record_event=lambda: event, synchronize=synchronize)
    return {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": lambda _device: None,
        "is_bf16_supported": lambda **_: True,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda _device=None: (MEMORY_BYTES, MEMORY_BYTES),
        "synchronize": synchronize,
        "current_stream": lambda _device=None: stream,
        "Event": lambda **_: event,
    }


@contextlib.contextmanager
def simulate_device(device_type="cuda"):
    """Make a "cuda" or "mps" device available, also to thread pools, and yield its `SimulatedDevice`."""
    mode = SimulatedDevice(device_type)
    submit_task = ThreadPoolExecutor.submit

    def run_in_mode(function, /, *args, **kwargs):
        with mode:  # a mode is thread-local
            return function(*args, **kwargs)

    def submit_in_mode(pool, /, *args, **kwargs):
        return submit_task(pool, run_in_mode, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(ThreadPoolExecutor, "submit", submit_in_mode))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        # The optimizers ask the current accelerator's driver whether it is capturing a graph.
        stack.enter_context(mock.patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
        if device_type == "cuda":
            stack.enter_context(mock.patch.multiple(torch.cuda, **_create_cuda_functions(mode)))
        else:
            stack.enter_context(mock.patch.object(torch.backends.mps, "is_available", lambda: True))
            stack.enter_context(
                mock.patch.multiple(
                    torch.mps,
                    get_rng_state=lambda *_: torch.zeros(1, dtype=torch.uint8),
                    set_rng_state=lambda *_: None,
                    synchronize=lambda: mode.record_synchronization("synchronize"),
                    empty_cache=lambda: None,
                    recommended_max_memory=lambda: MEMORY_BYTES,
                    driver_allocated_memory=lambda: 0,
                    current_allocated_memory=lambda: 0,
                )
            )
        yield stack.enter_context(mode)
