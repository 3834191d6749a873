"""The syntax of lists of models and of named conditions, which all commands share. Parsing loads no model.

MODELS is a comma-separated list of MODEL names. In each, the checkpoint may be a glob pattern, which stands for an
unordered set of seeds. A condition is NAME=MODELS.
"""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from striate.model_zoo.sources import ModelLike, find_source
from striate.model_zoo.sources.overrides import NAME_PATTERN
from striate.model_zoo.state_dicts.paths import is_checkpoint, list_weight_files, split_selector
from striate.model_zoo.utils.errors import StriateError

Models: TypeAlias = "ModelLike | Sequence[ModelLike]"
Conditions: TypeAlias = Mapping[str, Models]

# A name has no colon or slash, so that file.py:function+epoch=3.ckpt and runs/lr=0.1/best.pt are models.
CONDITION_PATTERN = re.compile(r"(?P<name>[^=:/]*)=(?P<models>.*)", re.DOTALL)
WILDCARD_PATTERN = re.compile(r"[*?]|\[.+\]")


def expand_models(models: Models) -> list[ModelLike]:
    """Return one element for each model in `models`, splitting text at commas and expanding glob patterns."""
    members = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    expanded: list[ModelLike] = []
    for member in members:
        if isinstance(member, str | os.PathLike):
            expanded += split_models(os.fspath(member))
        else:
            expanded.append(member)
    if not expanded:
        raise StriateError("At least one model is required; got an empty list.")
    return expanded


def split_models(text: str) -> list[str]:
    """Return the MODEL names in `text`. A comma or a wildcard in an existing file's name is literal."""
    if "," not in _remove_existing_paths(text):
        return _expand_pattern(text)
    return [name for part in text.split(",") if part.strip() for name in _expand_pattern(part.strip())]


def is_model_name(text: str) -> bool:
    """Return whether a model source recognizes `text`, or the first model that it lists."""
    try:
        for name in split_models(text)[:1]:
            find_source(name)
    except StriateError:
        return False
    return True


def split_condition(argument: str) -> tuple[str | None, str]:
    """Split NAME=VALUE into the name and the value. Other text, such as the file epoch=3.ckpt, has the name None."""
    match = CONDITION_PATTERN.fullmatch(argument)
    if match is None or _names_files(argument):
        return None, argument
    return match["name"].strip(), match["models"]


def has_conditions(arguments: Iterable[object]) -> bool:
    """Return whether any of `arguments` is a mapping of conditions, or text of the form NAME=MODELS."""
    return any(
        isinstance(argument, Mapping) or (isinstance(argument, str) and split_condition(argument)[0] is not None)
        for argument in arguments
    )


def parse_conditions(arguments: "Iterable[Conditions | Models]") -> dict[str, list[ModelLike]]:
    """Return the seeds of each condition by its name, in the order of `arguments`.

    Args:
        arguments: Each is NAME=MODELS, a mapping from names to models, or MODELS, which is then its own name.
    """
    named_models: list[tuple[str, Models]] = []
    for argument in arguments:
        if isinstance(argument, Mapping):
            named_models += argument.items()
        elif isinstance(argument, str | os.PathLike):
            name, text = split_condition(os.fspath(argument))
            named_models.append((text if name is None else name, text))
        else:
            raise StriateError(f"Each condition requires a name; got a {type(argument).__name__}. Pass a dict.")

    conditions: dict[str, list[ModelLike]] = {}
    for name, models in named_models:
        if not isinstance(name, str) or not name.strip():
            raise StriateError(f"A condition's name must be non-empty text; got {name!r}. Write NAME=MODELS.")
        if name in conditions:
            raise StriateError(f"Condition names must be unique; got {name} twice. Separate its seeds with commas.")
        if isinstance(models, Sequence) and not models:
            raise StriateError(f"The condition {name} has no models. Write {name}=MODELS, without spaces.")
        conditions[name] = expand_models(models)
    return conditions


def list_seed_checkpoints(pattern: str | Path) -> list[str]:
    """Return the checkpoints that match the glob `pattern`, in natural order. Each keeps the #KEY of `pattern`."""
    from striate.model_zoo.utils.images import sort_naturally

    if is_checkpoint(pattern):
        return [os.fspath(pattern)]
    location, selector = split_selector(pattern)
    matches = [Path(match) for match in glob.glob(str(location), recursive=True)]  # noqa: PTH207
    weight_files = {path for directory in {match.parent for match in matches} for path in list_weight_files(directory)}
    checkpoints = [str(path) for path in matches if path in weight_files or (path.is_dir() and is_checkpoint(path))]
    if not checkpoints:
        raise StriateError(f"{pattern} matches no checkpoint. Pass a pattern of files, such as 'runs/seed*/best.pt'.")
    checkpoints = sort_naturally(checkpoints)
    return checkpoints if selector is None else [f"{path}#{selector}" for path in checkpoints]


def _split_suffix(name: str) -> tuple[str, str]:
    """Split a MODEL name before its @160px@mean."""
    match = NAME_PATTERN.fullmatch(name)
    stem = match["stem"] if match else name
    return stem, name.removeprefix(stem)


def _list_path_candidates(name: str) -> list[str]:
    """Return each part of a MODEL name that may be a path: CHECKPOINT, MODEL+WEIGHTS#KEY or FILE:function."""
    stem, _ = _split_suffix(name)
    paths = [stem, *(stem[plus.end() :] for plus in re.finditer(r"\+", stem)), stem.rpartition(":")[0]]
    return [*paths, *(path.rpartition("#")[0] for path in paths)]


def _remove_existing_paths(name: str) -> str:
    """Return `name` without the paths of existing files and directories, whose characters are not syntax."""
    for path in _list_path_candidates(name):
        if os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111 (pathlib raises for a long name)
            name = name.replace(path, "", 1)
    return name


def _names_files(text: str) -> bool:
    """Return whether the first "=" in `text` is part of an existing path, or of a pattern that has a match."""
    first_name = next(name for name in text.split(",") if "=" in name)
    for path in (*_list_path_candidates(text), *_list_path_candidates(first_name)):
        has_first_equals_sign = "=" in path and "=" not in text.partition(path)[0]
        if has_first_equals_sign and (is_checkpoint(path) or glob.glob(path)):  # noqa: PTH207
            return True
    return False


def _expand_pattern(name: str) -> list[str]:
    """Return a MODEL name for each checkpoint that the pattern in `name` matches, or else only `name`."""
    stem, suffix = _split_suffix(name)
    wildcard = WILDCARD_PATTERN.search(stem)
    if wildcard is None or not WILDCARD_PATTERN.search(_remove_existing_paths(name)):
        return [name]
    model, plus, _ = stem[: wildcard.start()].partition("+")
    is_plus_in_path = plus and glob.glob(str(split_selector(stem)[0]))  # noqa: PTH207
    prefix = "" if is_plus_in_path or not plus else model + plus
    return [f"{prefix}{path}{suffix}" for path in list_seed_checkpoints(stem.removeprefix(prefix))]
