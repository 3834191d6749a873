"""Labels and plots for results on a user's own recordings."""

from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import PlotModels
from striate.benchmarks.neural.presentation import NeuralPresenter
from striate.benchmarks.results import UNSTATED_SPECIES, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _plot_time_course(
    models: PlotModels, benchmark: str | None = None, layer: str | None = None, **options: object
) -> "Figure":
    from striate.benchmarks.neural.figures import plot_time_course

    return plot_time_course(models, benchmark, layer, options)


class RecordingsPresenter(NeuralPresenter):
    """A `NeuralPresenter` whose labels also show the species and the variable that was read."""

    heading = "Your recordings"
    plots = {"time": _plot_time_course}

    @override
    def get_traits(self, result: Result) -> dict[str, str]:
        traits = super().get_traits(result)
        arguments = result.provenance["arguments"]
        species = result.common_details["species"]
        if arguments and species != UNSTATED_SPECIES:
            traits = {"species": species} | traits
        if arguments.get("variable"):
            traits["variable"] = f"variable {arguments['variable']}"
        return traits
