"""The search for a network's tensors among the keys of a checkpoint."""

from collections import defaultdict
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from striate.model_zoo.architectures.heads import count_outputs
from striate.model_zoo.architectures.hub_networks import list_saved_names
from striate.model_zoo.state_dicts.reader import Checkpoint, get_view_key
from striate.model_zoo.state_dicts.torch_format import PickledObject, Storage

# What DataParallel, DistributedDataParallel, torch.compile, FSDP and activation checkpointing insert into keys.
WRAPPER_NAMES = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}


@dataclass(frozen=True)
class Match:
    """The network's tensors under one prefix of a checkpoint.

    Attributes:
        prefix: The start of their keys in the checkpoint, which is empty or ends with a dot.
        keys: The checkpoint's key for each of the network's keys that it has.
        output_counts: For each output layer that differs from the network's, its width, or 0 if it is absent.
        problems: Why the tensors do not fit the network. Empty if they do.
    """

    prefix: str
    keys: dict[str, str]
    output_counts: dict[str, int]
    problems: list[str]


def find_matches(module: nn.Module, checkpoint: Checkpoint) -> list[Match]:
    """Return a `Match` for each selected prefix under which `checkpoint` has any key of `module`."""
    state = module.state_dict()
    exact_names = list_saved_names(module) | {name: name for name in state}
    unwrapped_names = {strip_wrappers(name): state_key for name, state_key in exact_names.items()}
    keys_by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for key in checkpoint.entries:
        if not key.startswith(checkpoint.selected_prefix):
            continue
        parts = key.split(".")
        for index, part in enumerate(parts):
            name = ".".join(parts[index:])
            state_key = exact_names.get(name)
            # A leading wrapper stays in the prefix, where it tells an averaged copy from the live weights.
            if state_key is None and part not in WRAPPER_NAMES:
                state_key = unwrapped_names.get(strip_wrappers(name))
            if state_key is not None:
                keys_by_prefix[key.removesuffix(name)].setdefault(state_key, key)
    return [_check_match(module, state, checkpoint, prefix, keys) for prefix, keys in keys_by_prefix.items()]


def strip_wrappers(key: str) -> str:
    """Return `key` without the parts that are in `WRAPPER_NAMES`."""
    return ".".join(part for part in key.split(".") if part not in WRAPPER_NAMES)


def is_equal(first: object, second: object) -> bool:
    """Return whether two entries' values are equal. Tensors may differ in dtype."""
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.shape == second.shape and first.equal(second.to(first))
    return repr(first) == repr(second)


def _check_match(
    module: nn.Module, state: dict[str, object], checkpoint: Checkpoint, prefix: str, keys: dict[str, str]
) -> Match:
    """Compare the tensors that `keys` select with `state`, which is the `state_dict` of `module`."""
    values = {state_key: checkpoint.entries[key].value for state_key, key in keys.items()}
    problems = []

    # safetensors stores tied weights once.
    tied_keys: dict[object, str] = {}
    for state_key in values:
        first_key = tied_keys.setdefault(get_view_key(state[state_key]) or state_key, state_key)
        if first_key != state_key and not is_equal(values[first_key], values[state_key]):
            problems.append(f"{first_key} and {state_key} differ, but are tied in the network")
    for state_key in state.keys() - values.keys():
        if get_view_key(state[state_key]) in tied_keys:
            values[state_key] = values[tied_keys[get_view_key(state[state_key])]]

    shapes = {state_key: tuple(value.shape) for state_key, value in values.items() if isinstance(value, Tensor)}
    output_counts = count_outputs(module, shapes)
    absent_prefixes = tuple(f"{path}." for path, width in output_counts.items() if width == 0)
    for state_key, expected in state.items():
        if state_key in values:
            output_count = output_counts.get(state_key.rpartition(".")[0])
            problems += _compare_values(state_key, values[state_key], expected, output_count)
        elif not state_key.startswith(absent_prefixes) and not state_key.endswith("num_batches_tracked"):
            problems.append(f"{state_key} is missing")
    return Match(prefix, keys, output_counts, problems)


def _compare_values(key: str, actual: object, expected: object, output_count: int | None) -> list[str]:
    """Return why `actual` cannot be loaded in place of `expected`. `output_count` overrides its first dimension."""
    if isinstance(actual, Storage | PickledObject):
        return [f"{key} is not a dense tensor"]
    if not isinstance(expected, Tensor) or is_lazy(expected) or key.endswith("_extra_state"):
        return []
    assert isinstance(actual, Tensor)
    expected_shape = tuple(expected.shape)
    if output_count:
        expected_shape = (output_count, *expected_shape[1:])
    if tuple(actual.shape) != expected_shape:
        return [f"{key} is {tuple(actual.shape)}, but the network needs {expected_shape}"]
    return []
