"""A hub model is credited to its own paper, or to none."""

import pytest

from striate.benchmarks.presentation.references import get_bibtex
from striate.model_zoo.sources import find_source
from striate.model_zoo.sources.base import CITATION_NEEDED
from striate.model_zoo.sources.hub_references import LIBRARY_REFERENCES, REPOSITORY_REFERENCES


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hf:facebook/dinov2-small", "DINOv2"),
        ("hf:facebook/dinov2-small@main", "DINOv2"),
        ("hf:google/vit-base-patch16-224", "An image is worth"),
        ("hf:openai/clip-vit-base-patch32", "natural language supervision"),
        ("timm:vit_small_patch14_dinov2.lvd142m", "DINOv2"),
        ("timm:vit_small_patch16_224.dino", "Emerging properties"),
        ("timm:convnext_tiny.fb_in1k", "ConvNet"),
        ("timm:resnet18.a1_in1k", "residual learning"),
        ("torchvision:alexnet", "deep convolutional neural networks"),
        ("torchvision:mobilenet_v3_small.IMAGENET1K_V1", "MobileNetV3"),
    ],
)
def test_known_model_cites_its_paper_first(name, expected):
    first_key, *_ = find_source(name).get_citations(name)
    assert expected in get_bibtex([first_key])


@pytest.mark.parametrize(
    "name",
    [
        "hf:someone/dinov2-small",
        "timm:convnextv2_tiny.fcmae",
        "timm:convnext_tiny.dinov3_lvd1689m",
        "timm:vit_base_patch16_224.mae",
        "timm:vit_base_patch16_clip_224.laion2b",
    ],
)
def test_variant_with_another_paper_gets_the_placeholder(name):
    assert find_source(name).get_citations(name)[0] == CITATION_NEEDED


def test_every_key_is_in_the_bibliography():
    for keys in (*LIBRARY_REFERENCES.values(), *REPOSITORY_REFERENCES.values()):
        assert all(get_bibtex([key]) for key in keys)
