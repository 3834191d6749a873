"""The command `demo`."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

import striate
from striate.cli.options import Device, Overwrite
from striate.cli.output import print_table
from striate.model_zoo.utils.progress import log_status

if TYPE_CHECKING:
    from striate.benchmarks.results import Result, Results

REPORT_PATH = Path("striate-demo.html")
NEXT_ARGUMENTS = "leaderboard timm:resnet18.a1_in1k"
NOTES = (
    "v1_cells has 204 fixed model cells: simple and complex cells with divisive normalization, and colour cells.",
    "A score compares the distribution of one tuning property with that in macaque V1. 1 is the noise ceiling.",
    "'tuned' means that the cells were selected to match that distribution, so only 'held out' rows test them.",
)


def run_demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML report to write.")] = REPORT_PATH,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Score model V1 cells, and write a report.

    It scores the model v1_cells on the 15 V1 tuning columns of Brain-Score's leaderboard, and downloads nothing.
    """
    from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS
    from striate.model_zoo.sources.v1_cells import V1_CELLS

    log_status(f"Presenting gratings to the model {V1_CELLS}.")
    results = cast("Results", striate.score(V1_CELLS, MARQUES_BENCHMARKS, device=device))
    report_path = striate.report(V1_CELLS, output=output, overwrite=overwrite)
    _print_scores(results)
    program = "striate" if shutil.which("striate") else shlex.join([sys.executable, "-m", "striate"])
    print(f"Report with figures: {report_path.resolve()}")
    print("Next, score a pretrained network. This downloads its weights and the recordings:")
    print(f"  {program} {NEXT_ARGUMENTS}")


def _print_scores(results: Sequence["Result"]) -> None:
    """Print each score and their mean, beside those of the stored untrained control."""
    from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_score

    rows = []
    controls = []
    for result in results:
        assert result.untrained is not None, "the stored control has the cells' input size and field of view"
        controls.append(result.untrained)
        is_held_out = any("held out" in note for note in result.notes)
        usage = "held out" if is_held_out else "tuned"
        rows.append([result.benchmark.removeprefix("Marques2020_"), mark_score(result), result.untrained.score, usage])
    means = fmean(result.score for result in results), fmean(control.score for control in controls)
    rows.append([f"mean of {len(results)}", *means, ""])
    header = "Marques2020 column", results[0].model, "untrained", "data"
    control_note = f"'untrained' is the stored score of {controls[0].network} with random weights."
    notes = [*NOTES, control_note, *list_unit_count_notes(results)]
    print_table(header, rows, "The V1 tuning columns of Brain-Score's leaderboard, computed locally", notes)
