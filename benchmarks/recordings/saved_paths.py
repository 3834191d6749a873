"""The location and format version of the benchmarks that the user has added."""

from pathlib import Path

from striate.model_zoo.utils.storage import get_data_path

FORMAT_VERSION = 2
MANIFEST_NAME = "benchmark.json"
REPAIR_HINT = "Add the benchmark again, with `overwrite=True`."


def get_benchmark_directory(name: str) -> Path:
    """Return the directory of the saved benchmark `name`."""
    return get_data_path("benchmarks", name)
