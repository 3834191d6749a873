"""The catalogue entries of the MNIST benchmarks."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from typing_extensions import override

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Experiment, Family, MeasurementJob
from striate.benchmarks.digits.presentation import DigitsPresenter
from striate.benchmarks.measurement import Measurement
from striate.model_zoo.datasets.mnist_files import MNIST_FILES

if TYPE_CHECKING:
    from striate.benchmarks.digits.experiment import LowDataExperiment


def _load_top1(*paths: Path) -> Experiment:
    from striate.benchmarks.digits.experiment import Top1Experiment

    return Top1Experiment(*paths)


def _load_first_100(*paths: Path) -> Experiment:
    from striate.benchmarks.digits.experiment import First100Experiment

    return First100Experiment(*paths)


def _load_low_data(*paths: Path, methods: list[str]) -> Experiment:
    from striate.benchmarks.digits.experiment import LowDataExperiment

    return LowDataExperiment(*paths, methods=methods)


TOP1 = Benchmark(
    id="MNIST-top1",
    family="digits",
    method="the model's own classifier",
    loader=_load_top1,
    protocol_id="digits.benchmark:Top1",
    files=(*MNIST_FILES["train"], *MNIST_FILES["test"]),
    score_formula="accuracy",
    citations=("mnist",),
)
FIRST_100 = replace(
    TOP1,
    id="MNIST-100",
    version=2,
    method="fine-tuned on the first 100 labels",
    loader=_load_first_100,
    protocol_id="digits.benchmark:First100",
    citations=("mnist", "bergstra2009"),
    has_pixel_baseline=True,
)
LOW_DATA_PROBE = replace(
    TOP1,
    id="MNIST-low-data-probe",
    method="10 to 10,000 labels, probed",
    loader=_load_low_data,
    protocol_id="digits.benchmark:LowData",
    settings={"methods": ["linear_probe"]},
    score_formula="the linear probe's accuracy, averaged over 7 sizes",
)
LOW_DATA = replace(
    LOW_DATA_PROBE,
    id="MNIST-low-data",
    version=2,
    method="10 to 10,000 labels, probed and fine-tuned",
    settings={"methods": ["linear_probe", "fine_tuning"]},
    is_routine=False,  # its fine-tuning takes hours, and its score equals the probe's
)


class DigitsFamily(Family):
    """The MNIST benchmarks."""

    name = "digits"
    presenter = DigitsPresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return TOP1, FIRST_100, LOW_DATA, LOW_DATA_PROBE

    @override
    def is_applicable(self, benchmark: Benchmark, model: ModelIdentity) -> bool:
        if "mnist" in (model.labels_seen or ()):
            return benchmark == TOP1
        return benchmark in (FIRST_100, LOW_DATA)

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        # The models of a low-data benchmark share their controls.
        return job.benchmark.id if job.benchmark.loader is _load_low_data else id(job)

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> Iterator[Measurement]:
        """Yield the measurements one by one, so that each is stored before the next model runs."""
        benchmark = jobs[0].benchmark
        if benchmark.loader is not _load_low_data:
            return iter(super().measure(jobs))
        experiment = cast("LowDataExperiment", self.load_experiment(benchmark))
        return experiment.iter_measurements([(job.source, job.layer) for job in jobs])
