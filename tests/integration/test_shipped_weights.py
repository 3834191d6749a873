"""Each model card agrees with the shipped weights, recipe and layer map."""

import json

import pytest

from striate.model_zoo.catalogue import ZOO_DIRECTORY, load_model_cards
from striate.model_zoo.training.recipe import load_recipe
from striate.scoring.layer_map import get_shipped_map_path
from tests.support.environment import load_model_or_skip


@pytest.fixture(scope="module", params=load_model_cards())
def card(request):
    return load_model_cards()[request.param]


def test_card_matches_checkpoint_recipe_and_layer_map(card):
    model = load_model_or_skip(card.id)  # one test, because loading the model dominates the time
    metadata = model.blueprint
    assert metadata.metrics == card.metrics
    assert metadata.labels_seen == card.labels_seen

    recipe = load_recipe(card.recipe)
    expected = {key: value for key, value in metadata.recipe.items() if key not in ("start_from", "precision")}
    assert {key: getattr(recipe, key) for key in expected} == expected

    layer_map = json.loads(get_shipped_map_path(card.id).read_text())
    assert layer_map["weights_hash"] == model.weights_hash
    assert list(layer_map["regions"]) == ["V1", "V2", "V4", "IT"]


def test_card_has_citations_and_valid_id(card):
    assert card.citations
    assert card.id.isidentifier()


def test_shipped_weights_total_under_50_mb():
    assert sum(path.stat().st_size for path in (ZOO_DIRECTORY / "weights").iterdir()) < 50e6
