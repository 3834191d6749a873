"""Loading of a checkpoint into a network, such that each of its tensors is loaded, reported or refused."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from striate.model_zoo.architectures.heads import has_head, replace_heads
from striate.model_zoo.state_dicts.matching import Match, find_matches, is_equal, strip_wrappers
from striate.model_zoo.state_dicts.reader import TOP_LEVEL_SELECTOR, Checkpoint, get_view_key
from striate.model_zoo.state_dicts.tensor_roles import is_counter, is_head, is_logged_value, is_training_state
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.progress import log_status

MAX_LISTED_NAMES = 4
TRAINING_STATE = "training state"
HEAD = "a head that the network lacks"
BUILD_FIX = "Build the network that was trained in a function, and name it as file.py:function."


@dataclass(frozen=True)
class UnusedTensor:
    """A tensor of the checkpoint that is not loaded.

    Attributes:
        key: Its key in the checkpoint.
        group: The start of `key`, up to the first part that the network's prefix lacks.
        reason: Why it cannot affect the network's output, or None if it can.
    """

    key: str
    group: str
    reason: str | None


def can_load(module: nn.Module, checkpoint: Checkpoint) -> bool:
    """Return whether `checkpoint` has every tensor of `module`, in the right shape."""
    return any(not match.problems for match in find_matches(module, checkpoint))


def load_tensors(module: nn.Module, checkpoint: Checkpoint) -> dict[str, int]:
    """Load `checkpoint` into `module`, and report on stderr each tensor that is not loaded.

    Returns:
        The width of each output layer that was replaced to fit the checkpoint, by its path; 0 if it was removed.

    Raises:
        StriateError: If no set of tensors fits, if several different sets fit, or if a tensor that would not be loaded
            could affect the output. `module` is then unchanged.
    """
    match, other_matches = _choose_match(find_matches(module, checkpoint), checkpoint)
    unused_tensors = _classify_unused(module, checkpoint, match, other_matches)
    fix = BUILD_FIX
    if not any(tensor.key.startswith(match.prefix) for tensor in unused_tensors if tensor.reason is None):
        fix += f" If they do not affect its output, set `weights` to {_format_selection(checkpoint, match)}."
    check_unused(checkpoint.path, unused_tensors, fix)

    replace_heads(module, match.output_counts)
    state = module.state_dict()  # updated in place, which keeps the version numbers that some modules require
    state.update({state_key: checkpoint.entries[key].value for state_key, key in match.keys.items()})
    with wrap_errors(f"Cannot load the weights in {checkpoint.path}", BUILD_FIX):
        module.load_state_dict(state)

    for path, output_count in match.output_counts.items():
        if output_count == 0:
            log_status(f"{checkpoint.path} has no weights for the head ({path}), so the network has no logits.")
        else:
            log_status(f"{checkpoint.path} has {output_count:,} outputs, so the head ({path}) was resized.")
    report_unused(checkpoint.path, unused_tensors)
    return match.output_counts


def check_unused(path: Path, unused_tensors: Sequence[UnusedTensor], fix: str = BUILD_FIX) -> None:
    """Raise if any of `unused_tensors`, from the checkpoint at `path`, could affect the network's output."""
    problems = [f"{tensor.key} is not in the network" for tensor in unused_tensors if tensor.reason is None]
    if problems:
        raise StriateError(
            f"{path} holds tensors that could change the network's output: {_format_truncated(problems, '; ')}. {fix}"
        )


def report_unused(path: Path, unused_tensors: Sequence[UnusedTensor]) -> None:
    """Print the groups of tensors at `path` that were not loaded, by reason."""
    descriptions = []
    for reason in dict.fromkeys(tensor.reason for tensor in unused_tensors):
        tensor_counts = Counter(tensor.group for tensor in unused_tensors if tensor.reason == reason)
        groups = []
        for group, tensor_count in tensor_counts.items():
            groups.append(group if tensor_count == 1 else f"{group} ({tensor_count:,} tensors)")
        descriptions.append(f"{reason}: {', '.join(groups)}")
    if descriptions:
        log_status(f"Not loaded from {path}: {'; '.join(descriptions)}.")


def _format_truncated(items: Iterable[str], separator: str = ", ") -> str:
    """Join the first `MAX_LISTED_NAMES` of `items`, and count the rest."""
    items = list(items)
    remainder = len(items) - MAX_LISTED_NAMES
    if remainder > 0:
        items = [*items[:MAX_LISTED_NAMES], f"and {remainder:,} more"]
    return separator.join(items)


def _choose_match(matches: Sequence[Match], checkpoint: Checkpoint) -> tuple[Match, list[Match]]:
    """Return the set of tensors to load, and the other sets that fit."""
    complete_matches = [match for match in matches if not match.problems]
    if not complete_matches:
        raise _make_mismatch_error(matches, checkpoint)
    complete_matches.sort(key=lambda match: -len(match.keys))
    selected_match = complete_matches[0]
    is_selected = False
    for match in complete_matches:
        if checkpoint.selector and match.prefix == checkpoint.selected_prefix:
            selected_match, is_selected = match, True
    other_matches = [match for match in complete_matches if match is not selected_match]
    if not is_selected and not all(_is_copy(match, selected_match, checkpoint) for match in other_matches):
        choices = " or ".join(_format_selection(checkpoint, match) for match in complete_matches)
        raise StriateError(
            f"{checkpoint.path} holds {len(complete_matches)} sets of weights that fit the network and differ, such as "
            f"live and averaged ones. Choose one with `weights`: {choices}."
        )
    return selected_match, other_matches


def _is_copy(match: Match, original: Match, checkpoint: Checkpoint) -> bool:
    """Return whether each tensor of `match` equals that of `original`, ignoring batch-norm counters."""
    for state_key, key in match.keys.items():
        if state_key.endswith("num_batches_tracked"):
            continue
        if state_key not in original.keys:
            return False
        if not is_equal(checkpoint.entries[key].value, checkpoint.entries[original.keys[state_key]].value):
            return False
    return True


def _make_mismatch_error(matches: Sequence[Match], checkpoint: Checkpoint) -> StriateError:
    """Return the error for a checkpoint without a complete match, with the problems of the closest one."""
    problem = f"The weights in {checkpoint.path} do not fit the network"
    if matches:
        nearest = min(matches, key=lambda match: len(match.problems))
        return StriateError(f"{problem}: {_format_truncated(nearest.problems, '; ')}. {BUILD_FIX}")
    if any("_parameters" in key.split(".") for key in checkpoint.entries):
        return StriateError(
            f"{checkpoint.path} holds a pickled module, and striate runs no code from a file. "
            "Save its weights with torch.save(module.state_dict(), FILE)."
        )
    keys = [key for key in checkpoint.entries if key.startswith(checkpoint.selected_prefix)]
    return StriateError(f"{problem}, which has none of the keys {_format_truncated(keys)}. {BUILD_FIX}")


def _classify_unused(
    module: nn.Module, checkpoint: Checkpoint, match: Match, other_matches: Sequence[Match]
) -> list[UnusedTensor]:
    """Return each entry of `checkpoint` that `match` does not load, with the reason why that is harmless."""
    entries = checkpoint.entries
    loaded_keys = set(match.keys.values())
    loaded_views = {get_view_key(entries[key].value) for key in loaded_keys} - {None}
    loaded_containers = {entries[key].container for key in loaded_keys}
    other_set_keys: set[str] = set()
    for other_match in other_matches:
        other_set_keys.update(other_match.keys.values())
    buffers = _list_unsaved_buffers(module)
    child_names = {strip_wrappers(key).partition(".")[0] for key in match.keys}
    absent_heads = tuple(
        f"{strip_wrappers(path)}." for path, output_count in match.output_counts.items() if output_count == 0
    )
    is_backbone = bool(absent_heads) or not has_head(module)

    def find_reason(key: str, name: str) -> str | None:
        entry = entries[key]
        is_under_prefix = key.startswith(match.prefix)
        if not key.startswith(checkpoint.selected_prefix):
            return "not selected"
        if key in other_set_keys:
            return "another set of the weights"
        # Older libraries and pickled copies of the network hold constants that it computes, such as position indices.
        is_constant = (is_under_prefix or "._buffers." in key) and any(
            is_equal(buffer, entry.value) for buffer in buffers[key.rpartition(".")[2]]
        )
        if is_constant or get_view_key(entry.value) in loaded_views:
            return "equal to a tensor of the network"
        if is_training_state(name, entry.value) or is_counter(name, entry.value):
            return TRAINING_STATE
        is_standalone = not entry.is_module_state and entry.container not in loaded_containers
        if is_standalone and is_logged_value(name, entry.value):
            return TRAINING_STATE
        is_separate = not is_under_prefix or name.partition(".")[0] not in child_names
        if (is_under_prefix and name.startswith(absent_heads)) or (is_backbone and is_separate and is_head(name)):
            return HEAD
        return None

    unused_tensors = []
    for key in entries:
        if key in loaded_keys:
            continue
        shared_prefix = os.path.commonprefix([key, match.prefix])
        shared_prefix = shared_prefix[: shared_prefix.rfind(".") + 1]
        name = key.removeprefix(shared_prefix)
        group = shared_prefix + name.partition(".")[0]
        unused_tensors.append(UnusedTensor(key, group, find_reason(key, strip_wrappers(name))))
    return unused_tensors


def _list_unsaved_buffers(module: nn.Module) -> defaultdict[str, list[Tensor]]:
    """Return the buffers that `module` leaves out of its `state_dict`, by the last part of their names."""
    state_keys = module.state_dict().keys()
    buffers = defaultdict(list)
    for name, buffer in module.named_buffers():
        if name not in state_keys:
            buffers[name.rpartition(".")[2]].append(buffer)
    return buffers


def _format_selection(checkpoint: Checkpoint, match: Match) -> str:
    """Return the shell-quoted PATH#KEY that selects `match`."""
    selector = match.prefix.removesuffix(".") or TOP_LEVEL_SELECTOR
    return shlex.quote(f"{checkpoint.path}#{selector}")
