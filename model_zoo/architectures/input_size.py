"""Adaptation of a transformer's position embeddings to another input size."""

import math
from collections.abc import Mapping
from typing import Any

from torch import nn


def set_input_size(module: Any, size: int) -> None:
    """Make `module` accept inputs of `size` × `size` pixels, in place. Most networks need no change."""
    if hasattr(module, "set_input_size"):  # timm's transformers
        module.set_input_size(img_size=(size, size))
    elif _is_torchvision_transformer(module):
        from torchvision.models.vision_transformer import interpolate_embeddings

        if size % module.patch_size:
            raise ValueError(f"the size must be a multiple of the patch size, {module.patch_size}; got {size}")
        state = {"encoder.pos_embedding": module.encoder.pos_embedding.detach()}
        embedding = interpolate_embeddings(size, module.patch_size, state)["encoder.pos_embedding"]
        module.encoder.pos_embedding = nn.Parameter(embedding)
        module.image_size = size
        module.seq_length = embedding.shape[1]


def infer_input_size(module: Any, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
    """Return the input size in pixels that a checkpoint's position embedding implies, if it is not that of `module`.

    Args:
        module: A vision transformer of timm or torchvision. For any other network the result is None.
        shapes: The shape of each tensor in the checkpoint, by its key there.
    """
    if _is_torchvision_transformer(module):
        name = "pos_embedding"
        embedding = module.encoder.pos_embedding
        patch_size = module.patch_size
        patch_count = module.seq_length - 1
    elif hasattr(module, "set_input_size") and getattr(module, "pos_embed", None) is not None:
        name = "pos_embed"
        embedding = module.pos_embed
        patch_size = module.patch_embed.patch_size[0]
        patch_count = module.patch_embed.num_patches
    else:
        return None
    prefix_token_count = embedding.shape[1] - patch_count
    for key, shape in shapes.items():
        if key.rpartition(".")[2] == name and len(shape) == 3 and prefix_token_count < shape[1] != embedding.shape[1]:
            grid_size = math.sqrt(shape[1] - prefix_token_count)
            if grid_size.is_integer():
                return int(grid_size) * patch_size
    return None


def _is_torchvision_transformer(module: nn.Module) -> bool:
    return any(base.__module__ == "torchvision.models.vision_transformer" for base in type(module).__mro__)
