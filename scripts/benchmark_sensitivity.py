"""Each benchmark's untrained control, and the smallest difference that the benchmark can detect."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean, median
from typing import Annotated, Any

import typer

from scripts.markdown_blocks import format_tables, replace_block
from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result
from striate.benchmarks.untrained_baselines import CONTROLS_FILE, UntrainedBaseline
from striate.model_zoo.utils.storage import read_json, write_json
from striate.scoring.comparison import compute_difference
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import ScoreRequest, run_requests

PAGE = Path("docs/benchmarks.md")
RESULTS_PATH = Path("docs/worth.json")
IMAGENET_NETWORKS = (
    "timm:resnet18.a1_in1k",
    "timm:regnety_002.pycls_in1k",
    "timm:mobilenetv3_small_100.lamb_in1k",
    "timm:convnext_atto.d2_in1k",
    "timm:efficientnet_b0.ra_in1k",
)
OTHER_NETWORKS = {
    "CIFAR-10H": ("cnn2_relu_cifar10", "cnn2_divnorm_cifar10"),
    "MNIST-top1": ("complexcell_mnist", "complexcell_finetuned_mnist"),
    "MNIST-100": ("complexcell_mnist_movies", "complexcell_mixed_movies"),
    "MNIST-low-data-probe": ("complexcell_mnist_movies", "complexcell_mixed_movies"),
}
Z_80 = 0.84  # a true difference this many standard errors beyond the interval is detected in 80% of experiments

ResultsByNetwork = Mapping[str, Mapping[str, Result]]  # by network, and then by benchmark id


def select_benchmarks(patterns: Sequence[str] | None) -> list[Benchmark]:
    """Return the benchmarks whose names match any of the glob `patterns`, or all if there are none."""
    return [
        benchmark
        for name, benchmark in load_catalogue().items()
        if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])
    ]


def update_sensitivity(patterns: Annotated[list[str] | None, typer.Option("--benchmark")] = None) -> None:
    """Score pretrained and untrained networks, and rewrite the stored controls and their table.

    With --benchmark, a glob pattern, only the matching benchmarks are measured again.
    """
    selected = select_benchmarks(patterns)
    networks = dict.fromkeys(network for benchmark in selected for network in _list_networks(benchmark))
    trained = {network: _score_network(network, selected, untrained_seed=None) for network in networks}
    untrained = {network: _score_network(network, selected, untrained_seed=0) for network in networks}
    controls = read_json(CONTROLS_FILE)["controls"]
    rows = read_json(RESULTS_PATH)["benchmarks"]
    for benchmark in selected:
        controls.pop(benchmark.id, None)
        rows.pop(benchmark.id, None)
        benchmark_networks = _list_networks(benchmark)
        if benchmark_networks and (control := untrained[benchmark_networks[0]].get(benchmark.id)):
            controls[benchmark.id] = asdict(_build_control(benchmark_networks[0], control))
        if sum(benchmark.id in trained[network] for network in benchmark_networks) > 1:
            rows[benchmark.id] = _build_row(benchmark, trained, untrained)
    write_json(CONTROLS_FILE, {"controls": {name: controls[name] for name in load_catalogue() if name in controls}})
    write_json(RESULTS_PATH, {"benchmarks": {name: rows[name] for name in load_catalogue() if name in rows}})
    replace_block(PAGE, "worth", format_sensitivity_block())


def _list_networks(benchmark: Benchmark) -> Sequence[str]:
    """Return the networks to score on `benchmark`. The first, with random weights, is its stored control."""
    if benchmark.id in OTHER_NETWORKS or benchmark.family == "digits":
        return OTHER_NETWORKS.get(benchmark.id, ())
    if benchmark.role == "choosing":  # nothing is reported on these, so they need only the control
        return IMAGENET_NETWORKS[:1]
    return IMAGENET_NETWORKS if benchmark.is_routine else ()


def _score_network(network: str, selected: Sequence[Benchmark], untrained_seed: int | None) -> dict[str, Result]:
    handle = ModelHandle(network, untrained=untrained_seed)
    requests = [
        ScoreRequest(handle, benchmark, optional=True) for benchmark in selected if network in _list_networks(benchmark)
    ]
    return {result.benchmark: result for result in run_requests(requests)}


def _build_control(network: str, result: Result) -> UntrainedBaseline:
    assert result.input_size is not None
    return UntrainedBaseline(
        network=network,
        version=result.version,
        score=round(result.score, 4),
        raw=round(result.raw, 4),
        input_size=result.input_size,
        field_of_view=result.common_details.get("field_of_view"),
    )


def _build_row(benchmark: Benchmark, trained: ResultsByNetwork, untrained: ResultsByNetwork) -> dict[str, Any]:
    """Return each network's difference from its control, and the median smallest difference between two networks."""
    results = {}
    comparisons = {}
    for network in _list_networks(benchmark):
        if result := trained[network].get(benchmark.id):
            results[network] = result
            if control := untrained[network].get(benchmark.id):
                interval = compute_difference([result], [control]).interval
                comparisons[network] = {"trained": result.raw, "untrained": control.raw, "interval": interval}
    smallest_differences = []
    for first, second in itertools.combinations(results.values(), 2):
        difference = compute_difference([first], [second])
        smallest_differences.append(difference.interval[1] - difference.difference + Z_80 * difference.error)
    return {"networks": comparisons, "smallest_difference": median(smallest_differences)}


def format_sensitivity_block() -> str:
    """Return the manual's table, from the stored results."""
    header = [
        "Benchmark",
        "Trained",
        "Untrained",
        "Better / worse",
        "Separates trained from untrained",
        "Smallest difference",
    ]
    rows = [_format_row(name, row) for name, row in read_json(RESULTS_PATH)["benchmarks"].items() if row["networks"]]
    return format_tables([Table("", header, rows)])


def _format_row(name: str, row: Mapping[str, Any]) -> list[Any]:
    comparisons = row["networks"].values()
    better_count = sum(comparison["interval"][0] > 0 for comparison in comparisons)
    worse_count = sum(comparison["interval"][1] < 0 for comparison in comparisons)
    verdict = "no"
    if better_count > worse_count:
        verdict = "yes" if better_count == len(comparisons) else "sometimes"
    trained_mean = fmean(comparison["trained"] for comparison in comparisons)
    untrained_mean = fmean(comparison["untrained"] for comparison in comparisons)
    counts = f"{better_count} / {worse_count} of {len(comparisons)}"
    return [f"`{name}`", trained_mean, untrained_mean, counts, verdict, row["smallest_difference"]]
