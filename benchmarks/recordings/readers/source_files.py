"""The files that an option names, and the names of their sessions."""

from collections.abc import Callable, Sequence
from pathlib import Path

from striate.model_zoo.utils.archives import is_hidden
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import sort_naturally


def list_directory(directory: Path, suffixes: Sequence[str], parameter: str) -> list[Path]:
    """Return the files of `directory` that have one of `suffixes`, in natural order. An error names `parameter`."""
    names = [path.name for path in directory.iterdir() if path.name.lower().endswith(tuple(suffixes))]
    paths = [directory / name for name in sort_naturally(names) if not is_hidden(name)]
    if not paths:
        raise StriateError(f"`{parameter}` names {directory}, which has no file of type {', '.join(suffixes)}.")
    return paths


def name_files(
    paths: list[Path], parameter: str, get_stem: Callable[[Path], str] = lambda path: path.stem
) -> dict[str, Path]:
    """Return `paths` by their stems if those differ, and otherwise by their full text. A single one has no name."""
    seen_paths = set()
    for path in paths:
        if path.resolve() in seen_paths:
            raise StriateError(f"`{parameter}` contains {path} more than once.")
        seen_paths.add(path.resolve())
    if len(paths) == 1:
        return {"": paths[0]}
    has_unique_stems = len(set(map(get_stem, paths))) == len(paths)
    return {get_stem(path) if has_unique_stems else str(path): path for path in paths}
