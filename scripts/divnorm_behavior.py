"""Divisive normalization (DN) against ReLU, on the behavioural benchmarks that apply to the zoo's matched pairs."""

from dataclasses import asdict

from scripts.markdown_blocks import format_tables, replace_block
from scripts.result_tables import DIVNORM_ANALYSES_PAGE, STUDIES_DIRECTORY
from striate.api import compare
from striate.benchmarks.presentation.tables import Table, format_with_interval
from striate.model_zoo.utils.storage import read_json, write_json

RESULTS_PATH = STUDIES_DIRECTORY / "divnorm/behavior.json"
BENCHMARKS_BY_PAIR = {
    ("alexnet_divnorm_tiny", "alexnet_relu_tiny"): ["Mur2013-rdm"],
    ("cnn2_divnorm_cifar10", "cnn2_relu_cifar10"): ["Mur2013-rdm", "CIFAR-10H"],
}


def update_behavior_table() -> None:
    """Compare each DN network with its ReLU counterpart on behaviour, and rewrite the study's table."""
    differences = []
    for (divnorm_model, relu_model), benchmarks in BENCHMARKS_BY_PAIR.items():
        differences += [asdict(difference) for difference in compare(divnorm_model, relu_model, benchmarks)]
    write_json(RESULTS_PATH, {"differences": differences})
    replace_block(DIVNORM_ANALYSES_PAGE, "behavior", format_behavior_block())


def format_behavior_block() -> str:
    """Return the study's table, from the stored results."""
    rows = []
    for row in read_json(RESULTS_PATH)["differences"]:
        difference = format_with_interval(row["difference"], row["interval"])
        rows.append([f"`{row['a'][0]}`", row["benchmark"], row["raw_b"], row["raw_a"], difference])
    return format_tables([Table("Raw scores", ["DN network", "Benchmark", "ReLU", "DN", "DN − ReLU, 95% CI"], rows)])
