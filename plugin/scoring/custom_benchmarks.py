"""`striate.add_benchmark`: saves a user's recordings in the catalogue, under a name."""

import re
from typing import Any

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import expand_metrics, list_benchmark_names, load_experiment
from striate.benchmarks.recordings.custom_benchmark import recordings
from striate.benchmarks.recordings.images.image_set import Images
from striate.benchmarks.recordings.saved_benchmarks import build_saved_benchmark, list_saved_benchmarks
from striate.benchmarks.recordings.saved_data import find_latest_version, write_saved_data
from striate.model_zoo.utils.errors import StriateError
from striate.store.migrations import move_data_out_of_cache

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"


def add_benchmark(
    name: str,
    responses: Any = None,
    images: Images | None = None,
    *,
    metric: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Benchmark:
    """Copy recordings into a named benchmark, for `score` and for Brain-Score.

    Args:
        name: The benchmark's name, such as "Lab2027.V4-pls".
        responses: As for `recordings`.
        images: As for `recordings`.
        metric: ridge, ridgecv, spatial, rdm or cka, in place of pls.
        overwrite: Replace a benchmark that you added under this name. Any difference raises its version.
        **options: The other arguments of `recordings`.
    """
    if not re.fullmatch(NAME_PATTERN, name):
        raise StriateError(
            "A benchmark's name must start with a letter or digit, and have at most 100 letters, digits, '.', '_' and "
            f"'-', as in Lab2027.V4-pls; got '{name}'."
        )
    move_data_out_of_cache()
    previous_benchmark = next((benchmark for benchmark in list_saved_benchmarks() if benchmark.id == name), None)
    if previous_benchmark is None and name.lower() in map(str.lower, list_benchmark_names()):
        raise StriateError(f"The name {name} is taken by another benchmark. Choose another name.")
    latest_data_version = find_latest_version(name)  # data files remain if benchmark.json is damaged
    if (previous_benchmark or latest_data_version) and not overwrite:
        raise StriateError(f"You have already added {name}. Choose another name, or pass `overwrite=True`.")

    benchmark = recordings(responses, images, **options)
    (variant,) = expand_metrics(benchmark, [metric] if metric else [])
    load_experiment(variant)  # invalid data must raise before anything is saved
    previous_version = previous_benchmark.version if previous_benchmark else 0
    manifest = {
        "id": name,
        "version": previous_version,
        "region": benchmark.region,
        "species": benchmark.species,
        "metric": variant.metric,
        "min_reliability": benchmark.min_reliability,
        "settings": benchmark.settings,
        "hashes": benchmark.data_hashes,
        "has_pixel_baseline": benchmark.has_pixel_baseline,
        "is_order_unconfirmed": any(assumption.fails_at_chance for assumption in benchmark.assumptions),
        "notes": [],
    }
    if previous_benchmark is None or build_saved_benchmark(manifest).content_hash != previous_benchmark.content_hash:
        manifest["version"] = max(latest_data_version, previous_version) + 1
    saved_manifest = write_saved_data(manifest, benchmark.load_data(), benchmark.notes, benchmark.images)
    return build_saved_benchmark(saved_manifest)
