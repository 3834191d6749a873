"""file.py:function: a model that a function in the user's script builds."""

import contextlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.file_access_audit import record_opened_files
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model

# The local modules that the last script imported. They are evicted from `sys.modules` before the next script runs,
# which would otherwise receive them even if their files had changed.
_imported_local_modules: set[str] = set()


class ScriptSource(ModelSource):
    """Models from a function that returns an `nn.Module`, a `Model`, or a tuple of a `Model`'s arguments."""

    name = "script"
    form = "file.py:function"
    runs_code = True

    @override
    def matches_name(self, name: str) -> bool:
        return name.endswith(".py") or name.rpartition(":")[0].endswith(".py")

    @override
    def load(self, name: str, seed: int = 0) -> "Model":
        from striate.model_zoo.model import Model, ScriptFiles, wrap_module
        from striate.model_zoo.utils.devices import fork_rng

        script_path, function_name = _parse_script_name(name)
        with (
            wrap_errors(f"{name} failed"),
            fork_rng(seed),
            _reload_local_imports(script_path),
            record_opened_files() as opened_paths,
        ):
            return_value = _call_script_function(script_path, function_name)
        if isinstance(return_value, Model):
            model = return_value
        elif isinstance(return_value, tuple):
            model = Model(*return_value)
        else:
            model = wrap_module(return_value)
        code_paths = [script_path, *_find_local_modules(script_path).values()]
        script = ScriptFiles(function_name, code_paths, sorted(opened_paths))
        return replace(model, name=name, definition=None, files=None, script=script)

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        script = model.script
        assert script is not None
        script_path, *module_paths = script.code_paths
        module_names = []
        for path in module_paths:
            name_parts = path.relative_to(script.directory).with_suffix("").parts
            module_names.append(".".join(name_parts).removesuffix(".__init__"))
        settings: Json = {
            "kind": "function",
            "file": script_path.name,
            "function": script.function_name,
            "neighbours": module_names,
        }
        if model.blueprint and model.blueprint.base:
            settings["retrofit"] = model.blueprint.front_end_settings
        return settings


def _parse_script_name(name: str) -> tuple[Path, str]:
    """Split file.py:function into the script's absolute path and the function's name."""
    if name.endswith(".py"):
        raise StriateError(f"Name the function that builds the model, as in {name}:build_model.")
    file_name, _, function_name = name.rpartition(":")
    path = Path(file_name).expanduser().absolute()
    if not path.is_file():
        raise StriateError(f"{file_name} does not exist. Pass the path of the Python file that builds the model.")
    return path.parent.resolve() / path.name, function_name


def _call_script_function(script_path: Path, function_name: str) -> Any:
    """Execute the script as a new Python module, and return the result of calling `function_name` in it."""
    script_module = types.ModuleType(f"striate_user_{script_path.stem}")
    script_module.__file__ = str(script_path)
    sys.modules[script_module.__name__] = script_module
    code = compile(script_path.read_bytes(), script_path, "exec")
    exec(code, vars(script_module))
    function = getattr(script_module, function_name, None)
    if not callable(function):
        callable_names = [name for name, value in vars(script_module).items() if callable(value)]
        raise make_unknown_name_error(f"function in {script_path}", function_name, callable_names)
    return function()


@contextlib.contextmanager
def _reload_local_imports(script_path: Path) -> Iterator[None]:
    """Make the modules in the script's directory importable, and compile them from their current source files."""
    from unittest import mock

    directory = str(script_path.parent)
    if directory in sys.path:
        sys.path.remove(directory)
    sys.path.insert(0, directory)
    for module_name in _imported_local_modules:
        sys.modules.pop(module_name, None)
    importlib.invalidate_caches()
    preloaded_modules = set(sys.modules)
    loader_class = importlib.machinery.SourceFileLoader
    get_cached_code = loader_class.get_code

    def get_code(loader: importlib.machinery.SourceFileLoader, module_name: str) -> types.CodeType | None:
        if not _is_local_module(module_name, loader.path, script_path):
            return get_cached_code(loader, module_name)
        # Bypass the bytecode cache, which misses an edit that is made within the same second.
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    try:
        with mock.patch.object(loader_class, "get_code", get_code):
            yield
    finally:
        _imported_local_modules.clear()
        _imported_local_modules.update(_find_local_modules(script_path).keys() - preloaded_modules)


def _is_local_module(module_name: str, module_path: str, script_path: Path) -> bool:
    """Return whether `module_name` resolves to `module_path` from the script's directory.

    Comparing the name, and not only the directory, excludes the packages of a virtual environment in that directory.
    """
    if module_name == "__main__" or module_path == str(script_path):
        return False
    path_without_suffix = module_path.removesuffix(".py").removesuffix(f"{os.sep}__init__")
    return path_without_suffix == str(script_path.parent.joinpath(*module_name.split(".")))


def _find_local_modules(script_path: Path) -> dict[str, Path]:
    """Return the path of each imported module in the script's directory, by module name."""
    paths = {}
    for module_name, module in sys.modules.copy().items():
        module_path = getattr(module, "__dict__", {}).get("__file__")
        if module_path and _is_local_module(module_name, module_path, script_path):
            paths[module_name] = Path(module_path)
    return paths
