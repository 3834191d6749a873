"""The catalogue entries of the filter benchmarks."""

from collections.abc import Sequence

from typing_extensions import override

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.base import Benchmark, Experiment, Family, Option
from striate.benchmarks.filters.constants import MIN_ORIENTED_SIZE_PX
from striate.benchmarks.filters.presentation import FiltersPresenter


def _load_experiment(measure: str, group_size: int | None) -> Experiment:
    from striate.benchmarks.filters.experiment import GroupSimilarityExperiment

    return GroupSimilarityExperiment(measure, group_size)


def _create_benchmark(benchmark_id: str, measure: str) -> Benchmark:
    return Benchmark(
        id=benchmark_id,
        family="filters",
        method=f"{measure} similarity of filters",
        loader=_load_experiment,
        protocol_id="filters.benchmark:GroupSimilarity",
        settings={"measure": measure, "group_size": None},
        score_formula="within groups − between groups",
        citations=("divnorm",),
        options=("group_size",),
    )


BENCHMARKS = (_create_benchmark("filters-orientation", "orientation"), _create_benchmark("filters-color", "colour"))


class FiltersFamily(Family):
    """The benchmarks of filter similarity within normalization groups."""

    name = "filters"
    presenter = FiltersPresenter()
    options = (
        Option("group_size", int, "N", "The number of consecutive filters in a group. By default, the model's."),
    )

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return BENCHMARKS

    @override
    def is_applicable(self, benchmark: Benchmark, model: ModelIdentity) -> bool:
        if model.first_filter_width is None:
            return False
        if benchmark.settings["measure"] == "orientation":
            return model.first_filter_width >= MIN_ORIENTED_SIZE_PX
        is_greyscale = model.preprocessing is not None and len(model.preprocessing.get("mean", ())) == 1
        return not is_greyscale
