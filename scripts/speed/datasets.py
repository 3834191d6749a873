"""The memory that the responses of one Algonauts 2023 subject require, at their real size."""

import sys
from collections.abc import Iterator

import striate
from scripts.speed.harness import Row, report_value, run_process, use_empty_cache
from tests.support.dataset_layouts import write_algonauts
from tests.support.models import create_tiny_model

TRAIN_IMAGE_COUNT = 9840
VERTICES_PER_HEMISPHERE = 20_000


def measure_algonauts_size() -> Iterator[Row]:
    """Score a layer of 512 features, so that the responses and not the Gram matrix determine the peak memory."""
    with use_empty_cache() as directory:
        write_algonauts(directory, directory, 1, TRAIN_IMAGE_COUNT, VERTICES_PER_HEMISPHERE)
        run = run_process(sys.executable, "-m", "scripts.speed.datasets", directory / "subj01")
    yield report_value("One subject: about 9,800 training images, 40,000 vertices, 512 features", run.seconds)
    yield report_value("Its peak memory", run.peak_gb, 4, "GB")


if __name__ == "__main__":
    striate.score(create_tiny_model(), "Algonauts2023.all-ridgecv", "3", dataset=sys.argv[1])
