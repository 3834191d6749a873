"""The catalogue entries of the tuning benchmarks."""

from collections.abc import Sequence

from typing_extensions import override

from striate.benchmarks.base import Benchmark, Experiment, Family, Role
from striate.benchmarks.tuning.presentation import TuningPresenter

ORIENTATION_PROPERTIES = ["circular_variance", "orientation_bandwidth", "orthogonal_preferred_ratio"]
PROPERTIES_BY_STUDY = {
    "Ringach2002": [*ORIENTATION_PROPERTIES, "modulation_ratio"],
    "DeValois1982a": ["preferred_orientation"],
    "DeValois1982b": ["peak_spatial_frequency"],
    "Schiller1976": ["spatial_frequency_bandwidth"],
    "Cavanaugh2002": ["surround_suppression_index", "grating_summation_field", "surround_diameter"],
}


def _load_experiment(properties: Sequence[str]) -> Experiment:
    from striate.benchmarks.tuning.experiment import TuningExperiment

    return TuningExperiment(properties)


def _create_benchmark(study: str, name: str, properties: list[str], role: Role = "other") -> Benchmark:
    return Benchmark(
        id=f"{study}.V1-{name}",
        family="tuning",
        region="V1",
        role=role,
        species="macaque",
        method="gratings, histogram similarity",
        loader=_load_experiment,
        protocol_id="tuning.benchmark:TuningExperiment",
        settings={"properties": properties},
        citations=(study.lower(), "marques2021"),
        topics=("V1 tuning",),
        has_pixel_baseline=True,
    )


ORIENTATION_BENCHMARK = _create_benchmark("Ringach2002", "tuning", ORIENTATION_PROPERTIES, role="built-in")
SINGLE_PROPERTY_BENCHMARKS = [
    _create_benchmark(study, name, [name]) for study, names in PROPERTIES_BY_STUDY.items() for name in names
]


class TuningFamily(Family):
    """The benchmarks that compare the tuning of a layer's central units with that of macaque V1."""

    name = "tuning"
    presenter = TuningPresenter(SINGLE_PROPERTY_BENCHMARKS)

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return [ORIENTATION_BENCHMARK, *SINGLE_PROPERTY_BENCHMARKS]
