"""The Geirhos benchmarks, against Brain-Score's implementation and its leaderboard."""

import pandas as pd
import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue, load_experiment
from tests.support.brainscore_objects import make_reference_model
from tests.support.environment import (
    DATA_DIRECTORY,
    brainscore,
    load_model_or_skip,
    needs_cue_conflict,
    needs_data,
    needs_opencv,
)
from tests.support.models import create_imagenet_classifier

SILHOUETTE_BENCHMARKS = ["Geirhos2021silhouette-error_consistency", "Geirhos2021silhouette-top1"]


@needs_data
@pytest.mark.parametrize(
    ("image_set", "expected"),
    [("edge", 0.31844), ("silhouette", 0.47571), pytest.param("cueconflict", 0.33105, marks=needs_cue_conflict)],
)
def test_ceiling_matches_brainscore(image_set, expected):
    benchmark = load_catalogue()[f"Geirhos2021{image_set}-error_consistency"]
    assert load_experiment(benchmark).compute_ceiling() == pytest.approx(expected, abs=1e-5)


@needs_data
@pytest.mark.slow
def test_resnet50_scores_match_leaderboard():
    load_model_or_skip("timm:resnet50.tv_in1k")
    leaderboard = pd.read_csv(DATA_DIRECTORY / "leaderboard-2024-12/scores.csv", index_col=0)
    expected = leaderboard.loc["resnet50_tutorial", SILHOUETTE_BENCHMARKS].astype(float)
    actual = [result.score for result in striate.score("timm:resnet50.tv_in1k", SILHOUETTE_BENCHMARKS)]
    assert actual == pytest.approx(expected, abs=0.001)


def build_reference_assembly():
    """Return the published silhouette trials as Brain-Score's `BehavioralAssembly`."""
    from brainscore_core.supported_data_standards.brainio.assemblies import BehavioralAssembly

    directory = DATA_DIRECTORY / "behavior-geirhos2021"
    image_paths = {path.name: str(path) for path in sorted(directory.glob("stimuli/filled-silhouettes/*/*.png"))}
    trial_paths = sorted(directory.glob("raw-data/silhouette-filled-experiment/*.csv"))
    trials = pd.concat(pd.read_csv(path, keep_default_na=False) for path in trial_paths)
    trials["image"] = trials["imagename"].str.rpartition("_")[2]
    columns = {"stimulus_id": "image", "subject": "subj", "truth": "category"}
    coords = {name: ("presentation", trials[column].to_numpy()) for name, column in columns.items()}
    coords["condition"] = "presentation", ["0"] * len(trials)
    assembly = BehavioralAssembly(trials["object_response"].to_numpy(), coords=coords, dims=["presentation"])
    truths = trials.groupby("image")["category"].first()[list(image_paths)]
    stimuli = brainscore.StimulusSet({"stimulus_id": list(image_paths), "truth": truths.to_numpy(), "condition": "0"})
    stimuli.stimulus_paths = image_paths
    stimuli.identifier = "silhouettes"
    assembly.attrs["stimulus_set"] = stimuli
    return assembly


@needs_data
@needs_opencv
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SILHOUETTE_BENCHMARKS)
def test_score_matches_brainscore_benchmark(name, monkeypatch):
    from brainscore_vision.benchmarks.geirhos2021 import benchmark as reference_module

    assembly = build_reference_assembly()
    monkeypatch.setattr(reference_module, "load_assembly", lambda _: assembly)
    model = create_imagenet_classifier()
    expected = brainscore.load_benchmark(name)(make_reference_model(model.module, "labels", "0", 8))
    assert 0 < striate.score(model, name, allow_chance=True).score == pytest.approx(float(expected), abs=1e-6)
