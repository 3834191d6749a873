"""The files of a neural benchmark's plugin, for a pull request to Brain-Score."""

import io

import numpy as np
from scipy.spatial.distance import squareform

from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.catalogue import get_family
from striate.benchmarks.neural.experiment import NeuralExperiment
from striate.benchmarks.neural.family import NeuralFamily
from striate.benchmarks.neural.regression import RegressionScorer
from striate.benchmarks.neural.rsa import RsaScorer
from striate.benchmarks.presentation.references import get_bibtex
from striate.brainscore.submission.citation import select_site_citation
from striate.brainscore.submission.plugin_files import PluginFiles, encode_settings, render_template
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile, ImageLoader


def build_benchmark_files(benchmark: Benchmark) -> PluginFiles:
    """Return the code, the settings, the stimuli and the recordings of the plugin for `benchmark`."""
    family = get_family(benchmark)
    experiment = family.load_experiment(benchmark) if isinstance(family, NeuralFamily) else None
    if not isinstance(experiment, NeuralExperiment):
        raise StriateError(f"Only a benchmark on neural recordings can be exported; got {benchmark.id}.")
    metric, recorded = _extract_recorded_data(benchmark, experiment)
    images = dict(_encode_image(index, loader) for index, loader in enumerate(experiment.stimuli.image_loaders))
    settings = {
        "identifier": benchmark.id,
        "version": benchmark.version,
        "region": benchmark.region,
        "species": benchmark.species,
        "metric": metric,
        "ceiling": experiment.compute_ceiling(),
        "degrees": experiment.stimuli.degrees,
        "repeats": experiment.details.get("repeats", 1),
        "stimuli": list(images),
    }
    recorded_buffer = io.BytesIO()
    np.save(recorded_buffer, recorded)
    image_files = {f"stimuli/{name}": content for name, content in images.items()}
    return image_files | {
        "__init__.py": render_template("benchmark_init.py", identifier=benchmark.id),
        "benchmark.py": render_template("benchmark.py"),
        "test.py": render_template("benchmark_test.py", identifier=benchmark.id),
        "plugin.json": encode_settings(settings),
        "references.bib": get_bibtex(benchmark.citations).encode() + b"\n",
        "citation.bib": select_site_citation(benchmark.citations).encode() + b"\n",
        "recorded.npy": recorded_buffer.getvalue(),
    }


def _extract_recorded_data(benchmark: Benchmark, experiment: NeuralExperiment) -> tuple[str, np.ndarray]:
    """Return the metric's name, and the (stimuli, units) responses or (subjects, stimuli, stimuli) dissimilarities.

    Raises:
        StriateError: If the benchmark uses a feature that Brain-Score's classes lack.
    """
    stimulus_count = len(experiment.stimuli)
    target = experiment.targets[0]
    scorer = target.scorer
    if isinstance(scorer, RegressionScorer) and scorer.metric in ("pls", "ridge"):
        recorded = scorer.responses
        has_groups = scorer.groups.max() + 1 < stimulus_count
        is_unsupported = scorer.min_reliability is not None or len(scorer.splits) == 1 or has_groups
    elif isinstance(scorer, RsaScorer) and scorer.metric == "rdm":
        recorded = np.array([squareform(dissimilarities) for dissimilarities in scorer.targets])
        is_unsupported = (
            len(target.stimulus_indices) < stimulus_count or scorer.centres_units or bool(np.isnan(recorded).any())
        )
    else:
        raise StriateError(f"The metric of {benchmark.id} cannot be exported. Add it again with pls, ridge or rdm.")
    if (
        is_unsupported
        or len(experiment.targets) > 1
        or any(experiment.stimuli.offset)
        or benchmark.region not in REGIONS
    ):
        raise StriateError(
            f"{benchmark.id} cannot be exported. A benchmark must have one session from V1, V2, V4 or IT, and no "
            "groups, duplicate images, fixed split, time bins, missing pairs, centring, offset or minimum reliability."
        )
    return scorer.metric, recorded


def _encode_image(index: int, load_image: ImageLoader) -> tuple[str, bytes]:
    """Return a stimulus's file name and content. A JPEG is copied, because `place_on_screen` depends on the format."""
    image = load_image()
    image_file = getattr(load_image, "__self__", None)
    if image.format == "JPEG" and isinstance(image_file, ImageFile):
        return f"{index:06}.jpg", image_file.read()
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "PNG")
    return f"{index:06}.png", buffer.getvalue()
