"""Brain-Score's neural benchmarks on the fast path, compared with its own classes on synthetic assemblies."""

from unittest import mock

import numpy as np
import pytest

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.metrics import ridge
from striate.brainscore.environment import isolate_brainscore
from tests.support.brainscore_objects import (
    add_time_bin,
    import_reference_benchmark,
    make_reference_assemblies,
    make_reference_model,
    make_stimulus_set,
    make_trial_assembly,
)
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]

LAYER = "3"


def score_with_striate(reference_benchmark):
    return striate.score(create_tiny_model(), import_reference_benchmark(reference_benchmark), LAYER)


def score_with_brainscore(reference_benchmark):
    with isolate_brainscore("The test"):
        return reference_benchmark(make_reference_model(create_tiny_network(), "tiny", LAYER, 4))


def find_alpha(score):
    return score.attrs["alpha"] if "alpha" in score.attrs else find_alpha(score.raw)


def patch_majaj_assembly(monkeypatch, assembly):
    from brainscore_vision.benchmarks.majajhong2015 import benchmark as majaj_plugin

    monkeypatch.setattr(majaj_plugin, "load_dataset", lambda _: assembly)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("dual_ridgecv_split", {"alpha_coord": "subject", "per_voxel_ceilings": True}),
        ("ridgecv_split", {"alpha_coord": "subject"}),
        ("ridgecv_split", {}),
        ("dual_ridge_split", {"per_voxel_ceilings": True}),
        ("pls_split", {}),
    ],
)
def test_fixed_split_matches_reference(make_fixed_split_benchmark, metric, options):
    reference_benchmark = make_fixed_split_benchmark(metric, **options)
    actual = score_with_striate(reference_benchmark)
    reference = score_with_brainscore(reference_benchmark)
    assert "stimuli" in actual.details
    assert actual.score == pytest.approx(float(reference), abs=1e-4)
    # With a ceiling for each unit, Brain-Score's raw value is each unit's r, with no aggregate.
    if "per_voxel_ceilings" not in options:
        assert actual.raw == pytest.approx(float(reference.raw), abs=1e-4)
    if "alpha_coord" in options:
        expected_alphas = [float(find_alpha(reference.attrs[subject])) for subject in "abc"]
        assert len(set(expected_alphas)) > 1
        assert [session["alpha_per_split"][0] for session in actual.details["by_session"].values()] == expected_alphas


def test_rsa_matches_reference(trials, image_paths, subjects):
    from brainscore_vision.benchmark_helpers.neural_common import RSABenchmark

    _, assembly = make_reference_assemblies(trials, image_paths, "rsa", subject=("neuroid", subjects))
    reference_benchmark = RSABenchmark("rsa", 1, assembly, "V4", 4, 1, "")
    actual = score_with_striate(reference_benchmark)
    reference = score_with_brainscore(reference_benchmark)
    assert "stimuli" in actual.details
    expected = [float(reference), float(reference.raw), float(reference.ceiling)]
    assert [actual.score, actual.raw, actual.ceiling] == pytest.approx(expected, abs=1e-4)


def test_temporal_score_is_mean_of_reference_time_bins(trials, image_paths, monkeypatch):
    import xarray

    ids = [f"{index:03}" for index in range(130)]
    other_trials = simulate_trials(make_textures(130), 12, 4, seed=1)
    bin_assemblies = []
    for start_ms, weight in ((0, 0.0), (10, 1.0), (20, -0.5), (30, 0.3)):  # the bins share part of their signal
        bin_assembly = make_trial_assembly(trials + weight * other_trials, ids, region=("neuroid", ["V4", "IT"] * 6))
        bin_assemblies.append(add_time_bin(bin_assembly, start_ms, start_ms + 10))
    assembly = xarray.concat(bin_assemblies, "time_bin")
    object_names = assembly["object_name"].values[::4]
    assembly.attrs["stimulus_set"] = make_stimulus_set(ids, object_names, image_paths, "through-time")
    patch_majaj_assembly(monkeypatch, assembly)

    name = "MajajHong2015public.IT-temporal-pls"
    actual = striate.score(create_tiny_model(), name, LAYER)
    reference = score_with_brainscore(brainscore.load_benchmark(name))
    assert "stimuli" in actual.details
    assert actual.score == pytest.approx(np.mean(reference.values), abs=1e-4)
    assert "time bins" in striate.cite(actual).methods


@pytest.mark.slow
def test_public_benchmark_matches_reference_at_full_size(tmp_path, monkeypatch):
    # The real assembly's shape: 3,200 images of 64 objects, with repeats, from V4 and IT.
    images = make_textures(3200)
    paths = [tmp_path / name for name in save_images(images, tmp_path)]
    ids = [f"{index:x}" for index in np.random.default_rng(0).permutation(3200)]
    trials = simulate_trials(images, 8, 2, 1.0)
    assembly = add_time_bin(make_trial_assembly(trials, ids, strata=64, region=("neuroid", ["V4", "IT"] * 4)))
    assembly.attrs["stimulus_set"] = make_stimulus_set(ids, assembly["object_name"].values[::2], paths, "stand-in")
    patch_majaj_assembly(monkeypatch, assembly)

    name = "MajajHong2015public.IT-pls"
    actual = striate.score(create_tiny_model(degrees=4), name, layer=LAYER)
    reference = brainscore.load_benchmark(name)(make_reference_model(create_tiny_network(), "stand-in", LAYER, 4))
    assert "predicted" in actual.evidence()
    assert actual.details["stimuli"] == 3200
    expected = [float(reference), float(reference.raw), float(reference.ceiling)]
    assert [actual.score, actual.raw, actual.ceiling] == pytest.approx(expected, abs=1e-5)


def test_benchmarks_with_same_stimuli_are_computed_once(make_fixed_split_benchmark, trials):
    def score_recordings(*recordings):
        benchmarks = []
        for index, recording in enumerate(recordings):
            reference_benchmark = make_fixed_split_benchmark("ridgecv_split", recording, alpha_coord="subject")
            benchmarks.append(import_reference_benchmark(reference_benchmark, f"Part{index}"))
        return striate.score(create_tiny_model(), benchmarks, LAYER)

    with (
        mock.patch.object(ModelRunner, "iter_batches", autospec=True, side_effect=ModelRunner.iter_batches) as forward,
        mock.patch.object(ridge, "_compute_spectrum", wraps=ridge._compute_spectrum) as factorize,
    ):
        first, second = score_recordings(trials, trials**3)
        (cached,) = score_recordings(trials.copy())
    assert first.score != second.score
    assert cached.id == first.id
    assert forward.call_count == 1
    assert factorize.call_count == 1


def test_layer_search_uses_public_brainscore_benchmarks(reference_benchmark, monkeypatch):
    monkeypatch.setattr(brainscore, "load_benchmark", lambda name: reference_benchmark)
    layer_map = striate.map(create_tiny_model(), on="brainscore")
    assert layer_map.regions["V2"].benchmark == "FreemanZiemba2013public.V2-pls"
    assert layer_map.layers == dict.fromkeys(("V1", "V2", "V4", "IT"), "1")  # the layer that generated the responses
