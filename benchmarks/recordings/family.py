"""The family of benchmarks on a user's own recordings, whether defined by options or saved under a name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from typing_extensions import override

from striate.benchmarks.base import Benchmark, MeasurementJob, Option, Options
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.neural.family import NeuralFamily
from striate.benchmarks.recordings.assumptions import UserBenchmark
from striate.benchmarks.recordings.presentation import RecordingsPresenter
from striate.benchmarks.recordings.saved_benchmarks import list_saved_benchmarks
from striate.model_zoo.sources.pixels import PIXELS

OPTIONS = (
    Option(
        "responses",
        Path,
        "FILE",
        "Your responses. For several sessions, repeat it or name a directory.",
        repeatable=True,
    ),
    Option("rdm", Path, "FILE", "Dissimilarity matrices, instead of responses.", repeatable=True),
    Option("mask", Path, "FILE", "For NIfTI or GIFTI responses, a mask or an atlas in their space.", repeatable=True),
    Option("volumes", Path, "FILE", "A table that names the image of each NIfTI or GIFTI volume.", repeatable=True),
    Option("images", Path, "PATH", "Your images: a directory, a zip, a tar or an array."),
    Option("region", str, "NAME", "The recorded region: V1, V2, V4, IT or any other name."),
    Option("degrees", float, "WIDTH", "The images' width on the screen."),
    Option("offset", str, "X,Y", "The images' centre, in degrees right of and above the centre of view."),
    Option("window", str, "START,END", "The response window, in ms from stimulus onset."),
    Option("baseline", str, "START,END", "A window whose mean rate is subtracted."),
    Option("bins", str, "START,WIDTH", "The time bins in ms, if the file does not give them."),
    Option("by_time", bool, "", "Score each time bin too."),
    Option("onset_column", str, "NAME", "The column of an NWB file's trials that gives the stimulus onset."),
    Option("axes", str, "NAMES", "An array's axes in order, such as units,stimuli,repeats,time."),
    Option("variable", str, "NAME", "The array, sheet, column or NWB table to read."),
    Option("stimulus_column", str, "NAME", "The column that identifies each row's image."),
    Option("role", str, "NAME=ROLE", "The role of a column or variable, as in pupil=ignore.", repeatable=True),
    Option(
        "image_order", str, "ORDER", "For data that do not name the images: natural, lexicographic, or a file of names."
    ),
    Option("count_from", int, "0|1", "Whether numeric image ids are 0-based or 1-based indices."),
    Option("missing", str, "NUMBER", "The numbers that mark a missing value, trials:NUMBER, or none."),
    Option("rdm_type", str, "TYPE", "dissimilarity or similarity, if the matrices look like similarities."),
    Option("region_labels", str, "LABELS", "The comma-separated labels that stand for the region, or all."),
    Option("split", str, "NAME", "A fixed train/test split: a column, a table's path, or 'folder'."),
    Option("groups", str, "NAME", "Keep related images in one fold: a column, a table's path, or 'folder'."),
    Option("unit_labels", Path, "FILE", "A table of each unit's animal, array, area and so on."),
    Option("min_reliability", float, "R", "Exclude units with a lower reliability on the training stimuli."),
    Option("twins", str, "near|exact", "Which images count as duplicates of each other."),
    Option("white", float, "VALUE", "The pixel value of white, in images of more than 8 bits."),
    Option("background", str, "COLOUR", "The colour behind transparent pixels. By default, the screen's grey."),
    Option("exif_rotation", str, "apply|ignore", "Whether the images were shown rotated by their EXIF tags."),
    Option("image_shape", str, "SHAPE", "The shape of an array of images, with n for their axis: n,48,64,3."),
    Option("species", str, "NAME", "The recorded species, for the tables."),
)


class RecordingsFamily(NeuralFamily):
    """A `NeuralFamily` on a user's data, which also verifies the assumptions made in reading them."""

    name = "recordings"
    presenter = RecordingsPresenter()
    options = OPTIONS
    defining_options = ("responses", "rdm")

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return list_saved_benchmarks()

    @override
    def build_from_options(self, options: Options) -> Benchmark | None:
        # Any other keyword is left for the catalogue to report.
        if not options or not options.keys() <= {option.name for option in OPTIONS}:
            return None
        from striate.benchmarks.recordings.custom_benchmark import recordings

        return recordings(**options)

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        measurements = list(super().measure(jobs))
        for job, measurement in zip(jobs, measurements, strict=True):
            if not isinstance(job.benchmark, UserBenchmark):
                continue
            runner = job.source.runner
            is_pixel_baseline = runner is not None and runner.model.name == PIXELS
            for assumption in job.benchmark.assumptions:
                assumption.verify(measurement, partial(self._measure_alternative, job), is_pixel_baseline)
        return measurements

    def _measure_alternative(self, job: MeasurementJob, alternative: Benchmark) -> Measurement:
        """Measure `job` on an alternative interpretation of its data, with the same metric."""
        benchmark = replace(alternative, metric=job.benchmark.metric)
        (measurement,) = super().measure([replace(job, benchmark=benchmark)])
        return measurement
