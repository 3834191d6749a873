"""Decomposition of a forward pass into a chain of steps, each of which takes only the previous step's output."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from torch import Tensor, nn

from striate.benchmarks.activations.hooks import Layer, capture_layers
from striate.benchmarks.activations.model_runner import ModelRunner

StepFunction = Callable[[Tensor], Tensor]


class _VersionedTensor(NamedTuple):
    """A tensor and its version counter, which every in-place operation increments."""

    tensor: Tensor
    version: int


@dataclass
class _ModuleCall:
    """One node in the call tree of a forward pass.

    Attributes:
        module: The called module.
        argument: Its argument, or None unless that is a single positional tensor.
        output: Its output, or None unless that is a tensor.
        has_returned: False if the forward pass stopped inside this call.
        children: The module calls that it made, in order.
    """

    module: nn.Module
    argument: _VersionedTensor | None
    output: _VersionedTensor | None = None
    has_returned: bool = False
    children: list["_ModuleCall"] = field(default_factory=list)

    @property
    def is_sequential(self) -> bool:
        """Whether the call only passes each child's output, unmodified, to the next child."""
        if not self.children:
            return False
        current_value = self.argument
        for child in self.children:
            if not _is_same_tensor(current_value, child.argument):
                return False
            current_value = child.output
        return not self.has_returned or _is_same_tensor(current_value, self.output)


def compute_layer_output(
    module: nn.Module, forward: Callable[[Tensor], object], layer: Layer, inputs: Tensor
) -> Tensor:
    """Run `forward` on `inputs` as far as `layer` of `module`, and return that layer's activations."""
    outputs: list[Tensor] = []
    with capture_layers(module, forward, [layer], lambda _, activations: outputs.append(activations)) as run_batch:
        run_batch(inputs)
    return outputs[0]


def trace_call_chain(runner: ModelRunner, layer: Layer, inputs: Tensor) -> list[StepFunction]:
    """Return the finest chain of functions whose composition maps the network's input to `layer`."""
    network = runner.model.module
    call_stack = [_ModuleCall(network, None)]  # a placeholder parent for the network's own call

    def push_call(module: nn.Module, args: tuple, kwargs: dict) -> None:
        has_single_argument = len(args) == 1 and not kwargs
        call = _ModuleCall(module, _attach_version(args[0]) if has_single_argument else None)
        call_stack[-1].children.append(call)
        call_stack.append(call)

    def pop_call(_module: nn.Module, _args: tuple, output: object) -> None:
        call = call_stack.pop()
        call.output = _attach_version(output)
        call.has_returned = True

    def iter_steps(call: _ModuleCall) -> Iterator[StepFunction]:
        if call.is_sequential:
            for child in call.children:
                yield from iter_steps(child)
        elif call.has_returned:
            yield call.module
        else:  # `layer` lies inside this call
            yield partial(compute_layer_output, network, call.module, layer)

    with contextlib.ExitStack() as hooks:
        for submodule in network.modules():
            hooks.enter_context(submodule.register_forward_pre_hook(push_call, with_kwargs=True))
            hooks.enter_context(submodule.register_forward_hook(pop_call))
        compute_layer_output(network, runner.forward, layer, inputs)
    return list(iter_steps(call_stack[0].children[0]))


def _attach_version(value: object) -> _VersionedTensor | None:
    return _VersionedTensor(value, value._version) if isinstance(value, Tensor) else None


def _is_same_tensor(first: _VersionedTensor | None, second: _VersionedTensor | None) -> bool:
    if first is None or second is None:
        return False
    return first.tensor is second.tensor and first.version == second.version
