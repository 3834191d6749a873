"""The metrics, through Brain-Score's interface, against Brain-Score, ikpls and himalaya."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import striate
from scripts.speed.harness import (
    Row,
    report_overhead,
    report_speedup,
    run_worker,
    time_call,
    use_empty_cache,
)
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.splits import shuffle_splits
from striate.brainscore.environment import import_brainscore
from tests.support.brainscore_objects import make_assembly
from tests.support.environment import REPOSITORY

UNIT_COUNT = 100
LATENT_COUNT = 500
SPLIT_COUNT = 10


def _make_assemblies(stimulus_count: int, feature_count: int = 20_000) -> tuple[Any, Any]:
    """Return a source of rectified features with a power-law spectrum, and a target whose variance is half noise."""
    generator = np.random.default_rng(stimulus_count)
    latents = generator.standard_normal((stimulus_count, LATENT_COUNT), np.float32)
    latents /= np.sqrt(np.arange(1, LATENT_COUNT + 1, dtype=np.float32))
    features = np.maximum(latents @ generator.standard_normal((LATENT_COUNT, feature_count), np.float32), 0)
    responses = latents @ generator.normal(size=(LATENT_COUNT, UNIT_COUNT))
    responses += responses.std() * generator.normal(size=responses.shape)
    ids = [f"{index:05}" for index in range(stimulus_count)]
    return make_assembly(features, ids, "f"), make_assembly(responses, ids)


def _time_striate(metric: str, source: Any, target: Any, repeat_count: int = 3) -> float:
    striate.register()
    brainscore = import_brainscore()
    return time_call(lambda: brainscore.load_metric(f"striate-{metric}")(source, target), repeat_count)


def _time_brainscore(metric: str, source: Any, target: Any, timed_split_count: int = SPLIT_COUNT) -> tuple[str, float]:
    """Return the peer's label, and the seconds of its fastest implementation of `metric`, scaled to ten splits."""
    from brainscore_vision.metrics.regression_correlation import metric as native_metrics

    regression_factories = {
        "pls": [native_metrics.pls_regression],
        "ridge": [native_metrics.ridge_regression],
        "ridgecv": [native_metrics.dual_ridge_cv_regression, native_metrics.ridge_cv_regression],
    }
    durations = []
    for create_regression in regression_factories[metric]:
        native_metric = native_metrics.CrossRegressedCorrelation(
            create_regression(), native_metrics.pearsonr_correlation(), {"splits": timed_split_count}
        )
        durations.append(time_call(partial(native_metric, source, target)))
    return _format_peer("Brain-Score", timed_split_count), min(durations) * SPLIT_COUNT / timed_split_count


def _time_ikpls(source: Any, target: Any, timed_split_count: int) -> tuple[str, float]:
    """Return the peer's label, and its seconds scaled to ten splits."""
    splits = shuffle_splits(len(source))[:timed_split_count]
    train_indices = [split.train for split in splits]
    test_indices = [split.test for split in splits]
    with use_empty_cache() as directory:
        np.savez(directory / "data.npz", x=source.values, y=target.values, train=train_indices, test=test_indices)
        run = run_worker("ikpls_regression", directory / "data.npz", python=REPOSITORY / ".venv-ikpls/bin/python")
    return _format_peer("ikpls", timed_split_count), float(run.stdout) * SPLIT_COUNT / timed_split_count


def _time_himalaya(source: Any, target: Any) -> tuple[str, float]:
    """Return the peer's label, and the seconds of its default float32, five-fold search, scaled to ten splits."""
    from himalaya.kernel_ridge import KernelRidgeCV

    train, test = shuffle_splits(len(source))[0]
    solver_parameters = {"local_alpha": False, "n_alphas_batch": 10}

    def fit_and_predict() -> None:
        model = KernelRidgeCV(ALPHAS.numpy(), fit_intercept=True, solver_params=solver_parameters, warn=False)
        model.fit(source.values[train], target.values[train].astype(np.float32)).predict(source.values[test])

    return _format_peer("himalaya", 1), SPLIT_COUNT * time_call(fit_and_predict)


def _format_peer(name: str, timed_split_count: int) -> str:
    return f"{name} (one split × {SPLIT_COUNT})" if timed_split_count == 1 else name


def measure_pls() -> Iterator[Row]:
    """Time PLS against Brain-Score, with many features and with many stimuli."""
    for stimulus_count, feature_count, min_speedup in ((640, 20_000, 200), (3200, 200, 1)):
        source, target = _make_assemblies(stimulus_count, feature_count)
        job = f"`pls`, {stimulus_count:,} × {feature_count:,}"
        seconds = _time_striate("pls", source, target)
        yield report_speedup(job, seconds, *_time_brainscore("pls", source, target), min_speedup)


def measure_regression_peers() -> Iterator[Row]:
    """Time PLS against Brain-Score and ikpls, and ridge regression against Brain-Score."""
    for stimulus_count, timed_split_count, repeat_count in ((270, SPLIT_COUNT, 5), (3200, 1, 2)):
        source, target = _make_assemblies(stimulus_count)
        shape = f"{stimulus_count:,} × 20,000"
        seconds = _time_striate("pls", source, target, repeat_count)
        yield report_speedup(
            f"`pls`, {shape}", seconds, *_time_brainscore("pls", source, target, timed_split_count), 50
        )
        yield report_speedup(f"`pls`, {shape}", seconds, *_time_ikpls(source, target, timed_split_count), 2)
        seconds = _time_striate("ridge", source, target, repeat_count)
        yield report_speedup(f"`ridge`, {shape}", seconds, *_time_brainscore("ridge", source, target), 20)


def measure_ridgecv() -> Iterator[Row]:
    """Time cross-validated ridge regression against Brain-Score and himalaya."""
    for stimulus_count, timed_split_count, min_speedup in ((270, SPLIT_COUNT, 2), (3200, 1, 10)):
        source, target = _make_assemblies(stimulus_count)
        job = f"`ridgecv`, {stimulus_count:,} × 20,000"
        seconds = _time_striate("ridgecv", source, target, 2)
        yield report_speedup(job, seconds, *_time_brainscore("ridgecv", source, target, timed_split_count), min_speedup)
        yield report_speedup(job, seconds, *_time_himalaya(source, target), 2)


def measure_similarity() -> Iterator[Row]:
    """Time the similarity metrics against a Gram matrix and the ranking of two RDMs."""
    for stimulus_count, repeat_count in ((270, 20), (3200, 2)):
        source, target = _make_assemblies(stimulus_count)
        dissimilarities = np.random.default_rng(0).random(stimulus_count * (stimulus_count - 1) // 2)
        gram_seconds = time_call(partial(np.matmul, source.values, source.values.T), repeat_count)
        baseline_seconds = gram_seconds + 2 * time_call(partial(stats.rankdata, dissimilarities), repeat_count)
        for metric in ("rdm", "cka"):
            job = f"`{metric}`, {stimulus_count:,} × 20,000"
            seconds = _time_striate(metric, source, target, repeat_count)
            yield report_overhead(job, seconds, "float32 Gram + ranking both RDMs", baseline_seconds, 1.5)
