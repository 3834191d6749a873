"""Conversion of a checkpoint file or directory to one flat mapping from dotted keys to tensors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
from torch import Tensor

from striate.model_zoo.architectures.hub_networks import read_shard_index
from striate.model_zoo.state_dicts.paths import (
    INDEX_SUFFIX,
    MODEL_OR_INDEX_NAMES,
    list_weight_files,
    report_unread_files,
    split_selector,
)
from striate.model_zoo.state_dicts.torch_format import (
    PARAMETER_FUNCTIONS,
    PickledObject,
    Storage,
    build_tensor,
    read_torch_file,
)
from striate.model_zoo.utils.checkpoint_header import is_script_checkpoint
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors

EXTRA_STATE_NAME = "_extra_state"  # torch's key for what a module's `get_extra_state` returns
NUMPY_SCALAR_NAME = "core.multiarray.scalar"
TOP_LEVEL_SELECTOR = "."
MAX_ENTRY_COUNT = 2_000_000
MAX_DEPTH = 100
READ_FIX = "striate runs no code from a file. Save the weights with torch.save(module.state_dict(), FILE)."


@dataclass(frozen=True)
class Entry:
    """One tensor of a checkpoint.

    Attributes:
        value: The tensor, a `Storage` for a sparse or quantized one, or a module's extra state.
        container: The dotted key of the mapping that holds it.
        is_module_state: Whether the file marks it as a parameter, or as part of a module's `state_dict`.
    """

    value: object
    container: str = ""
    is_module_state: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """Every tensor of a checkpoint.

    Attributes:
        path: The file or directory.
        selector: The KEY of PATH#KEY, which limits loading to the entries under it.
        entries: The tensors by dotted key. Nested mappings, lists and attributes all add a part to the key.
    """

    path: Path
    selector: str | None
    entries: dict[str, Entry]

    @property
    def selected_prefix(self) -> str:
        """The start of every selected key."""
        if not self.selector or self.selector == TOP_LEVEL_SELECTOR:
            return ""
        return self.selector.removesuffix(".") + "."


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Read a file, a shard index or a model directory, each with an optional #KEY."""
    path, selector = split_selector(source)
    files = _list_parts(path)
    entries: dict[str, Entry] = {}
    for name, file_path in files.items():
        prefix = f"{name}." if len(files) > 1 else ""
        entries |= _add_prefix(prefix, _read_entries(file_path))
    if path.is_dir():
        report_unread_files(path, list_checkpoint_paths(path))
    if not entries:
        raise StriateError(f"{path} holds no state_dict. Save one with torch.save(module.state_dict(), FILE).")
    checkpoint = Checkpoint(path, selector, entries)
    if not any(key.startswith(checkpoint.selected_prefix) for key in entries):
        raise make_unknown_name_error(f"key in {path}", str(selector), _list_selectors(entries))
    return checkpoint


def _list_selectors(keys: Iterable[str]) -> list[str]:
    """Return the sorted prefixes of `keys` that have one or two parts."""
    selectors = set()
    for key in keys:
        container_parts = key.split(".")[:-1]
        selectors.add(".".join(container_parts[:1]))
        selectors.add(".".join(container_parts[:2]))
    return sorted(selectors - {""})


def list_checkpoint_paths(source: str | Path) -> list[Path]:
    """Return the directory and the files that `read_checkpoint` depends on for `source`."""
    path, _ = split_selector(source)
    paths = [path]
    for file_path in _list_parts(path).values():
        paths += [file_path, *_list_shards(file_path)]
    return list(dict.fromkeys(paths))


def _list_parts(path: Path) -> dict[str, Path]:
    """Return the files of the checkpoint at `path`, by the name under which their keys appear."""
    if not path.is_dir():
        return {"": path}
    paths = list_weight_files(path)
    # These are one model in alternative formats, of which transformers and timm read the first.
    alternatives = [path / name for name in MODEL_OR_INDEX_NAMES]
    model_paths = [file_path for file_path in alternatives if file_path in paths]
    parts = {"model": model_paths[0]} if model_paths else {}
    for file_path in paths:
        if file_path not in model_paths:
            name = file_path.name.partition(".")[0]
            parts[file_path.name.replace(".", "_") if name in parts else name] = file_path
    return parts


def _list_shards(path: Path) -> list[Path]:
    """Return the shards that the index at `path` lists, or `path` alone if it is not an index."""
    if not path.name.endswith(INDEX_SUFFIX):
        return [path]
    with wrap_errors(f"Cannot read the shard index {path}", "Save the model again."):
        return read_shard_index(path)


def _read_entries(path: Path) -> dict[str, Entry]:
    """Return the tensors of the file at `path`, or of all its shards if it is an index."""
    entries: dict[str, Entry] = {}
    for shard_path in _list_shards(path):
        if not shard_path.is_file():
            raise StriateError(f"The checkpoint file {shard_path} does not exist. Copy or save the checkpoint again.")
        with wrap_errors(f"Cannot read the weights in {shard_path}", READ_FIX):
            # `striate train` writes safetensors under any name.
            if shard_path.suffix.lower() == ".safetensors" or is_script_checkpoint(shard_path):
                content: object = safetensors.torch.load_file(shard_path)
            else:
                content = read_torch_file(shard_path)
            _merge_entries(entries, _flatten_entries(content, {}, 0))
    return entries


def _flatten_entries(node: object, visited: dict[int, dict[str, Entry]], depth: int) -> dict[str, Entry]:
    """Return every tensor under `node` by its relative key. `visited` holds the result for each container, by id."""
    if id(node) in visited:
        return visited[id(node)]
    if depth > MAX_DEPTH:
        raise ValueError(f"its objects are nested more than {MAX_DEPTH} deep")
    visited[id(node)] = {}  # ends a cycle
    entries: dict[str, Entry] = {}
    is_state_dict = hasattr(node, "_metadata")
    for name, child in _iter_children(node):
        is_extra_state = name.rpartition(".")[2] == EXTRA_STATE_NAME
        value = _restore_extra_state(child) if is_extra_state else _restore_tensor(child)
        if value is not None or is_extra_state:
            is_parameter = isinstance(child, PickledObject) and child.qualified_name in PARAMETER_FUNCTIONS
            _merge_entries(entries, {name: Entry(value, "", is_state_dict or is_parameter)})
        elif isinstance(child, dict | list | tuple | PickledObject):
            child_entries = _flatten_entries(child, visited, depth + 1)
            prefix = f"{name}." if name else ""
            _merge_entries(entries, _add_prefix(prefix, child_entries))
    visited[id(node)] = entries
    return entries


def _iter_children(node: object) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each item, element and attribute of `node`. An empty name adds nothing to a key."""
    if isinstance(node, PickledObject):
        if not node.qualified_name.endswith(NUMPY_SCALAR_NAME):  # a log may hold millions, and none holds a tensor
            yield from (("", node.entries), ("", node.state), ("", node.arguments))
    elif isinstance(node, dict):
        for key, value in node.items():
            yield ("object" if isinstance(key, PickledObject) else str(key)), value
    elif isinstance(node, list | tuple):
        for index, value in enumerate(node):
            yield str(index), value


def _restore_tensor(node: object) -> Tensor | Storage | None:
    if isinstance(node, PickledObject):
        return build_tensor(node)
    return node if isinstance(node, Tensor | Storage) else None


def _restore_extra_state(node: object) -> object:
    """Return `node` with its tensors built, or a `PickledObject` if it holds any other object."""
    if isinstance(node, PickledObject):
        tensor = build_tensor(node)
        return node if tensor is None else tensor
    if not isinstance(node, dict | list | tuple):
        return node
    values = [_restore_extra_state(value) for _, value in _iter_children(node)]
    for value in values:
        if isinstance(value, PickledObject):
            return value
    if isinstance(node, dict):
        return dict(zip(node, values, strict=True))
    return type(node)(values)


def _add_prefix(prefix: str, entries: dict[str, Entry]) -> dict[str, Entry]:
    return {prefix + key: replace(entry, container=prefix + entry.container) for key, entry in entries.items()}


def _merge_entries(entries: dict[str, Entry], additions: dict[str, Entry]) -> None:
    """Add `additions` to `entries`. A different tensor under a key that is taken gets a new key, so none is lost."""
    for key, entry in additions.items():
        while key in entries and not is_same_tensor(entries[key].value, entry.value):
            key += "'"
        entries[key] = entry
    if len(entries) > MAX_ENTRY_COUNT:
        raise ValueError(f"it holds more than {MAX_ENTRY_COUNT:,} tensors")


def is_same_tensor(first: object, second: object) -> bool:
    """Return whether both are the same view of the same memory."""
    return first is second or (get_view_key(first) is not None and get_view_key(first) == get_view_key(second))


def get_view_key(value: object) -> tuple[object, ...] | None:
    """Return a key that is equal for tied tensors, or None if `value` is not a dense tensor with data."""
    if type(value) is not Tensor or value.is_sparse or not value.data_ptr():
        return None
    return value.data_ptr(), value.dtype, value.shape, value.stride()
