"""striate's models as Brain-Score `BrainModel`s."""

import pytest

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.catalogue import load_model_cards
from striate.scoring.model_handle import ModelHandle
from tests.support.brainscore_objects import import_reference_benchmark
from tests.support.environment import brainscore, load_model_or_skip, needs_opencv
from tests.support.models import create_tiny_model

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("registration")]


@pytest.mark.parametrize("name", list(load_model_cards()))
def test_zoo_model_is_committed_brain_model(name):
    load_model_or_skip(name)
    model = brainscore.load_model(name)
    assert isinstance(model, brainscore.BrainModel)
    assert model.identifier == name
    assert model.visual_degrees() in (2, 4, 8)
    assert list(model.layer_model.region_layer_map) == ["V1", "V2", "V4", "IT"]
    assert set(model.layer_model.region_layer_map.values()) <= set(ModelHandle(name).load_runner().layers)
    for paired_name in load_model_cards()[name].paired_with:
        assert brainscore.load_model(paired_name).visual_degrees() == model.visual_degrees()


def test_native_score_of_zoo_model_matches_fast_path(reference_benchmark):
    model = brainscore.load_model("cnn2_divnorm_cifar10")
    actual = float(reference_benchmark(model))
    expected = striate.score(model.identifier, import_reference_benchmark(reference_benchmark)).score
    assert actual == pytest.approx(expected, abs=1e-4)


def test_zoo_model_learns_probabilities_task(reference_benchmark):
    model = brainscore.load_model("cnn2_divnorm_cifar10")
    stimuli = reference_benchmark._assembly.stimulus_set
    stimuli["image_label"] = stimuli["object_name"]
    model.start_task(brainscore.BrainModel.Task.probabilities, stimuli)
    probabilities = model.look_at(stimuli)
    choices = probabilities["choice"].values[probabilities.values.argmax(1)]
    assert (choices == stimuli["image_label"]).mean() > 0.9


def test_activations_are_not_cached_by_identifier(reference_benchmark):
    from striate.brainscore.adapters.model_export import RunnerCommitment

    scores = []
    for seed in (0, 1):
        model = RunnerCommitment(ModelRunner(create_tiny_model(seed)), "same", 4, {"V4": "1"})
        scores.append(float(reference_benchmark(model)))
    assert scores[0] != pytest.approx(scores[1], abs=1e-3)
