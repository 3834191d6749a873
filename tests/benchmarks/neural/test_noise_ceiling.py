import numpy as np
import pytest

import striate
from striate.benchmarks.metrics.reliability import UnitReliability
from striate.benchmarks.neural.noise_ceiling import NoiseCeiling
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGES = make_textures(200)


def keep_few_repeats(trials):
    """Leave only the first 20 stimuli repeated."""
    trials[20:, :, 1:] = np.nan
    return trials


def build_ceiling(trials):
    return NoiseCeiling(UnitReliability(trials), is_scored=np.ones((1, trials.shape[1]), dtype=bool))


def score_trials(trials, **options):
    defaults = {"images": IMAGES, "region": "V4", "degrees": 4, "axes": "stimuli,units,repeats", "metric": "ridgecv"}
    return striate.score(create_tiny_model(), layer="1", responses=trials, **defaults | options)


def test_ceiling_covers_unrepeated_images():
    result = score_trials(keep_few_repeats(simulate_trials(IMAGES, unit_count=12, repeat_count=20, noise=1)))
    assert result.ceiling == pytest.approx(1 / (1 + 0.9 + 0.1 / 20), abs=0.05)
    assert result.statistics_version == 2
    assert "variance between trials" in striate.cite(result).methods


def test_equal_repeats_keep_their_statistics_version():
    assert score_trials(simulate_trials(IMAGES)).statistics_version == 1


def test_min_reliability_accounts_for_unequal_repeat_counts():
    trials = simulate_trials(IMAGES, unit_count=12, repeat_count=20, noise=0.1)
    trials[:, :4] += np.random.default_rng(1).normal(0, 1.5, trials[:, :4].shape)  # reliable only with 20 repeats
    result = score_trials(keep_few_repeats(trials), min_reliability=0.7)
    assert result.details["unreliable_units_per_split"] == [4] * 10


@pytest.mark.parametrize("seed", range(10))
def test_noise_with_unequal_repeats_has_no_ceiling(seed):
    generator = np.random.default_rng(seed)
    shared_noise = generator.normal(size=(100, 1, 4))
    assert build_ceiling(keep_few_repeats(shared_noise + generator.normal(size=(100, 8, 4)))).compute_ceiling() is None


def test_repeated_units_do_not_give_ceiling_for_unrepeated_ones():
    generator = np.random.default_rng(0)
    trials = generator.normal(size=(100, 10, 1)) + generator.normal(size=(100, 10, 10))
    trials[:, 4:, 1:] = np.nan
    ceiling = build_ceiling(trials)
    assert ceiling.compute_ceiling() is None
    assert "6 of the 10 units" in ceiling.list_notes(None)[0].text
    assert ceiling.compute_ceiling(np.arange(10) < 4) == pytest.approx(1 / 1.1, abs=0.03)
