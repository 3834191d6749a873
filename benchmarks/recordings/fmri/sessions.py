"""The pairing of each session's betas with its mask and its table of volumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.recordings.fmri.betas import BetaSource
from striate.benchmarks.recordings.fmri.map_files import get_stem, is_map_source, open_maps
from striate.benchmarks.recordings.readers.side_input import SIDE_INPUT_SUFFIXES
from striate.benchmarks.recordings.readers.source_files import list_directory, name_files
from striate.benchmarks.recordings.spaces import MAP_SUFFIXES
from striate.model_zoo.utils.errors import StriateError


def pair_beta_sources(responses: Any, mask: Any, volumes: Any) -> dict[str, BetaSource]:
    """Return each session's inputs by its name. A single session has no name.

    `mask` and `volumes` each apply to all sessions, or are a list or a dict like `responses`.
    """
    files = _name_sources(responses, mask)
    has_one_volume = (len(open_maps(file, "responses").names) == 1 for file in files.values())
    if len(files) > 1 and not isinstance(responses, Mapping) and all(has_one_volume):
        return {"": BetaSource(files, mask, volumes)}
    names = list(files)
    masks = _distribute_option(mask, "mask", responses, names)
    tables = _distribute_option(volumes, "volumes", responses, names)
    return {name: BetaSource({name: files[name]}, masks[name], tables[name]) for name in names}


def _name_sources(responses: Any, mask: Any) -> dict[str, Any]:
    """Return the paths or nibabel images of `responses` by name. A directory's mask is not among them."""
    if isinstance(responses, Mapping) and responses:
        return {str(name): source for name, source in responses.items()}
    if isinstance(responses, str | Path) and Path(responses).expanduser().is_dir():
        mask_path = Path(mask).expanduser().resolve() if isinstance(mask, str | Path) else None
        paths = list_directory(Path(responses).expanduser(), MAP_SUFFIXES, "responses")
        responses = [path for path in paths if path.resolve() != mask_path]
    if not isinstance(responses, list | tuple) or not responses:
        return {"": responses}
    if all(isinstance(source, str | Path) for source in responses):
        return name_files([Path(path).expanduser() for path in responses], "responses", get_stem)
    return {str(number): source for number, source in enumerate(responses, start=1)}


def _distribute_option(value: Any, parameter: str, responses: Any, names: list[str]) -> dict[str, Any]:
    """Return each session's part of the option `parameter`."""
    if isinstance(value, Mapping) and isinstance(responses, Mapping) and set(map(str, value)) & set(names):
        parts = {str(name): part for name, part in value.items()}
        if parts.keys() != set(names):
            raise StriateError(f"`{parameter}` must have the keys of `responses`, {names}; got {list(parts)}.")
        return parts
    if not isinstance(value, list | tuple) or not all(map(_is_complete_input, value)):
        return dict.fromkeys(names, value)
    if len(value) == 1:
        return dict.fromkeys(names, value[0])
    if not isinstance(responses, list | tuple) or len(value) != len(names):
        raise StriateError(
            f"`{parameter}` has {len(value)} entries, so `responses` must list {len(value)} files, in the same order."
        )
    return dict(zip(names, value, strict=True))


def _is_complete_input(item: Any) -> bool:
    """Return whether an element of a list is a mask or a table, and not the name of one volume's image."""
    if isinstance(item, str | Path):
        return is_map_source(item) or Path(item).suffix.lower() in SIDE_INPUT_SUFFIXES
    return is_map_source(item) or hasattr(item, "columns") or isinstance(item, list | tuple) or np.ndim(item) > 0
