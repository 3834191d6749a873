"""Addition of trained weights and their layer maps to the zoo."""

import shutil
from pathlib import Path

from striate.model_zoo.catalogue import ZOO_DIRECTORY, ModelCard, load_model_cards
from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.utils.hashing import hash_file
from striate.model_zoo.utils.storage import write_atomically, write_json
from striate.scoring.layer_map import get_shipped_map_path
from striate.scoring.layer_search import build_layer_maps
from striate.scoring.model_handle import ModelHandle


def add_weights(name: str, checkpoint: Path) -> None:
    """Copy a checkpoint into the zoo, and write its card. An existing card keeps its pairing and its citations."""
    _, metadata = load_checkpoint(checkpoint)
    previous_card = load_model_cards().get(name) or ModelCard(name, "", "")
    with write_atomically(previous_card.weights_path) as temporary_path:
        shutil.copyfile(checkpoint, temporary_path)
    card = {
        "description": metadata.recipe["description"],
        "sha256": hash_file(checkpoint),
        "recipe": metadata.recipe["name"],
        "metrics": metadata.metrics,
        "images_seen": metadata.images_seen,
        "labels_seen": metadata.labels_seen,
        "paired_with": previous_card.paired_with,
        "citations": previous_card.citations,
    }
    write_json(ZOO_DIRECTORY / "cards" / f"{name}.json", card)


def update_layer_maps(models: list[str]) -> None:
    """Run the layer search for each model, and write the layer map that ships with the package."""
    for name in models:
        (layer_map,) = build_layer_maps([ModelHandle(name)])
        write_json(get_shipped_map_path(name), layer_map.to_dict())
