"""The catalogue of shipped models. This module does not import torch.

Each model has a card in `cards/` and a checkpoint in `weights/`.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.hashing import hash_file
from striate.model_zoo.utils.storage import read_json

ZOO_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class ModelCard:
    """The metadata of a shipped model.

    Attributes:
        id: The model's name, which is the stem of its card and of its checkpoint.
        description: A one-line summary.
        sha256: The hash of the checkpoint file.
        recipe: The name of the training recipe.
        metrics: The metrics that were recorded in training.
        images_seen: The datasets whose images were used in training.
        labels_seen: The datasets whose labels were used in training.
        paired_with: The models that share its field of view.
        citations: BibTeX keys.
    """

    id: str
    description: str
    sha256: str
    recipe: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    images_seen: list[str] = field(default_factory=list)
    labels_seen: list[str] = field(default_factory=list)
    paired_with: list[str] = field(default_factory=list)
    citations: list[str] = field(default_factory=list)

    @property
    def digits_seen(self) -> str:
        """How MNIST was used in training: "with labels", "unlabelled" or "none"."""
        if "mnist" in self.labels_seen:
            return "with labels"
        if "mnist" in self.images_seen:
            return "unlabelled"
        return "none"

    @property
    def weights_path(self) -> Path:
        """The path of the checkpoint file."""
        return ZOO_DIRECTORY / "weights" / f"{self.id}.safetensors"


@cache
def load_model_cards() -> dict[str, ModelCard]:
    """Return the card of each shipped model, sorted by model name."""
    card_paths = sorted((ZOO_DIRECTORY / "cards").glob("*.json"))
    return {path.stem: ModelCard(path.stem, **read_json(path)) for path in card_paths}


def resolve_checkpoint_path(name_or_path: str) -> Path:
    """Return the checkpoint of a zoo model, verified against its card, or the path of a user's checkpoint."""
    cards = load_model_cards()
    if name_or_path in cards:
        card = cards[name_or_path]
        if not card.weights_path.is_file() or hash_file(card.weights_path) != card.sha256:
            raise StriateError(
                f"The weights of {card.id} are missing or damaged ({card.weights_path}). Reinstall striate."
            )
        return card.weights_path
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise make_unknown_name_error("model", name_or_path, cards, "Pass a zoo name or a checkpoint file.")
    return path
