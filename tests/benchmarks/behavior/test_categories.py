"""The check of a classifier's output order, in a choice among categories."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import striate
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.behavior.categories import GEIRHOS_CATEGORIES, CategoryTask, choose_categories
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.scoring.model_handle import ModelHandle
from tests.support.environment import load_model_or_skip, needs_data, needs_opencv
from tests.support.models import create_imagenet_classifier

FIELD_OF_VIEW = 8
CLASS_NAMES = np.array(list("abcdefghij"))
TRUTHS = np.arange(200) % len(CLASS_NAMES)


class BrightnessReader(nn.Module):
    """Output i is highest for class `order[i]`, whose images have the grey level 20 × that class + 10."""

    def __init__(self, order):
        super().__init__()
        self.levels = nn.Parameter((20 * torch.tensor(order) + 10) / 255)

    def forward(self, images):
        return ((images.mean((1, 2, 3))[:, None] - self.levels).abs() < 0.03).float()


def classify_images(order, degrees=FIELD_OF_VIEW, **options):
    image_loaders = [partial(Image.new, "L", (8, 8), int(20 * truth + 10)) for truth in TRUTHS]
    stimuli = Stimuli([str(index) for index in range(len(TRUTHS))], image_loaders, degrees)
    task = CategoryTask(
        stimuli=stimuli, truths=CLASS_NAMES[TRUTHS], categories=list(CLASS_NAMES), classes=list(CLASS_NAMES)
    )
    model = striate.Model(BrightnessReader(list(order)), striate.Preprocessing(8, (0.0,), (1.0,)))
    return choose_categories(ModelHandle(model).load_response_source(FIELD_OF_VIEW), None, replace(task, **options))


def test_correct_order_is_accepted_without_note():
    answers, notes = classify_images(range(10))
    assert answers.tolist() == CLASS_NAMES[TRUTHS].tolist()
    assert notes == []


@pytest.mark.parametrize(
    "order",
    [np.roll(range(10), 1), np.arange(10)[::-1], [1, 0, *range(2, 10)], [0] * 10],
    ids=["shifted", "reversed", "one exchange", "constant"],
)
def test_wrong_order_is_rejected(order):
    with pytest.raises(
        IncompatibleModelError, match="probably not in the order a, b, c.*`classes`.*`allow_chance=True`"
    ):
        classify_images(order)


def test_classes_option_corrects_order():
    order = np.roll(range(10), 3)
    assert classify_images(order, classes=list(CLASS_NAMES[order])).answers.tolist() == CLASS_NAMES[TRUTHS].tolist()


def test_allow_chance_gives_note():
    (note,) = classify_images([1, 0, *range(2, 10)], allow_chance=True).notes
    assert "mostly answers 'b' to 'a'" in note.text


def test_unclassifiably_small_stimuli_do_not_fail_order_check():
    answers, notes = classify_images(range(10), degrees=1)
    assert np.mean(answers == CLASS_NAMES[TRUTHS]) == pytest.approx(0.1)
    assert notes == []


@needs_opencv
def test_geirhos_categories_match_brainscore():
    from brainscore_vision.model_helpers.brain_transformation.behavior import LabelToImagenetIndices

    expected = {name: sorted(LabelToImagenetIndices.label_to_indices(name)) for name in GEIRHOS_CATEGORIES}
    assert expected == GEIRHOS_CATEGORIES


@needs_data
def test_geirhos_column_rejects_random_classifier():
    with pytest.raises(IncompatibleModelError, match="near chance"):
        striate.score(create_imagenet_classifier(), "Geirhos2021edge-top1")


@needs_data
def test_geirhos_column_accepts_untrained_control():
    result = striate.score(create_imagenet_classifier(), "Geirhos2021edge-top1", untrained=True)
    assert "near chance" in result.notes[0]


@needs_data
@pytest.mark.slow
def test_classes_option_restores_score_of_permuted_resnet():
    from striate.model_zoo.datasets.classes import load_imagenet_synsets

    model = load_model_or_skip("timm:resnet18.a1_in1k")
    score = partial(striate.score, benchmark="Geirhos2021edge-error_consistency")
    expected = score(model).score
    order = sorted(range(1000), key=str)  # as ImageFolder orders directories named 0 to 999
    for parameter in model.module.fc.parameters():
        parameter.data = parameter.data[order]
    permuted = striate.Model(model.module, model.preprocess)
    with pytest.raises(IncompatibleModelError, match="probably not in the order"):
        score(permuted)
    assert score(permuted, classes=[load_imagenet_synsets()[index] for index in order]).score == pytest.approx(expected)
