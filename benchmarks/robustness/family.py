"""The catalogue entries and options of the robustness benchmarks."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from typing_extensions import override

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Family, MeasurementJob, Option, Options
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.presentation import RobustnessPresenter
from striate.model_zoo.utils.errors import ResourceUnavailableError
from striate.model_zoo.utils.storage import Json

DATASET_CITATIONS = {
    "ImageNet": "deng2009",
    "TinyImageNet": "deng2009",
    "CIFAR-10": "krizhevsky2009",
    "CIFAR-100": "krizhevsky2009",
}
DATASET_BY_OUTPUT_COUNT = {10: "CIFAR-10", 100: "CIFAR-100", 200: "TinyImageNet", 1000: "ImageNet"}
COMMON_OPTIONS = ("images", "corruptions", "severities", "limit", "seed", "classes", "allow_chance")


def _raise_missing_images(benchmark_id: str, *, regenerated: bool, **_settings: object) -> NoReturn:
    """Raise the error for a benchmark without `images`. It is the loader until `configure` binds them."""
    contents = "the clean test images, in a directory for each class" if regenerated else "the released files"
    raise ResourceUnavailableError(
        f"{benchmark_id} needs `images`: a directory, a zip or a tar of {contents} (docs/robustness.md)."
    )


def _create_released_benchmark(dataset: str, id_suffix: str = "") -> Benchmark:
    benchmark_id = f"{dataset}-C{id_suffix}"
    return Benchmark(
        id=benchmark_id,
        family="robustness",
        method="the released corruptions",
        loader=partial(_raise_missing_images, benchmark_id),
        protocol_id="robustness.configuration:configure",
        settings={"data": dataset, "regenerated": False},
        score_formula="mean accuracy under corruption",
        citations=("hendrycks2019", DATASET_CITATIONS[dataset]),
        topics=("corruptions",),
        is_routine=False,
        options=(*COMMON_OPTIONS, "clean_images"),
    )


def _create_regenerated_benchmark(dataset: str) -> Benchmark:
    # The methods text already says that they were regenerated.
    note = Note("The corruptions were regenerated, and differ slightly from the released files.", in_methods=False)
    return replace(
        _create_released_benchmark(dataset, "-regenerated"),
        method="regenerated corruptions",
        settings={"data": dataset, "regenerated": True},
        notes=(note,),
        options=COMMON_OPTIONS,
    )


RELEASED_BENCHMARKS = [_create_released_benchmark(dataset) for dataset in ("ImageNet", "CIFAR-10", "CIFAR-100")]
IMAGENET_C_299 = replace(
    _create_released_benchmark("ImageNet", "-299"),
    method="the released corruptions, at 299 pixels",
    settings={"data": "ImageNet-299", "regenerated": False},
)
REGENERATED_BENCHMARKS = {dataset: _create_regenerated_benchmark(dataset) for dataset in DATASET_CITATIONS}
BENCHMARKS = (*RELEASED_BENCHMARKS, IMAGENET_C_299, *REGENERATED_BENCHMARKS.values())


class RobustnessFamily(Family):
    """The benchmarks of accuracy under the common corruptions."""

    name = "robustness"
    presenter = RobustnessPresenter()
    options = (
        Option("images", Path, "PATH", "The images: a directory, a zip or a tar."),
        Option("clean_images", Path, "PATH", "The clean images that correspond to the released corruptions."),
        Option("corruptions", str, "NAMES", "Run only these comma-separated corruptions or families."),
        Option("severities", str, "LEVELS", "Run only these severities, as in 1,3 or 2-4."),
        Option("limit", int, "N", "Use a seeded, class-balanced sample of N images."),
        Option("classes", Path, "FILE", "The class of each of the model's outputs, one per line."),
        Option("allow_chance", bool, "", "Continue even if the clean accuracy is near chance."),
    )

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return BENCHMARKS

    @override
    def configure(self, benchmark: Benchmark, options: Options) -> Benchmark:
        from striate.benchmarks.robustness.configuration import bind_images

        if options.get("images") is None:
            _raise_missing_images(benchmark.id, **benchmark.settings)
        return bind_images(benchmark, **options)

    @override
    def suggest_arguments(self, model: ModelIdentity, scored: Collection[str]) -> list[str]:
        dataset = DATASET_BY_OUTPUT_COUNT.get(model.output_count or 0)
        is_digit_classifier = "mnist" in (model.labels_seen or ())
        if dataset is None or is_digit_classifier or any(benchmark.id in scored for benchmark in BENCHMARKS):
            return []
        return [REGENERATED_BENCHMARKS[dataset].id, "--images", "CLEAN_TEST_IMAGES"]

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        # Models share the corrupted images, which cost as much to generate as a small network's forward pass.
        return job.benchmark.content_hash, job.layer

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        from striate.benchmarks.robustness.experiment import RobustnessExperiment

        experiment = self.load_experiment(jobs[0].benchmark)
        assert isinstance(experiment, RobustnessExperiment)
        return experiment.measure_all([job.source for job in jobs], jobs[0].layer)

    @override
    def run_seed_tests(self, a: Sequence[Result], b: Sequence[Result]) -> list[Json]:
        from striate.benchmarks.robustness.significance import run_corruption_tests

        return run_corruption_tests(a, b)
