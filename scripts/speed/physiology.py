"""All experiments of `striate tuning` on a pretrained ResNet-50."""

from collections.abc import Iterator

from scripts.speed.harness import RESNET50, STRIATE, Row, report_value, run_process, use_empty_cache


def measure_physiology() -> Iterator[Row]:
    """Time every experiment on the 512 central units of `layer2`, with the imports and the loading of the model."""
    with use_empty_cache():
        run = run_process(STRIATE, "tuning", RESNET50, "--layer", "layer2")
    yield report_value("`striate tuning` on ResNet-50's `layer2`, command line", run.seconds, 60)
    yield report_value("Its peak memory", run.peak_gb, unit="GB")
