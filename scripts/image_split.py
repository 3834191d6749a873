"""V1's two benchmarks share their images. A design is chosen on one half of them, and confirmed on the other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.metrics.splits import Split
from striate.benchmarks.neural.recording import Recording

DUPLICATE_CORRELATION = 0.9  # images with a higher pixel correlation are near-duplicates, and stay in one half
# More and larger test splits than Brain-Score's, because there are few images.
SEARCH_SPLIT_COUNT = 20
SEARCH_TEST_IMAGE_COUNT = 20


def split_into_halves(recording: Recording) -> Split:
    """Return the indices of the search half of the stimuli as `train`, and of the confirmation half as `test`."""
    pixels = np.stack([np.asarray(load_image()).ravel() for load_image in recording.stimuli.image_loaders])
    group_count, duplicate_groups = connected_components(np.corrcoef(pixels) > DUPLICATE_CORRELATION)
    search_groups = np.random.RandomState(0).permutation(group_count)[: group_count // 2]
    is_search_image = np.isin(duplicate_groups, search_groups)
    return Split(np.flatnonzero(is_search_image), np.flatnonzero(~is_search_image))


def build_search_benchmark() -> Benchmark:
    """Return the benchmark on the public neurons, cross-validated within the search half."""

    def build_splits(halves: Split) -> list[Split]:
        generator = np.random.RandomState(1)
        splits = []
        for _ in range(SEARCH_SPLIT_COUNT):
            indices = halves.train[generator.permutation(len(halves.train))]
            splits.append(Split(indices[SEARCH_TEST_IMAGE_COUNT:], indices[:SEARCH_TEST_IMAGE_COUNT]))
        return splits

    return _replace_splits("CoenCagli2015public.V1-pls", "searched-half", build_splits)


def build_confirmation_benchmark() -> Benchmark:
    """Return the benchmark on the reporting neurons, fitted on the search half and tested on the confirmation half."""
    return _replace_splits("CoenCagli2015.V1-pls", "unseen-half", lambda halves: [halves])


def _replace_splits(name: str, half_name: str, build_splits: Callable[[Split], list[Split]]) -> Benchmark:
    """Return a copy of the benchmark `name`, with the splits that `build_splits` makes from its two halves."""
    benchmark = load_catalogue()[name]

    def load_recording(*_files: object, **_settings: object) -> Recording:
        recording = benchmark.load_data().drop_unusable()
        return replace(recording, splits=build_splits(split_into_halves(recording)))

    return replace(
        benchmark,
        id=f"{name}-{half_name}",
        role="other",
        loader=load_recording,
        protocol_id=None,
        settings={**benchmark.settings, "half": half_name},
    )
