"""The catalogue entries and the methods text of the physiology benchmarks."""

from collections.abc import Collection, Sequence

from typing_extensions import override

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Experiment, Family, Presenter
from striate.benchmarks.measurement import Note
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.details import PhysiologyDetails
from striate.benchmarks.tuning.physiology.indices import INDICES

DEFINITIONS = {
    "c50": "the semisaturation contrast of a Naka–Rushton fit to the responses at contrasts from 1% to 100%",
    "exponent": "the exponent of a Naka–Rushton fit to the responses at contrasts from 1% to 100%",
    "saturation_index": "twice the area under the contrast response, relative to its maximum, minus 1",
    "cross_orientation_index": "1 − R(test + orthogonal mask) / R(test), with both gratings at 50% contrast",
    "c50_shift": "the increase of the semisaturation contrast, in octaves, under an orthogonal mask of 50% contrast",
    "bandwidth_change": "the orientation half-width at 100% contrast minus that at 25%, in degrees",
    "parallel_suppression": "1 − R(centre + parallel surround) / R(centre)",
    "orthogonal_suppression": "1 − R(centre + orthogonal surround) / R(centre)",
    "surround_selectivity": "(R(centre + orthogonal surround) − R(centre + parallel surround)) / R(centre)",
}
NO_REFERENCE_NOTE = Note("This index describes the model, and has no macaque reference: higher is not better.")


def _load_experiment(index: str) -> Experiment:
    from striate.benchmarks.tuning.physiology.experiment import MedianIndexExperiment

    return MedianIndexExperiment(index)


BENCHMARKS = [
    Benchmark(
        id=f"physiology-{name}",
        family="physiology",
        region="V1",
        method=f"gratings, {INDICES[name].label}",
        loader=_load_experiment,
        protocol_id="physiology:median",
        settings={"index": name},
        score_formula="the median over units",
        notes=(NO_REFERENCE_NOTE,),
        is_routine=False,
    )
    for name in DEFINITIONS
]


class PhysiologyPresenter(Presenter):
    """The presenter of the `physiology` family."""

    heading = "In-silico physiology"

    @override
    def describe_protocol(self, result: Result) -> str:
        definition = DEFINITIONS[result.get_details(PhysiologyDetails)["index"]]
        return (
            f"is the median over units of {definition}. Each unit was tested with its preferred grating, and its "
            "response R was the rectified change of its activation from a blank screen, averaged over phases. The "
            "intervals resample the model's units."
        )


class PhysiologyFamily(Family):
    """The benchmarks that report a layer's median index, so that `compare` can test it between conditions."""

    name = "physiology"
    presenter = PhysiologyPresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return BENCHMARKS

    @override
    def suggest_arguments(self, identity: ModelIdentity, scored_names: Collection[str]) -> list[str]:
        return []  # these do not rank models, so no report is incomplete without them
