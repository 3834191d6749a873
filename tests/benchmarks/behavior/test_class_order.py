import numpy as np
import pytest

from striate.benchmarks.behavior.categories import GEIRHOS_CATEGORIES
from striate.benchmarks.behavior.class_order import are_outputs_selective


@pytest.mark.parametrize("seed", range(5))
def test_selectivity_detects_permuted_outputs_at_chance_accuracy(seed):
    generator = np.random.default_rng(seed)
    memberships = np.array([np.isin(np.arange(1000), outputs) for outputs in GEIRHOS_CATEGORIES.values()])
    truths = np.arange(160) % 16
    biases = 20 * generator.normal(size=1000)  # so that one category is always chosen
    logits = biases + 0.8 * memberships[truths] + generator.normal(size=(160, 1000))
    assert are_outputs_selective(logits, memberships, truths)
    assert not are_outputs_selective(generator.permutation(logits, axis=1), memberships, truths)
