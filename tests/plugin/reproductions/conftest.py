import itertools

import numpy as np
import pytest

from striate.reproductions import divnorm_analyses as analyses


def simulate_scores(rng, effect_scale):
    """Return one run's scores. `effect_scale` multiplies the effects that `simulated_runs` lists."""
    scores = {}
    for benchmark_id, degrees in itertools.product(
        [*analyses.NEURAL_BENCHMARK_IDS, *analyses.TUNING_BENCHMARK_IDS], (8, 4)
    ):
        scores[f"{benchmark_id}, {degrees}°"] = {"raw": rng.normal(0.5, 0.01)}
    scores["CoenCagli2015.V1-pls, 8°"]["raw"] += 0.1 * effect_scale

    drops = {"fog": rng.normal(0.5 - 0.2 * effect_scale, 0.01), "snow": rng.normal(0.5, 0.01)}
    scores[analyses.ROBUSTNESS_BENCHMARK] = {"relative_drop": drops, "mean_relative_drop": np.mean([*drops.values()])}

    grouping = {}
    for stage in ("at_initialization", "measures"):
        grouping[stage] = {
            similarity: {"difference": rng.normal(0, 0.01), "p_value": 0.5}
            for similarity in analyses.SIMILARITY_BENCHMARKS
        }
    grouping["measures"]["colour"]["difference"] += 0.3 * effect_scale
    return scores | dict.fromkeys(analyses.SIMILARITY_BENCHMARKS.values(), grouping)


@pytest.fixture
def simulated_runs():
    """Runs in which DN adds 0.1 to V1 and 0.3 to colour grouping, and lowers the drop under fog by 20 points.

    A third recipe has much larger effects, and must be excluded from the comparison.
    """
    rng = np.random.default_rng(0)
    effect_scales = {analyses.RELU_RECIPE: 0, analyses.DIVNORM_RECIPE: 1, f"{analyses.DIVNORM_RECIPE}_groupinit": 9}
    runs = {}
    for (recipe_name, effect_scale), seed in itertools.product(effect_scales.items(), range(3)):
        runs[f"{recipe_name}_seed{seed}"] = {"scores": simulate_scores(rng, effect_scale)}
    return runs
