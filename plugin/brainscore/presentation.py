"""Labels and methods text for results on Brain-Score's benchmarks."""

from typing_extensions import override

from striate.benchmarks.base import Benchmark
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.neural.presentation import NeuralPresenter
from striate.benchmarks.results import Result


class BrainScorePresenter(NeuralPresenter):
    """Presenter of results from both the fast path and Brain-Score's code."""

    heading = "Brain-Score's benchmarks"

    @override
    def get_method_label(self, benchmark: Benchmark) -> str:
        if benchmark.metric == "ridge":  # the default label states α = 1
            return f"{benchmark.method}, ridge"
        return super().get_method_label(benchmark)

    @override
    def get_formula(self, benchmark: Benchmark, has_ceiling: bool) -> str:
        uses_native_formula = benchmark.base_name is None and (has_ceiling or not benchmark.is_cacheable)
        if uses_native_formula:
            return benchmark.score_formula
        return super().get_formula(benchmark, has_ceiling)

    @override
    def describe_protocol(self, result: Result) -> str:
        if "stimuli" in result.get_details(NeuralDetails):
            return super().describe_protocol(result)
        return "was run by Brain-Score's own code."
