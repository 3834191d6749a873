"""The part of a plugin that comes from a user's file.py:function."""

import contextlib
import pkgutil
from collections.abc import Callable
from typing import Any
from unittest import mock

from striate.brainscore.submission.plugin_files import PluginFiles
from striate.brainscore.submission.vendoring import collect_script_imports
from striate.model_zoo.model import ScriptFiles
from striate.model_zoo.sources.script import ScriptSource

CHECKPOINT_READERS = ("torch.load", "safetensors.torch.load_file", "torch.hub.load_state_dict_from_url")


def collect_script_files(script: ScriptFiles) -> PluginFiles:
    """Return the user's code, unchanged, and the parts of striate that it imports."""
    files = {path.relative_to(script.directory).as_posix(): path.read_bytes() for path in script.code_paths}
    return files | collect_script_imports(files.values())


def find_checkpoint_readers(script: ScriptFiles) -> list[str]:
    """Run the user's function, and return those of `CHECKPOINT_READERS` that it calls."""
    called_names = set()

    def create_spy(reader_name: str) -> Callable[..., Any]:
        read_checkpoint = pkgutil.resolve_name(reader_name)

        def record_call(*arguments: Any, **keywords: Any) -> Any:
            called_names.add(reader_name)
            return read_checkpoint(*arguments, **keywords)

        return record_call

    with contextlib.ExitStack() as stack:
        for reader_name in CHECKPOINT_READERS:
            stack.enter_context(mock.patch(reader_name, create_spy(reader_name)))
        ScriptSource().load(f"{script.code_paths[0]}:{script.function_name}")
    return sorted(called_names)
