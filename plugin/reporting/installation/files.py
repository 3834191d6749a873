"""The diagnosis of directories, shipped weights and data sets."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.presentation.text import format_count
from striate.model_zoo.catalogue import load_model_cards, resolve_checkpoint_path
from striate.model_zoo.utils.downloads import DataDirectory, find_user_data, is_offline
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import get_cache_path, get_data_path
from striate.reporting.installation.diagnosis import Diagnosis, describe_error
from striate.reporting.installation.software import BYTES_PER_GIB

MAX_LISTED_BENCHMARKS = 2


def diagnose_directories() -> Iterator[Diagnosis]:
    """Yield the state of the directories that striate writes to, and of STRIATE_DATA. None is created."""
    yield _diagnose_writable_directory("cache", get_cache_path(), "downloads and temporary files")
    yield _diagnose_writable_directory("results", get_data_path(), "stored results and layer maps")
    user_directory = os.environ.get("STRIATE_DATA")
    needed_for = "your own copies of the data sets"
    if not user_directory:
        fix = "Optional. Set it to read the data sets from a directory, instead of downloading them."
        yield Diagnosis("directories", "STRIATE_DATA", "missing", "not set", needed_for, fix)
    elif os.path.isdir(os.path.expanduser(user_directory)):  # noqa: PTH111, PTH112 (pathlib may raise)
        yield Diagnosis("directories", "STRIATE_DATA", "ok", user_directory, needed_for)
    else:
        fix = "Set it to an existing directory, or unset it."
        details = f"{user_directory} is not a directory"
        yield Diagnosis("directories", "STRIATE_DATA", "broken", details, needed_for, fix, is_required=True)


def _diagnose_writable_directory(name: str, directory: Path, needed_for: str) -> Diagnosis:
    """Return whether `directory` can be written to or created, and its free space."""
    directory = directory.absolute()
    ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not (os.path.isdir(ancestor) and os.access(ancestor, os.W_OK | os.X_OK)):  # noqa: PTH112
        details = f"{ancestor} is not a writable directory"
        fix = "Set STRIATE_CACHE to a writable directory."
        return Diagnosis("directories", name, "broken", details, needed_for, fix, is_required=True)
    free_gib = shutil.disk_usage(ancestor).free / BYTES_PER_GIB
    return Diagnosis("directories", name, "ok", f"{directory} ({free_gib:,.1f} GiB free)", needed_for, is_required=True)


def diagnose_data() -> Iterator[Diagnosis]:
    """Yield the state of the shipped weights, and of each data set that a benchmark downloads."""
    yield _diagnose_zoo_weights()
    try:
        benchmarks = list(load_catalogue().values())
    except Exception as error:  # another package's family may raise any type
        fix = "Repair or uninstall the package that the error names."
        yield Diagnosis("data", "catalogue", "broken", describe_error(error), "all benchmarks", fix, is_required=True)
        return
    file_names: dict[str, set[str]] = defaultdict(set)
    benchmark_ids: dict[str, dict[str, None]] = defaultdict(dict)  # ordered sets
    for benchmark in benchmarks:
        for file_name in _iter_file_names(benchmark):
            dataset = file_name.partition("/")[0]
            file_names[dataset].add(file_name)
            benchmark_ids[dataset][benchmark.id] = None
    for dataset, names in file_names.items():
        yield _diagnose_dataset(dataset, names, list(benchmark_ids[dataset]))


def _diagnose_zoo_weights() -> Diagnosis:
    damaged_names = []
    for name in load_model_cards():
        try:
            resolve_checkpoint_path(name)
        except (StriateError, OSError):
            damaged_names.append(name)
    if damaged_names:
        details = f"{format_count(len(damaged_names), 'checkpoint')} missing or damaged"
        fix = "Reinstall striate."
        return Diagnosis("data", "zoo weights", "broken", details, ", ".join(damaged_names), fix, is_required=True)
    details = format_count(len(load_model_cards()), "checkpoint")
    return Diagnosis("data", "zoo weights", "ok", details, "the zoo's models", is_required=True)


def _iter_file_names(benchmark: Benchmark) -> Iterator[str]:
    """Yield the path of each of the benchmark's files, relative to the data directory."""
    for file in benchmark.files:
        if isinstance(file, DataDirectory):
            for line in file.manifest_path.read_text(encoding="utf-8").splitlines():
                yield f"{file.relative_path}/{line.split(maxsplit=1)[1]}"
        else:
            yield file.name


def _diagnose_dataset(dataset: str, file_names: set[str], benchmark_ids: list[str]) -> Diagnosis:
    """Return how many of `file_names` are in STRIATE_DATA or in the cache."""
    present_count = sum(map(_has_local_copy, file_names))
    details = f"{present_count:,} of {format_count(len(file_names), 'file')}"
    needed_for = ", ".join(benchmark_ids)
    if len(benchmark_ids) > MAX_LISTED_BENCHMARKS:
        needed_for = f"{benchmark_ids[0]} and {len(benchmark_ids) - 1} more"
    if present_count == len(file_names):
        return Diagnosis("data", dataset, "ok", details, needed_for)
    fix = "Downloaded on first use. Without a connection, set STRIATE_DATA to a directory that has a copy."
    if is_offline():
        fix = "STRIATE_OFFLINE forbids the download. Unset it, or set STRIATE_DATA to a directory that has a copy."
    return Diagnosis("data", dataset, "missing", details, needed_for, fix)


def _has_local_copy(file_name: str) -> bool:
    try:
        return bool(find_user_data(file_name)) or get_cache_path("data", file_name).is_file()
    except OSError:  # an unreadable directory
        return False
