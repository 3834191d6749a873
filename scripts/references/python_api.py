"""The Python reference. griffe reads the source without importing it, so every interpreter gives the same page."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import griffe

import striate
from scripts.references.markdown import escape_prose, format_link, format_list_item
from striate.benchmarks.presentation.tables import format_markdown_table

INTRODUCTION = """\
# Python API

`import striate` loads neither torch nor Brain-Score until a function needs them. A `model` is a
[MODEL name](models.md), a `torch.nn.Module` or a `striate.Model`. Each [command](cli.md) calls the function of its
name, and its options are that function's keywords. The exceptions: `--all` is `all_benchmarks` (`all_columns` in
`leaderboard`), `fit` is `fit_encoding_model`, `list` is `list_catalogue`,
`doctor` is `diagnose_installation`, and `tuning` is `measure_tuning`. Bad
input raises `striate.StriateError`, a `ValueError`.

```python
import striate

results = striate.score(["cnn2_divnorm_cifar10", "pixels"], ["simulated.V1-pls"])
print(results.to_pandas()[["model", "layer", "score", "low", "high"]])
(difference,) = striate.compare("cnn2_divnorm_cifar10", "pixels", "simulated.V1-pls")
print(difference.difference, difference.interval)
```

A notebook displays results as tables, and `striate score --json` prints the same fields. `help(striate.score)`
shows a function's section of this page."""

# A public name that is not listed here appears under `OTHER_SECTION`.
SECTIONS = {
    "Scoring": "score leaderboard check_leaderboard compare compare_conditions extract Monitor sweep stored",
    "Result types": "Result Results Comparison Difference Partition",
    "Models": "Model Preprocessing load_model preprocessing layers map LayerMap train retrofit add_divnorm",
    "Encoding models": "fit_encoding_model EncodingModel load_encoding_model predict",
    "Recordings and images": "recordings inspect add_benchmark corrupt Corrupt",
    "Filters and figures": "filters match_filters sharpening measure_tuning plot",
    "Papers and submissions": "report cite Citation verify reproduce export check import_scores register",
}
OTHER_SECTION = "Catalogues, installation and errors"
LAYER_SECTION = "Cortical layers"
RETURNED_SECTION = "Other returned types"
LAYER_MODULE = "striate.model_zoo.layers"
# Methods that torch calls, and that users do not.
TORCH_HOOKS = ("extra_repr", "train")
LIST_TITLES = {"parameters": "Arguments", "attributes": "Attributes"}
MAX_SIGNATURE_WIDTH = 100


def format_python_reference(search_path: Path) -> str:
    """Return the page, for the package `striate` in the directory `search_path`."""
    package = griffe.load(
        "striate",
        search_paths=[search_path],
        allow_inspection=False,
        docstring_parser="google",
        docstring_options={"warnings": False, "returns_multiple_items": False, "returns_named_value": False},
    )
    sections = _collect_sections(package)
    public_objects = [member for members in sections.values() for member in members.values()]
    returned_types = _collect_returned_types(public_objects)
    sections[RETURNED_SECTION] = returned_types

    headings = _assign_headings(sections)
    index_rows = []
    paragraphs = []
    for section, members in sections.items():
        links = [format_link(f"`{member.name}`", headings[path]) for path, member in members.items()]
        index_rows.append([section, ", ".join(links)])
        paragraphs.append(f"## {section}")
        for path, member in members.items():
            paragraphs += [f"### {headings[path]}", *_format_object(member, path)]
    paragraphs += ["## Type aliases", _format_type_aliases(public_objects)]
    return "\n\n".join([INTRODUCTION, format_markdown_table(["Topic", "Names"], index_rows), *paragraphs])


def _collect_sections(package: Any) -> dict[str, dict[str, Any]]:
    """Return the public objects of each section, by the path under which users import them."""
    names_by_section = {section: names.split() for section, names in SECTIONS.items()}
    listed_names = {name for names in names_by_section.values() for name in names}
    names_by_section[OTHER_SECTION] = sorted(set(striate.__all__) - listed_names, key=str.lower)
    sections = {}
    for section, names in names_by_section.items():
        sections[section] = {f"striate.{name}": _get_member(package, name) for name in names}
    layers = package.modules_collection[LAYER_MODULE]
    sections[LAYER_SECTION] = {f"{LAYER_MODULE}.{name}": _get_member(layers, name) for name in layers.exports}
    return sections


def _get_member(module: Any, name: str) -> Any:
    """Return the class or function that `module` exports as `name`, even if a submodule has the same name."""
    member = module[name]
    return member[name] if member.is_module else member.final_target


def _assign_headings(sections: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Return each object's heading. Anchors ignore case, so a class that has a function's name gets a suffix."""
    members = {path: member for members in sections.values() for path, member in members.items()}
    function_names = {member.name for member in members.values() if member.is_function}
    headings = {}
    for path, member in members.items():
        is_ambiguous = member.is_class and member.name.lower() in function_names
        headings[path] = f"{member.name} (class)" if is_ambiguous else member.name
    return headings


def _iter_named_objects(annotation: Any, scope: Any) -> Iterator[Any]:
    """Yield the objects of the package that `annotation` names, resolving the names in `scope`."""
    for name in re.findall(r"(?<![\w.])[A-Z]\w+", str(annotation)):
        try:
            member = scope.modules_collection[scope.resolve(name)]
            yield member.final_target if member.is_alias else member
        except (KeyError, griffe.NameResolutionError, griffe.AliasResolutionError):
            continue  # a built-in name, or one of another package


def _collect_returned_types(public_objects: list[Any]) -> dict[str, Any]:
    """Return the classes that public functions return, and that are not public names themselves."""
    returned_types = {}
    for member in public_objects:
        if member.is_function:
            for returned in _iter_named_objects(member.returns, member.parent):
                if returned.is_class and returned not in public_objects:
                    returned_types[returned.name] = returned
    return dict(sorted(returned_types.items()))


def _format_type_aliases(public_objects: list[Any]) -> str:
    """Return a code block with the type aliases that the public signatures use, directly or through another alias."""
    pending = [(parameter.annotation, member.parent) for member in public_objects for parameter in member.parameters]
    definitions = {}
    while pending:
        for alias in _iter_named_objects(*pending.pop()):
            if alias.is_attribute and alias.name not in definitions and "TypeVar" not in str(alias.value):
                definitions[alias.name] = str(alias.value).strip("'")
                pending.append((alias.value, alias.parent))
    lines = [f"{name} = {definition}" for name, definition in sorted(definitions.items())]
    return "```text\n" + "\n".join(lines) + "\n```"


def _format_object(member: Any, path: str) -> list[str]:
    """Return the paragraphs of a function or a class. A class that only striate constructs has no signature."""
    section_kinds = {section.kind.value for section in member.docstring.parsed}
    paragraphs = []
    if member.is_function:
        paragraphs.append(_format_signature_block(path, member.parameters, member.returns))
    elif "parameters" in section_kinds:
        paragraphs.append(_format_signature_block(path, member.parameters, None))
    paragraphs += _format_docstring(member)
    if member.is_class and (items := list(_iter_method_items(member))):
        paragraphs += ["Methods and properties:", "\n".join(items)]
    return paragraphs


def _format_parameters(parameters: Iterable[Any]) -> list[str]:
    """Return each parameter as the source declares it, with a `*` before the first keyword-only one."""
    pieces = []
    accepts_positional = True
    for parameter in parameters:
        if parameter.name in ("self", "cls"):
            continue
        prefix = {"var_positional": "*", "var_keyword": "**"}.get(parameter.kind.name, "")
        if parameter.kind.name == "keyword_only" and accepts_positional:
            pieces.append("*")
        if prefix or parameter.kind.name == "keyword_only":
            accepts_positional = False
        default = "" if prefix or parameter.default is None else f" = {parameter.default}"
        pieces.append(f"{prefix}{parameter.name}: {parameter.annotation}{default}")
    return pieces


def _format_signature_block(path: str, parameters: Iterable[Any], returns: Any) -> str:
    """Return a code block with a signature: on one line if it fits, and otherwise with a line for each parameter."""
    pieces = _format_parameters(parameters)
    suffix = f" -> {returns}" if returns else ""
    signature = f"{path}({', '.join(pieces)}){suffix}"
    if len(signature) > MAX_SIGNATURE_WIDTH:
        signature = "\n".join([f"{path}(", *(f"    {piece}," for piece in pieces), f"){suffix}"])
    return f"```py\n{signature}\n```"  # `py`, because the manual's test runs each `python` block


def _format_docstring(member: Any) -> list[str]:
    """Return the paragraphs of a Google-style docstring."""
    paragraphs = []
    for section in member.docstring.parsed:
        kind = section.kind.value
        if kind == "text":
            for text in section.value.split("\n\n"):
                is_code_block = text.startswith(" ")
                separated_text = text.replace("\n- ", "\n\n- ", 1)  # mkdocs needs an empty line before a list
                paragraphs.append(text if is_code_block else escape_prose(separated_text))
        elif kind in LIST_TITLES:
            items = [format_list_item(element.name, element.description) for element in section.value]
            paragraphs += [f"{LIST_TITLES[kind]}:", "\n".join(items)]
        elif kind in ("returns", "yields", "raises"):
            for element in section.value:
                exception = f"`{element.annotation}`: " if kind == "raises" else ""
                paragraphs.append(f"{kind.capitalize()}: {exception}{escape_prose(element.description)}")
        else:
            raise ValueError(f"The docstring of {member.path} has a section of kind '{kind}', which is not supported.")
    return paragraphs


def _iter_method_items(cls: Any) -> Iterator[str]:
    """Yield a list item for each public method and property of `cls`, including those of its bases in the package."""
    for name, member in cls.all_members.items():
        is_public = name == "__call__" or not (name.startswith("_") or name in TORCH_HOOKS)
        if not is_public or not member.docstring:
            continue
        term = name
        if member.is_function:
            term = f"{name}({', '.join(_format_parameters(member.parameters))}) -> {member.returns}"
        sections = member.docstring.parsed
        description = " ".join(section.value for section in sections if section.kind.value == "text")
        yield format_list_item(term, description)
        for section in sections:
            if section.kind.value == "parameters":
                yield from (f"    {format_list_item(element.name, element.description)}" for element in section.value)
            elif section.kind.value == "returns":
                yield f"    - Returns: {escape_prose(' '.join(section.value[0].description.split()))}"
