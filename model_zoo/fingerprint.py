"""The fingerprint of a user's module or preprocessing: a hash of its object graph and of the user's code in it.

Responses to probe images cannot identify a model: an edit may affect only other images, and the responses depend on
the processor. The object graph is traversed instead. A function is hashed by its bytecode, which is what runs, and not
by its source file, which may have been edited since the import.

Fingerprints are part of stored result ids. The order of traversal and every string that is hashed must stay the same.
"""

import copyreg
import dis
import hashlib
import logging
import os
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from striate.model_zoo.utils.code_origin import KNOWN_PACKAGES, is_installed_file, is_user_module
from striate.model_zoo.utils.hashing import hash_array, hash_tensors
from striate.model_zoo.utils.module_snapshot import read_script_attributes
from striate.model_zoo.utils.versions import hash_package

# Code that uses these may depend on state that is not reachable in the object graph.
DYNAMIC_LOOKUP_NAMES = {"environ", "getenv", "import_module"}
DYNAMIC_LOOKUP_BUILTINS = {"globals", "eval", "exec", "__import__"}
# Internal attributes of Python and torch, and those that are set while a model runs.
IGNORED_ATTRIBUTES = {
    "training",
    "_abc_impl",
    "_compiled_call_impl",
    "_non_persistent_buffers_set",
    "__annotations__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__orig_bases__",
    "__parameters__",
    "__slotnames__",
    "__weakref__",
}
# A module from `load_model` holds an instance of this class, whose name is therefore part of stored result ids.
STORED_CLASS_NAMES = {"CheckpointMetadata": "Blueprint"}
# Values of these types are hashed by their `repr`.
ATOMIC_TYPES = (
    types.NoneType,
    types.EllipsisType,
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    torch.dtype,
    torch.memory_format,
)


@dataclass(frozen=True)
class Fingerprint:
    """The hash of an object graph.

    Attributes:
        digest: The SHA-256 digest, in hexadecimal.
        unhashable_reasons: A description of each object or lookup that could not be hashed. If there is any, equal
            digests do not imply equal behaviour.
    """

    digest: str
    unhashable_reasons: list[str]


def compute_fingerprint(root: object, skipped_tensors: Iterable[object] = ()) -> Fingerprint:
    """Hash `root` and all that it refers to, except the values of `skipped_tensors`, which the caller hashes."""
    hasher = _ObjectGraphHasher(skipped_tensors)
    hasher.traverse_graph(root)
    return Fingerprint(hasher.digest.hexdigest(), sorted(hasher.unhashable_reasons))


def list_library_files(module: nn.Module) -> set[Path]:
    """Return the installed source files that define the classes of `module` and its submodules.

    The library's version does not identify them, because users edit installed libraries in place.
    """
    classes: set[type] = set()
    for submodule in module.modules():
        classes.update(type(submodule).__mro__)
    paths = set()
    for module_class in classes:
        path = getattr(sys.modules.get(module_class.__module__), "__file__", None)
        if path and is_installed_file(path):
            paths.add(Path(path))
    return paths


class _ObjectGraphHasher:
    """A depth-first traversal that expands each object into its components, and hashes the atomic values."""

    def __init__(self, skipped_tensors: Iterable[object]) -> None:
        self.digest = hashlib.sha256()
        self.unhashable_reasons: set[str] = set()
        self._skipped_tensor_ids = {id(tensor) for tensor in skipped_tensors}
        # The visit index of each object, by id. The object is retained too, so that its id is not reused.
        self._visited: dict[int, tuple[int, object]] = {}

    def traverse_graph(self, root: object) -> None:
        """Add `root` and every object that it refers to to `digest`."""
        stack = [root]  # a deep network would exceed the recursion limit
        while stack:
            value = stack.pop()
            if type(value) in ATOMIC_TYPES:
                self._update_digest(value)
            elif id(value) in self._visited:
                visit_index, _ = self._visited[id(value)]
                self._update_digest("again", visit_index)
            else:
                # Whether equal constants are the same object depends on the compiler, and must not affect the hash.
                if type(value) not in (tuple, frozenset):
                    self._visited[id(value)] = len(self._visited), value
                components = self._expand_value(value)
                self._update_digest(len(components))
                stack += components

    def _update_digest(self, *tokens: object) -> None:
        self.digest.update(repr(tokens).encode())

    def _expand_value(self, value: object) -> list[object]:
        """Return the components that determine the behaviour of `value`."""
        match value:
            case Tensor() if id(value) in self._skipped_tensor_ids:
                return ["weight"]
            case Tensor():
                return [_hash_tensor(value)]
            case np.ndarray() if not value.dtype.hasobject:
                return [hash_array(value)]
            case torch.device() | logging.Logger():
                return [type(value).__name__]
            case torch.jit.ScriptModule():
                return _expand_script_module(value)
            case torch.jit.ScriptFunction():
                return [value.code]
            case nn.Module():
                return [type(value), _collect_module_attributes(value)]
            case types.ModuleType():
                return _expand_python_module(value)
            case types.FunctionType():
                return self._expand_function(value)
            case types.CodeType():
                return _expand_code(value)
            case type():
                return _expand_class(value)
            case types.MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case types.MemberDescriptorType() | types.GetSetDescriptorType():
                return [value.__name__]
            case types.BuiltinFunctionType() if not isinstance(value.__self__, Tensor | dict | list | np.ndarray):
                return self._expand_builtin_function(value)
            case os.PathLike():
                return [os.fspath(value)]
            case list() | tuple() if type(value) in (list, tuple):
                return [type(value).__name__, *value]
            case dict() | types.MappingProxyType() if type(value) in (dict, types.MappingProxyType):
                return ["dict", *value.items()]
            case set() | frozenset():
                return self._expand_set(value)
        return self._expand_instance(value)

    def _expand_set(self, members: Iterable[object]) -> list[object]:
        """Return the sorted digests of `members`, because a set's iteration order differs between processes."""
        digests = []
        for member in members:
            fingerprint = compute_fingerprint(member)
            digests.append(fingerprint.digest)
            self.unhashable_reasons.update(fingerprint.unhashable_reasons)
        return ["set", *sorted(digests)]

    def _expand_instance(self, instance: object) -> list[object]:
        """Return the class of `instance` and the state that pickle would store for it."""
        instance_class = type(instance)
        try:
            reducer = copyreg.dispatch_table.get(instance_class)
            reduction = reducer(instance) if reducer else instance.__reduce_ex__(4)
        except Exception:  # a reducer may raise any type
            self.unhashable_reasons.add(f"a {instance_class.__name__}")
            return [instance_class]
        if isinstance(reduction, str):  # a global that is pickled by name, such as a function under `lru_cache`
            return [reduction, instance_class, getattr(instance, "__wrapped__", None)]
        components: list[object] = [instance_class]
        for component in reduction:
            components.append(list(component) if isinstance(component, Iterator) else component)
        return components

    def _expand_builtin_function(self, function: types.BuiltinFunctionType) -> list[object]:
        library_id = _identify_library(function.__module__ or type(function.__self__).__module__)
        if library_id is None:
            self.unhashable_reasons.add(f"the compiled function {function.__name__}")
        return [library_id, function.__qualname__]

    def _expand_function(self, function: types.FunctionType) -> list[object]:
        """Return a library function's name and closure, or a user function's code and all that it refers to."""
        empty_cell = types.CellType()
        closure_values = [cell.cell_contents for cell in function.__closure__ or () if cell != empty_cell]
        library_id = _identify_library(function.__globals__.get("__name__"))
        if library_id:  # the closure may hold a user's function, as that of `torch.no_grad()` does
            return [library_id, function.__qualname__, closure_values]
        return [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            closure_values,
            self._collect_references(function),
        ]

    def _collect_references(self, function: types.FunctionType) -> dict[str, object]:
        """Return the globals that `function` reads and the modules that it imports, and record its dynamic lookups."""
        references: dict[str, object] = {}
        dynamic_lookups: set[str] = set()
        for code in _iter_code_objects(function.__code__):
            dynamic_lookups |= DYNAMIC_LOOKUP_NAMES.intersection(code.co_names)
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                    references[name] = function.__globals__[name]
                elif instruction.opname == "LOAD_GLOBAL" and name in DYNAMIC_LOOKUP_BUILTINS:
                    dynamic_lookups.add(name)
                elif instruction.opname == "IMPORT_NAME" and name.partition(".")[0] not in KNOWN_PACKAGES:
                    relative_import_name = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
                    references[f"import {name}"] = [sys.modules.get(name), sys.modules.get(relative_import_name)]
        if function.__name__ != "__init__":  # what a constructor read is hashed as the state of its instance
            self.unhashable_reasons.update(f"{name} in {function.__qualname__}" for name in dynamic_lookups)
        return references


def _identify_library(module_name: str | None) -> str | None:
    """Return the name or hash of the package that holds `module_name`, or None for user code, which is traversed."""
    if is_user_module(module_name):
        return None
    package = str(module_name).partition(".")[0]
    if package in KNOWN_PACKAGES:
        return package
    return hash_package(package)


def _hash_tensor(tensor: Tensor) -> str:
    # Hash a copy, because torch refuses to resize a tensor that NumPy has read.
    dense_copy = tensor.dequantize() if tensor.is_quantized else tensor.to_dense().clone()
    return hash_tensors({"": dense_copy})


def _collect_module_attributes(module: nn.Module) -> dict[str, object]:
    """Return the instance attributes of `module` that can affect its output."""
    attributes: dict[str, object] = {}
    for name, value in vars(module).items():
        is_hook_registry = name.startswith("_") and "_hooks" in name and isinstance(value, dict)
        if is_hook_registry:
            if value:  # the keys come from a process-wide counter, so only the hooks are hashed
                attributes[name] = list(value.values())
        elif name not in IGNORED_ATTRIBUTES:
            attributes[name] = value
    return attributes


def _expand_script_module(module: torch.jit.ScriptModule) -> list[object]:
    """Return the code and constants of `forward`, the submodules, and the attributes and methods in TorchScript."""
    forward_code = getattr(module, "code", "")
    _, constants = getattr(module, "code_with_constants", ("", None))
    attributes = read_script_attributes(module)
    attributes.pop("training", None)
    method_code = {name: module._c._get_method(name).code for name in module._c._method_names()}
    return [[forward_code, constants], dict(module.named_children()), attributes | method_code]


def _expand_python_module(module: types.ModuleType) -> list[object]:
    library_id = _identify_library(module.__name__)
    if library_id:
        return [library_id, module.__name__]
    return [{name: value for name, value in vars(module).items() if not name.startswith("__")}]


def _expand_code(code: types.CodeType) -> list[object]:
    """Return the fields of `code` that determine its behaviour, which excludes its file name and line numbers."""
    layout = code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable
    return [code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_freevars, layout]


def _expand_class(cls: type) -> list[object]:
    """Return a user class's bases and members, or a library class's name and the user's monkey patches of it."""
    library_id = _identify_library(cls.__module__)
    if library_id is None:
        members = {name: value for name, value in vars(cls).items() if name not in IGNORED_ATTRIBUTES}
        return [cls.__bases__, members]
    patched_methods = []
    for base in cls.__mro__:
        for member in vars(base).values():
            if _is_user_function(member) and member.__module__ != cls.__module__:
                patched_methods.append(member)
    class_name = STORED_CLASS_NAMES.get(cls.__qualname__, cls.__qualname__)
    return [library_id, class_name, patched_methods]


def _is_user_function(value: object) -> bool:
    return isinstance(value, types.FunctionType) and is_user_module(value.__globals__.get("__name__"))


def _iter_code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and the code of each function, class and comprehension that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iter_code_objects(constant)
