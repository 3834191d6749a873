"""Run speed benchmarks, print each row with its target, and rewrite their tables in docs/speed.md."""

import argparse
import os
import pkgutil
import sys
import tempfile
import traceback
from dataclasses import astuple
from pathlib import Path

import torch

from scripts.markdown_blocks import replace_block
from striate.benchmarks.presentation.tables import format_markdown_table

PAGE = Path(__file__).parents[2] / "docs/speed.md"
# Each group's generator of rows, by the name of its block in `PAGE`. A module is imported only when its group runs,
# because some need Brain-Score or a peer.
CPU_GROUPS = {
    "startup": "scoring:measure_startup",
    "layer": "scoring:measure_layer_score",
    "metric": "metrics:measure_pls",
    "first_score": "scoring:measure_first_score",
    "mapping": "scoring:measure_search_regret",
    "peers": "metrics:measure_regression_peers",
    "ridgecv": "metrics:measure_ridgecv",
    "similarity": "metrics:measure_similarity",
    "v4_column": "v4_column:measure_v4_column",
    "gratings": "leaderboard:measure_v1_columns",
    "cortex_columns": "leaderboard:measure_cortex_columns",
    "behavior": "leaderboard:measure_behavior_columns",
    "extraction": "activations:measure_extraction",
    "monitor": "activations:measure_monitor",
    "overlap": "pipeline:measure_overlap",
    "encoding": "encoding:measure_encoding",
    "encoding_memory": "encoding:measure_encoding_memory",
    "hebart": "large_benchmarks:measure_hebart_size",
    "papale": "large_benchmarks:measure_papale_size",
    "algonauts": "datasets:measure_algonauts_size",
    "brainscore": "scoring:measure_brainscore_interface",
    "scale": "scoring:measure_scaling",
    "commands": "commands:measure_commands",
    "recordings": "recordings:measure_recordings",
    "pretraining": "digits:measure_pretraining",
    "probe": "digits:measure_linear_probe",
    "low_data": "digits:measure_low_data_comparison",
    "filters": "filters:measure_filters",
    "tuning": "filters:measure_tuning",
    "physiology": "physiology:measure_physiology",
    "corruptions": "robustness:measure_corruptions",
    "robustness": "robustness:measure_robustness",
    "papers": "papers:measure_citations",
    "divnorm": "divnorm:measure_divnorm",
    "flagships": "flagships:measure_inference",
    "retrofit": "flagships:measure_retrofit",
}
CUDA_GROUPS = {
    "gpu_score": "accelerator:measure_score",
    "gpu_first_score": "accelerator:measure_first_score",
    "gpu_ridgecv": "accelerator:measure_ridgecv",
    "gpu_corruptions": "accelerator:measure_corruptions",
    "gpu_divnorm": "accelerator:measure_divnorm",
    "gpu_agreement": "accelerator:measure_agreement",
}
GROUPS = CPU_GROUPS | CUDA_GROUPS


def run_group(name: str) -> None:
    """Print each row of the group `name` as it is measured, and then replace the group's table."""
    measure = pkgutil.resolve_name(f"scripts.speed.{GROUPS[name]}")
    table_rows = []
    for row in measure():
        print(" | ".join(astuple(row)), flush=True)
        table_rows.append((row.job, row.value, row.reference, row.ratio))
    replace_block(PAGE, name, format_markdown_table(("Job", "striate", "Reference", "Ratio"), table_rows))


def parse_group_names() -> list[str]:
    """Return the groups that the command line names, or else all that this machine can run."""
    parser = argparse.ArgumentParser(prog="python -m scripts.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GROUP", help=f"By default, all of: {', '.join(GROUPS)}.")
    names = parser.parse_args().names
    if unknown_names := sorted(set(names) - GROUPS.keys()):
        parser.error(f"GROUP must be one of {', '.join(GROUPS)}; got {', '.join(unknown_names)}.")
    available_groups = GROUPS if torch.cuda.is_available() else CPU_GROUPS
    if unavailable_names := sorted(set(names) - available_groups.keys()):
        parser.error(f"{', '.join(unavailable_names)} must run on a CUDA device; this machine has none.")
    return names or list(available_groups)


def main() -> None:
    """Run the selected groups. A group that raises does not stop the others, but sets the exit status."""
    failed_names = []
    for name in parse_group_names():
        try:
            run_group(name)
        except Exception:
            traceback.print_exc()
            failed_names.append(name)
    if failed_names:
        sys.exit(f"These groups failed: {', '.join(failed_names)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        # Brain-Score reads these when it is imported.
        os.environ.update(
            RESULTCACHING_HOME=cache_directory, BRAINSCORE_HOME=cache_directory, BS_INSTALL_DEPENDENCIES="no"
        )
        main()
