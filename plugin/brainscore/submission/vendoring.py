"""Copies of the striate modules that a plugin needs, found by following its imports."""

import ast
import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from striate.brainscore.submission.plugin_files import PluginFiles, render_template
from striate.model_zoo.catalogue import ZOO_DIRECTORY

ZOO_PACKAGE = "striate.model_zoo"
COPYABLE_PACKAGES = ("layers", "architectures")  # they import no part of striate but each other, by relative imports
# Modules that import no part of striate, by their names in the copy.
STANDALONE_MODULES = {
    "hashing": ZOO_DIRECTORY / "utils/hashing.py",
    "heads": ZOO_DIRECTORY / "architectures/heads.py",
    "hub_networks": ZOO_DIRECTORY / "architectures/hub_networks.py",
    "input_size": ZOO_DIRECTORY / "architectures/input_size.py",
    "layer_hooks": ZOO_DIRECTORY / "utils/layer_hooks.py",
    "preprocessing": ZOO_DIRECTORY / "preprocessing.py",
}
PUBLIC_NAME_MODULES = {"Preprocessing": "preprocessing", "add_divnorm": "architectures"}
COPY_DOCSTRING = '"""Copies of the parts of striate (MIT licence) that this model needs."""\n'


def collect_vendored_files(plugin_sources: Iterable[bytes]) -> PluginFiles:
    """Return the package `vendored`, with the modules that the plugin's own code in `plugin_sources` imports."""
    names = [name for source in plugin_sources for name in list_referenced_names(source, "plugin")]
    files = _copy_modules(_select_members(names, "plugin.vendored"))
    return {f"vendored/{path}": content for path, content in files.items()}


def collect_script_imports(script_sources: Iterable[bytes]) -> PluginFiles:
    """Return a package `striate` with the parts that a user's `script_sources` refer to, if they refer to any."""
    names = [name for source in script_sources for name in list_referenced_names(source)]
    if not any(name.partition(".")[0] == "striate" for name in names):
        return {}
    public_names = {name.partition(".")[0] for name in _select_members(names, "striate")}
    if "*" in public_names:
        public_names |= {"Model", *PUBLIC_NAME_MODULES}
    modules_by_name = {name: module for name, module in PUBLIC_NAME_MODULES.items() if name in public_names}
    zoo_names = [
        *_select_members(names, ZOO_PACKAGE),
        *(f"{module}.{name}" for name, module in modules_by_name.items()),
    ]
    zoo_files = _copy_modules(zoo_names) if zoo_names else {}
    files = {f"striate/model_zoo/{path}": content for path, content in zoo_files.items()}
    packages = [name for name in COPYABLE_PACKAGES if f"{name}/__init__.py" in zoo_files]
    files["striate/__init__.py"] = render_template(
        "striate_init.py", modules_by_name=modules_by_name, packages=packages, uses_model="Model" in public_names
    )
    return files


def list_referenced_names(source: bytes, package: str | None = None) -> list[str]:
    """Return the absolute dotted name of everything that `source` imports, or reaches through an imported name.

    An import that is only used through its attributes is listed by those, so `layers.ComplexCell` does not require
    the whole of `layers`.

    Args:
        source: A module's code.
        package: The package that holds the module. Without it, relative imports are omitted.
    """
    tree = ast.parse(source)
    bindings: dict[str, set[str]] = defaultdict(set)
    imported_names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top_level_name = alias.name.partition(".")[0]
                bindings[alias.asname or top_level_name].add(alias.name if alias.asname else top_level_name)
                imported_names.add(alias.name)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module_name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                bindings[alias.asname or alias.name].add(f"{module_name}.{alias.name}")
                imported_names.add(f"{module_name}.{alias.name}")
    used_names: set[str] = set()
    for local_name, *attributes in _iter_attribute_chains(tree):
        used_names.update(".".join([target, *attributes]) for target in bindings.get(local_name, ()))
    other_imports = {name for name in imported_names if not _select_members(used_names, name)}
    return sorted(used_names | other_imports)


def _iter_attribute_chains(node: ast.AST) -> Iterator[list[str]]:
    """Yield the parts of each complete expression of the form `name.attribute.attribute` in `node`."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield [node.id, *attributes]
    for child in ast.iter_child_nodes(node):
        yield from _iter_attribute_chains(child)


def _select_members(names: Iterable[str], package: str) -> list[str]:
    """Return those of the dotted `names` that are inside `package`, relative to it."""
    return [name.removeprefix(f"{package}.") for name in names if name.startswith(f"{package}.")]


def _copy_modules(names: Iterable[str]) -> PluginFiles:
    """Return the modules that define `names`, which are relative to `ZOO_PACKAGE`, and all that those import.

    A package's `__init__.py` is reduced to the re-exports that are used, unless it defines one of the names itself.
    """
    files = {"__init__.py": COPY_DOCSTRING.encode()}
    used_exports: dict[str, dict[str, str]] = defaultdict(dict)
    pending_names = list(names)

    def copy_module(package: str, module: str) -> None:
        if f"{package}/{module}.py" in files:
            return
        source = files[f"{package}/{module}.py"] = (ZOO_DIRECTORY / package / f"{module}.py").read_bytes()
        pending_names.extend(_select_members(list_referenced_names(source, f"{ZOO_PACKAGE}.{package}"), ZOO_PACKAGE))
        for path in (ZOO_DIRECTORY / package).iterdir():
            if path.is_file() and path.suffix != ".py" and f'"{path.name}"'.encode() in source:  # its data files
                files[f"{package}/{path.name}"] = path.read_bytes()

    while pending_names:
        package, *members = pending_names.pop().split(".")
        if package in STANDALONE_MODULES:
            files[f"{package}.py"] = STANDALONE_MODULES[package].read_bytes()
        if package not in COPYABLE_PACKAGES:
            continue  # the plugin's checks report an import that has no copy
        package_exports = used_exports[package]
        member = members[0] if members else "*"
        is_module = (ZOO_DIRECTORY / package / f"{member}.py").is_file()
        defining_module = _read_exports(package).get(member)
        if is_module:
            copy_module(package, member)
        # A function can have its module's name, as `divisive_norm` does.
        if defining_module and (len(members) == 1 or not is_module):
            package_exports[member] = defining_module
            copy_module(package, defining_module)
        elif not is_module:
            copy_module(package, "__init__")
    for package, modules_by_name in used_exports.items():
        files.setdefault(f"{package}/__init__.py", _render_exports(modules_by_name))
    return files


def _render_exports(modules_by_name: Mapping[str, str]) -> bytes:
    """Return an `__init__.py` that re-exports each name from its submodule."""
    lines = [COPY_DOCSTRING, "\n"] if modules_by_name else [COPY_DOCSTRING]
    for module in sorted(set(modules_by_name.values())):
        names = sorted(name for name in modules_by_name if modules_by_name[name] == module)
        lines.append(f"from .{module} import {', '.join(names)}\n")
    return "".join(lines).encode()


def _read_exports(package: str) -> dict[str, str]:
    """Return the submodule that defines each name that the `__init__.py` of `package` re-exports."""
    modules_by_name: dict[str, str] = {}
    for node in ast.parse((ZOO_DIRECTORY / package / "__init__.py").read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            modules_by_name |= {alias.name: node.module for alias in node.names if not alias.asname}
    return modules_by_name
