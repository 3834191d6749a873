"""Tiny transformers models, saved as a user would save them."""

import pytest
import torch

transformers = pytest.importorskip("transformers")

ENCODER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION_ENCODER = ENCODER | {"image_size": 32, "patch_size": 8}


def make_vit(seed, model_class=None, **settings):
    """Return a tiny ViT of `model_class`, by default a classifier. `settings` are passed to its configuration."""
    torch.manual_seed(seed)
    model_class = model_class or transformers.ViTForImageClassification
    return model_class(transformers.ViTConfig(**VISION_ENCODER, **settings)).eval()


def save_vit(directory, seed=0, model_class=None, **options):
    """Save a tiny ViT and its processor in `directory`, and return the ViT. `options` go to `save_pretrained`."""
    network = make_vit(seed, model_class)
    network.save_pretrained(directory, **options)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(directory)
    return network
