"""The family of behavioural benchmarks: its options, and the batching of its measurements."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from typing_extensions import override

from striate.benchmarks.activations.class_names import read_class_names
from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Family, MeasurementJob, Option, Options
from striate.benchmarks.behavior.definitions import (
    CIFAR_10H,
    CLASS_OPTIONS,
    COLUMNS,
    IMAGENET,
    RELEASE_COLUMNS,
    bind_release_images,
    raise_missing_images,
)
from striate.benchmarks.behavior.presentation import BehaviorPresenter
from striate.benchmarks.measurement import Measurement
from striate.model_zoo.utils.errors import StriateError

DISPLAY_OPTIONS = ("white", "background", "exif_rotation", "image_shape")
TRIALS_OPTIONS = (
    *("trials", "images", "degrees", "categories", "count_from", "image_order"),
    *CLASS_OPTIONS,
    *DISPLAY_OPTIONS,
)


class BehaviorFamily(Family):
    """Benchmarks on a model's classification choices: the built-in ones, and a user's own trials."""

    name = "behavior"
    presenter = BehaviorPresenter()
    options = (
        Option(
            "trials",
            Path,
            "FILE",
            "Your behavioural trials: a table of subject, image, answer and truth. "
            "For several files, repeat it or name a directory.",
            repeatable=True,
        ),
        Option("categories", Path, "FILE", "A table of each category of those trials, and the classes in it."),
    )
    defining_options = ("trials",)

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return (*COLUMNS, *RELEASE_COLUMNS, CIFAR_10H, IMAGENET)

    @override
    def build_from_options(self, options: Options) -> Benchmark | None:
        if "trials" not in options:
            return None
        from striate.benchmarks.behavior.trials import build_trials_benchmark

        unsupported_options = options.keys() - set(TRIALS_OPTIONS)
        if unsupported_options:
            raise StriateError(f"`{min(unsupported_options)}` does not apply to `trials`. Omit it.")
        return build_trials_benchmark(**options)

    @override
    def configure(self, benchmark: Benchmark, options: Options) -> Benchmark:
        if benchmark.id == IMAGENET.id:
            if options.get("images") is None:
                raise_missing_images()
            from striate.benchmarks.behavior.imagenet import configure_benchmark

            return configure_benchmark(benchmark, **options)
        if "classes" in options:
            options = {**options, "classes": read_class_names(options["classes"])}
        if "excluded_conditions" in benchmark.settings:
            options = dict(options)
            images = options.pop("images", None)  # their hash identifies them, so their path is not a setting
            if images is not None or not benchmark.source_hashes:
                benchmark = bind_release_images(benchmark, images)
        return super().configure(benchmark, options)

    @override
    def is_applicable(self, benchmark: Benchmark, model: ModelIdentity) -> bool:
        if benchmark.id == CIFAR_10H.id:
            return model.output_count == 10 and "mnist" not in (model.labels_seen or ())
        return benchmark.is_routine and model.output_count in (1000, None)

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        """Return the same key for the leaderboard columns of one image set, under the same options."""
        if not job.benchmark.is_leaderboard_column:
            return id(job)
        class_options = [job.benchmark.settings.get(name) for name in CLASS_OPTIONS]
        return job.source, job.layer, str(job.benchmark.data_hashes), str(class_options)

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        first_job = jobs[0]
        if not first_job.benchmark.is_leaderboard_column:
            return list(super().measure(jobs))
        measures = [job.benchmark.settings["measure"] for job in jobs]
        experiment = first_job.benchmark.load_data()
        return experiment.compute_measurements(measures, first_job.source, first_job.layer)
