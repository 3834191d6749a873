"""`Cowley2026.V4-pls`, against Brain-Score's benchmark class on the same files."""

import json
import shutil
import zipfile
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import striate
from striate.benchmarks.base import MeasurementJob
from striate.benchmarks.catalogue import get_family, load_catalogue, load_experiment
from striate.benchmarks.neural import experiment
from striate.brainscore.environment import isolate_brainscore
from striate.brainscore.leaderboard_scores import compute_score_interval
from striate.model_zoo.utils.downloads import DataFile
from striate.model_zoo.utils.hashing import hash_file
from striate.scoring.model_handle import ModelHandle
from tests.integration.test_pinned_scores import assert_matches_pin, compute_pinned_values
from tests.support.brainscore_objects import make_reference_model, make_stimulus_set
from tests.support.environment import DATA_DIRECTORY, brainscore, needs_data, needs_opencv
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

BENCHMARK = load_catalogue()["Cowley2026.V4-pls"]
SESSIONS = ["190923", "201025", "210225", "211022"]
LAYER = "3"
FIELD_OF_VIEW = 8


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """The benchmark on two small sessions with the real files' layout: equal image names, and unequal repeats."""
    directory = tmp_path / "v4-cowley2026"
    directory.mkdir()
    for seed, session in enumerate(SESSIONS[:2]):
        images = make_textures(40 + 10 * seed, seed=seed)
        save_images(images, tmp_path / session, "image{:04}.jpg")
        shutil.make_archive(directory / f"images_{session}", "zip", tmp_path / session)
        trials = simulate_trials(images, unit_count=3 + seed, repeat_count=5, noise=0.5 + seed / 2, seed=seed)
        trials[::3, :, 3:] = np.nan
        np.save(directory / f"responses_{session}.npy", trials.swapaxes(0, 1))
    monkeypatch.setenv("STRIATE_DATA", str(tmp_path))
    files = [DataFile(file.name, hash_file(tmp_path / file.name), None) for file in BENCHMARK.files[:4]]
    return replace(BENCHMARK, files=tuple(files))


def build_reference_assembly(data_directory, session, image_directory):
    """Return a session as Brain-Score packages it: one presentation for each recorded repeat of each image."""
    from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly

    with zipfile.ZipFile(data_directory / f"v4-cowley2026/images_{session}.zip") as archive:
        archive.extractall(image_directory)
    paths = sorted(image_directory.rglob("*.jpg"))
    ids = np.array([path.stem for path in paths])
    object_names = np.char.replace(ids, "image", "")
    responses = np.load(data_directory / f"v4-cowley2026/responses_{session}.npy")
    image_indices, repetitions = np.nonzero(~np.isnan(responses[0]))
    coords = {
        "stimulus_id": ("presentation", ids[image_indices]),
        "object_name": ("presentation", object_names[image_indices]),
        "repetition": ("presentation", repetitions),
        "neuroid_id": ("neuroid", [f"neuron_{index}" for index in range(len(responses))]),
        "region": ("neuroid", ["V4"] * len(responses)),
        "time_bin_start": ("time_bin", [50]),
        "time_bin_end": ("time_bin", [150]),
    }
    values = responses[:, image_indices, repetitions].T[..., None]
    assembly = NeuroidAssembly(values, coords=coords, dims=["presentation", "neuroid", "time_bin"])
    assembly.attrs["stimulus_set"] = make_stimulus_set(
        ids, object_names, paths, f"{image_directory.parts[-3]}{session}"
    )
    return assembly


def assert_matches_brainscore(benchmark, data_directory, tmp_path, monkeypatch):
    """Compare `benchmark` and the fast path with Brain-Score's class, on the files in `data_directory`."""
    from brainscore_vision.benchmarks.cowley2026 import benchmark as reference_module

    sessions = SESSIONS[: len(benchmark.files) // 2]
    monkeypatch.setattr(reference_module, "SESSIONS", sessions)
    assemblies = {
        f"Cowley2026.{session}": build_reference_assembly(data_directory, session, tmp_path / "reference" / session)
        for session in sessions
    }
    monkeypatch.setattr(reference_module, "load_dataset", assemblies.get)
    reference_benchmark = brainscore.load_benchmark(BENCHMARK.id)
    monkeypatch.setattr(brainscore, "load_benchmark", {BENCHMARK.id: reference_benchmark}.get)
    with isolate_brainscore("The test"):
        reference = reference_benchmark(make_reference_model(create_tiny_network(), "tiny", LAYER, FIELD_OF_VIEW))
    expected = [float(reference), float(reference.raw), float(reference.ceiling)]
    expected += reference.attrs["session_scores"].values()

    for name in (benchmark, f"brainscore.{BENCHMARK.id}"):
        result = striate.score(create_tiny_model(degrees=FIELD_OF_VIEW), name, LAYER)
        actual = [result.score, result.raw, result.ceiling]
        actual += [session["score"] for session in result.details["by_session"].values()]
        assert actual == pytest.approx(expected, abs=1e-4)
        assert result.interval[0] < result.raw < result.interval[1]


@needs_opencv
@pytest.mark.filterwarnings("ignore")
def test_stand_in_matches_brainscore(stand_in, tmp_path, monkeypatch):
    assert_matches_brainscore(stand_in, tmp_path, tmp_path, monkeypatch)


@needs_data
@needs_opencv
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_real_recordings_match_brainscore(tmp_path, monkeypatch):
    assert_matches_brainscore(BENCHMARK, DATA_DIRECTORY, tmp_path, monkeypatch)


@needs_data
def test_sessions_have_the_published_sizes_and_rebuilt_ceilings():
    sessions = BENCHMARK.load_data()
    assert [session.name for session in sessions] == SESSIONS
    assert [session.means.shape for session in sessions] == [(1200, 33), (1200, 89), (1200, 55), (1600, 42)]
    assert [session.protocol.ceiling for session in sessions] == pytest.approx([0.804, 0.852, 0.672, 0.882], abs=5e-4)


@needs_data
@pytest.mark.slow
def test_score_matches_pinned_values(tmp_path, monkeypatch):
    assert_matches_pin(BENCHMARK, compute_pinned_values(BENCHMARK, tmp_path, monkeypatch))


def test_separate_passes_equal_one_joint_pass(stand_in):
    with mock.patch.object(experiment, "record_features", wraps=experiment.record_features) as record:
        actual = striate.score(create_tiny_model(), stand_in, LAYER)
    assert [len(call.args[1]) for call in record.call_args_list] == [40, 50]
    expected = load_experiment(stand_in).measure(ModelHandle(create_tiny_model()).load_response_source(4), LAYER)
    assert [actual.score, *actual.interval] == pytest.approx([expected.score, *expected.interval], abs=1e-6)
    assert actual.notes[: len(expected.notes)] == [note.text for note in expected.notes]


def test_comparison_is_paired(stand_in):
    (difference,) = striate.compare(create_tiny_model(), create_tiny_model(), stand_in, layer_a=LAYER, layer_b=LAYER)
    assert list(difference.interval) == [0, 0]


@pytest.mark.parametrize("metrics", [["pls", "rdm"], ["rdm", "pls"]])
def test_regression_ceiling_does_not_apply_to_rdm(stand_in, metrics):
    results = dict(zip(metrics, striate.score(create_tiny_model(), stand_in, LAYER, metric=metrics), strict=True))
    assert results["rdm"].ceiling is None
    assert results["pls"].ceiling == pytest.approx(load_experiment(stand_in).compute_ceiling())


def test_black_box_is_asked_for_the_recording_window(stand_in):
    source = SimpleNamespace(with_recording_window=mock.Mock(return_value=mock.sentinel.windowed_source))
    with mock.patch("striate.benchmarks.neural.disjoint_sessions.measure_by_session") as measure:
        get_family(stand_in).measure([MeasurementJob(stand_in, source, "V4", str)])
    source.with_recording_window.assert_called_once_with([50, 150], 14)
    assert measure.call_args.args[1] is mock.sentinel.windowed_source


def test_leaderboard_scores_the_model_and_its_control_at_the_v4_layer(stand_in, cli, monkeypatch):
    monkeypatch.setattr("striate.brainscore.leaderboard_scores.load_catalogue", lambda: {stand_in.id: stand_in})
    layers = {"layer": "block1.pool", "v4_layer": "block2.pool"}
    (entry,) = striate.leaderboard("cnn2_relu_cifar10", **layers, control=True)
    (result,) = entry.results
    assert [result.layer, entry.control[0].layer] == ["block2.pool"] * 2
    assert entry.notes[1].startswith("V4 is the layer block2.pool, as given")
    low, high = compute_score_interval(result)
    assert low < result.score < high
    assert high / result.score == pytest.approx((result.interval[1] / result.raw) ** 2)
    (row,) = json.loads(cli("leaderboard", "cnn2_relu_cifar10", "--v4-layer", "block2.pool", "--json"))
    assert row["score"] == result.score
