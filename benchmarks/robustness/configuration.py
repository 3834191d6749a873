"""Binding of a robustness benchmark to the user's images and options."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from striate.benchmarks.activations.class_names import read_class_names
from striate.benchmarks.base import Benchmark, Experiment
from striate.benchmarks.robustness.datasets import DATASETS, VariantFilter, read_clean_images, select_variants
from striate.benchmarks.robustness.released_files import read_released_images
from striate.model_zoo.utils.errors import StriateError

MAX_SEED = 2**32 - 1


def bind_images(
    benchmark: Benchmark,
    images: str | Path,
    clean_images: str | Path | None = None,
    corruptions: VariantFilter = None,
    severities: VariantFilter = None,
    limit: int | None = None,
    seed: int = 0,
    classes: str | Path | Sequence[str] | None = None,
    allow_chance: bool = False,
) -> Benchmark:
    """Return a copy of `benchmark` that loads `images`, and whose content hash covers them and the other options."""
    dataset = DATASETS[benchmark.settings["data"]]
    variants = select_variants(corruptions, severities)
    if not 0 <= seed <= MAX_SEED:
        raise StriateError(f"`seed` must be an integer from 0 to {MAX_SEED:,}; got {seed}.")
    path = Path(images).expanduser()
    if benchmark.settings["regenerated"]:
        selection = read_clean_images(path, dataset, variants)
    else:
        clean_path = Path(clean_images).expanduser() if clean_images else None
        selection = read_released_images(path, dataset, variants, clean_path, require_all=corruptions is not None)
    class_names = read_class_names(classes)
    selection = selection.sample_images(limit, seed)
    settings = {
        **benchmark.settings,
        "limit": limit,
        "seed": seed,
        "classes": class_names,
        "corruptions": list(dict.fromkeys(corruption for corruption, _ in selection.variants)),
        "severities": sorted({severity for _, severity in selection.variants}),
    }
    if allow_chance:
        settings["allow_chance"] = True
    configured = replace(benchmark, settings=settings, source_hashes={"images": selection.compute_content_hash()})

    def load_experiment(**_settings: object) -> Experiment:
        from striate.benchmarks.robustness.experiment import RobustnessExperiment

        return RobustnessExperiment(dataset, selection, configured.content_hash, seed, class_names, allow_chance)

    notes = (*benchmark.notes, *selection.notes)
    return replace(configured, loader=load_experiment, protocol_id=None, notes=notes, options=())
