"""The catalogue entries of the large data sets, and the binding of each to the user's download."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from typing_extensions import override

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Family, MeasurementJob, Option, Options
from striate.benchmarks.datasets.algonauts_rois import ROI_NAMES, get_layer_region
from striate.benchmarks.datasets.presentation import AlgonautsPresenter, ThingsPresenter
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.neural.family import NeuralFamily
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError

if TYPE_CHECKING:
    from striate.benchmarks.datasets.files import DatasetDirectories
    from striate.benchmarks.neural.recording import NeuralData, Recording

DATASET_OPTION = Option(
    "dataset",
    Path,
    "DIRECTORY",
    "Your download of TVSD, THINGS-fMRI or Algonauts 2023. Repeat it if the files are in several directories.",
    repeatable=True,
)
UNVERIFIED_NOTE = Note(
    "striate's reader of this data set was tested on simulated files in its layout, and not on the real recordings."
)
BRAINSCORE_VERSION = 3  # of Brain-Score's benchmarks, whose stored results have the same names
TVSD_NAME = "Papale2025"


def _raise_missing_dataset(benchmark_id: str, **_settings: object) -> NoReturn:
    """Raise the error for a benchmark without `dataset`. It is the loader until `configure` binds the files."""
    raise ResourceUnavailableError(
        f"{benchmark_id} needs `dataset`: the directory of your download (docs/datasets.md)."
    )


def _define_things_benchmarks(
    name: str, regions: Sequence[str], species: str, method: str, citation: str
) -> list[Benchmark]:
    benchmarks = []
    for metric in ("ridgecv", "ridge"):
        for region in regions:
            benchmark_id = f"{name}.{region}-{metric}"
            benchmark = Benchmark(
                id=benchmark_id,
                family="things",
                version=BRAINSCORE_VERSION,
                region=region,
                species=species,
                method=method,
                loader=partial(_raise_missing_dataset, benchmark_id),
                protocol_id=f"datasets:{name}.{region}",
                metric=metric,
                citations=(citation, "hebart2019", "schrimpf2018"),
                notes=(UNVERIFIED_NOTE,),
                is_routine=False,
                options=(DATASET_OPTION.name,),
            )
            benchmarks.append(benchmark)
    return benchmarks


def _define_algonauts_benchmark(roi: str | None) -> Benchmark:
    benchmark_id = f"Algonauts2023.{roi or 'all'}-ridgecv"
    return Benchmark(
        id=benchmark_id,
        family="algonauts",
        region=get_layer_region(roi),
        species="human",
        method="fMRI, ridge with leave-one-out α",
        loader=partial(_raise_missing_dataset, benchmark_id),
        protocol_id="datasets:Algonauts2023",
        settings={"roi": roi},
        score_formula="mean noise-normalized r²",
        citations=("gifford2023", "allen2022"),
        notes=(UNVERIFIED_NOTE,),
        is_routine=False,
        options=(DATASET_OPTION.name,),
    )


ALGONAUTS_BENCHMARKS = tuple(_define_algonauts_benchmark(roi) for roi in (None, *ROI_NAMES))
THINGS_BENCHMARKS = (
    *_define_things_benchmarks(TVSD_NAME, ("V1", "V4", "IT"), "macaque", "multi-unit activity", "papale2025"),
    *_define_things_benchmarks("Hebart2023_fmri", ("V1", "V2", "V4", "IT"), "human", "fMRI", "hebart2023"),
)


class DatasetFamily(Family):
    """A family whose benchmarks read the directories in `dataset`. A subclass defines `bind_files`."""

    options = (DATASET_OPTION,)
    required_options = (DATASET_OPTION.name,)

    def bind_files(self, benchmark: Benchmark, directories: "DatasetDirectories") -> Benchmark:
        """Check the download, and return a copy of `benchmark` with its loader and its `source_hashes`."""
        raise NotImplementedError

    @override
    def configure(self, benchmark: Benchmark, options: Options) -> Benchmark:
        if DATASET_OPTION.name not in options:
            _raise_missing_dataset(benchmark.id)
        from striate.benchmarks.datasets.files import DatasetDirectories

        directories = DatasetDirectories(options[DATASET_OPTION.name])
        return replace(self.bind_files(benchmark, directories), options=())

    @override
    def is_applicable(self, benchmark: Benchmark, identity: ModelIdentity) -> bool:
        return False

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        """Return the same key for all regions, metrics and layers of one model on one set of images."""
        return job.source, job.benchmark.source_hashes.get("stimuli")


class ThingsFamily(DatasetFamily, NeuralFamily):
    """TVSD and THINGS-fMRI, by the protocol of Brain-Score's benchmarks of the same names."""

    name = "things"
    presenter = ThingsPresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return THINGS_BENCHMARKS

    @override
    def bind_files(self, benchmark: Benchmark, directories: "DatasetDirectories") -> Benchmark:
        from striate.benchmarks.datasets import things_fmri, tvsd

        read_region = tvsd.read_region if benchmark.id.startswith(TVSD_NAME) else things_fmri.read_region
        data = read_region(directories, str(benchmark.region))
        return replace(
            benchmark,
            loader=lambda: data.sessions,
            source_hashes=data.source_hashes,
            notes=(*benchmark.notes, *data.notes),
            image_count=len(data.sessions[0].stimuli),
        )

    @override
    def load_data(self, benchmark: Benchmark) -> "Recording | NeuralData":
        if not isinstance(METRICS[str(benchmark.metric)], RegressionMetric):
            raise StriateError(
                f"{benchmark.catalogue_name} has a fixed test set, so `metric` must be a regression; "
                f"got {benchmark.metric}. Omit `metric`."
            )
        return benchmark.load_data()

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        return [measurement.with_details(NeuralDetails(parts="subjects")) for measurement in super().measure(jobs)]


class AlgonautsFamily(DatasetFamily):
    """The entire surface and each ROI of Algonauts 2023, by the challenge's metric."""

    name = "algonauts"
    presenter = AlgonautsPresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return ALGONAUTS_BENCHMARKS

    @override
    def bind_files(self, benchmark: Benchmark, directories: "DatasetDirectories") -> Benchmark:
        from striate.benchmarks.datasets.algonauts import hash_subjects, read_subjects
        from striate.benchmarks.datasets.algonauts_experiment import AlgonautsExperiment

        roi = benchmark.settings["roi"]
        subjects = read_subjects(directories, roi)
        source_hashes = hash_subjects(subjects)
        experiment = AlgonautsExperiment(subjects, roi, source_hashes["stimuli"])
        image_count = sum(len(subject.stimuli) for subject in subjects)
        return replace(benchmark, loader=lambda **_: experiment, source_hashes=source_hashes, image_count=image_count)

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        from striate.benchmarks.datasets.algonauts_experiment import measure_experiments

        experiments = [job.benchmark.load_data() for job in jobs]
        return measure_experiments(experiments, jobs[0].source, [str(job.layer) for job in jobs])
