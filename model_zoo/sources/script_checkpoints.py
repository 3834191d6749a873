"""Checkpoints of a file.py:function architecture, as models.

A checkpoint may come from anyone, so its header never selects the code to run. Instead, `striate train` records in the
user's data directory which function the user named for that exact file, with the hashes of its source files.
"""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.checkpoints import CheckpointSource
from striate.model_zoo.sources.overrides import ModelOverrides
from striate.model_zoo.sources.script import ScriptSource
from striate.model_zoo.utils.checkpoint_header import is_script_checkpoint
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_file, hash_files, hash_json
from striate.model_zoo.utils.storage import Json, get_data_path, read_cache_entry, write_json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model


class ScriptCheckpointSource(ModelSource):
    """Checkpoints that this user trained from a function whose source files have not changed since."""

    name = "script-checkpoint"
    form = CheckpointSource.form
    runs_code = True

    @override
    def matches_name(self, name: str) -> bool:
        return CheckpointSource().matches_name(name) and is_script_checkpoint(Path(name).expanduser())

    @override
    def load(self, name: str) -> "Model":
        path = Path(name).expanduser()
        model = ScriptSource().load(_find_recorded_script(path))
        return replace(ModelOverrides(weights=path).apply(model, in_place=True), name=name)

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        return ScriptSource().get_export_settings(name, model)


def record_script(checkpoint_path: Path, script_name: str, code_hashes: Mapping[str, str | None]) -> None:
    """Record that the user trained a checkpoint from the absolute file.py:function `script_name`.

    Args:
        checkpoint_path: The checkpoint, which is identified by its content and so may be moved.
        script_name: The function that builds its network.
        code_hashes: The hash of each source file when training began, by its absolute path.
    """
    write_json(_get_record_path(checkpoint_path), {"script": script_name, "code_hashes": code_hashes})


def _get_record_path(checkpoint_path: Path) -> Path:
    # The home directory separates the records of users who share STRIATE_CACHE.
    key = hash_json(hash_file(checkpoint_path), str(Path.home()))
    return get_data_path("trained_scripts", f"{key}.json")


def _find_recorded_script(checkpoint_path: Path) -> str:
    """Return the file.py:function that the user named for this checkpoint, or raise if it is unknown or has changed."""
    from striate.model_zoo.checkpoint import read_checkpoint_content

    record = read_cache_entry(_get_record_path(checkpoint_path))
    if record is None:
        _, metadata = read_checkpoint_content(checkpoint_path)
        model_name = shlex.quote(f"{metadata.script_name}+{checkpoint_path}")
        raise StriateError(
            f"{checkpoint_path} needs the code {metadata.script_name!r}, which a checkpoint may not run by itself. "
            f"If you have that file and trust it, use the model name {model_name}."
        )
    current_hashes = hash_files(map(Path, record["code_hashes"]))
    changed_paths = [path for path, digest in record["code_hashes"].items() if current_hashes[path] != digest]
    if changed_paths:
        model_name = shlex.quote(f"{record['script']}+{checkpoint_path}")
        raise StriateError(
            f"{', '.join(changed_paths)} changed or moved after {checkpoint_path} was trained. If the function still "
            f"builds the same network, name it with the weights, as in {model_name}."
        )
    return record["script"]
