"""The family of Brain-Score's benchmarks. Lower layers find it through the entry point group `striate.families`."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, MeasurementJob
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics import METRICS
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.neural.family import NeuralFamily
from striate.brainscore.environment import import_brainscore, is_installed, isolate_brainscore, list_registered_names
from striate.brainscore.presentation import BrainScorePresenter
from striate.model_zoo.utils.errors import IncompatibleModelError

if TYPE_CHECKING:
    from striate.benchmarks.neural.recording import NeuralData
    from striate.brainscore.adapters.benchmark_import import ImportedData

NATIVE_PREFIX = "brainscore."  # selects Brain-Score's benchmark where the catalogue has one with the same name


class BrainScoreFamily(NeuralFamily):
    """Brain-Score's benchmarks. Those whose protocol striate reproduces take the fast path; the rest run natively."""

    name = "brainscore"
    presenter = BrainScorePresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return ()

    @override
    def list_external_names(self) -> Collection[str]:
        if not is_installed():
            return ()
        catalogue = load_catalogue()
        names = list_registered_names("benchmark")
        return [*names, *(NATIVE_PREFIX + name for name in names if name in catalogue)]

    @override
    def load_external(self, name: str) -> Benchmark:
        from striate.brainscore.adapters.benchmark_import import import_benchmark

        with isolate_brainscore(name):
            return import_benchmark(name, import_brainscore().load_benchmark(name.removeprefix(NATIVE_PREFIX)))

    @override
    def load_data(self, benchmark: Benchmark) -> "NeuralData":
        data: ImportedData = benchmark.load_data()
        if not data.sessions:
            raise IncompatibleModelError(f"{benchmark.id} runs Brain-Score's own code, which only gives a score.")
        return list(data.sessions)

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        """Group every region, subject and metric that shares a network and a stimulus set."""
        if job.source.runner is None or not job.benchmark.is_cacheable:
            return id(job)
        return job.source, job.benchmark.source_hashes["stimuli"]

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        from striate.brainscore.adapters.model_import import BrainModelResponseSource
        from striate.brainscore.adapters.native_runner import run_native_benchmark

        # A native benchmark and a black box are always alone in their batch.
        first_job = jobs[0]
        data: ImportedData = first_job.benchmark.load_data()
        if not data.sessions:
            return [run_native_benchmark(first_job)]
        if isinstance(first_job.source, BrainModelResponseSource):
            if len(data.time_bins) > 1:  # a black box may respond differently in each bin
                return [run_native_benchmark(first_job)]
            source = first_job.source.with_recording_window(data.time_bins[0], data.trial_count)
            jobs = [replace(first_job, source=source)]
        measurements = super().measure(jobs)
        return [
            measurement.with_details(_build_details(job.benchmark))
            for measurement, job in zip(measurements, jobs, strict=True)
        ]


def _build_details(benchmark: Benchmark) -> NeuralDetails:
    """Return the details that describe the sessions and the metric of a benchmark on the fast path."""
    data: ImportedData = benchmark.load_data()
    protocol = data.sessions[0].protocol
    assert protocol is not None
    bin_count = 1 if protocol.fit_responses is None else len(data.time_bins)
    phrase = METRICS[str(benchmark.metric)].phrase
    if benchmark.metric == "ridge" and benchmark.base_name is None:
        phrase = f"by ridge regression (α = {bin_count * protocol.alphas[0]:g})"
    if bin_count > 1:
        return {"parts": "time bins", "phrase": f"{phrase}, with one fit for all time bins"}
    return {"parts": data.session_noun, "phrase": phrase}


FAMILY = BrainScoreFamily()
