"""The papers of well-known pretrained models, by their names in timm, torchvision and the Hugging Face Hub."""

import re

from striate.model_zoo.sources.base import CITATION_NEEDED

VIT = r"vit_(tiny|small|base|large|huge|giant)_patch\d+"

# Each pattern must match a whole name, so that a variant with a paper of its own is not credited to the original.
LIBRARY_REFERENCES = {
    rf"{VIT}_dinov2(\.lvd142m)?": ["oquab2023"],
    rf"{VIT}_224\.dino": ["caron2021", "dosovitskiy2021"],
    rf"{VIT}_clip_(quickgelu_)?\d+\.openai\w*": ["radford2021"],
    r"vit_\w+_siglip_\w+\.v2_webli": ["tschannen2025"],
    rf"{VIT}_\d+\.augreg\w+": ["dosovitskiy2021", "steiner2021"],
    rf"{VIT}_\d+(\.orig_\w+)?": ["dosovitskiy2021"],
    r"vit_[blh]_\d+(\.\w+)?": ["dosovitskiy2021"],
    r"resnet\d+(\..*)?": ["he2016"],
    r"alexnet(\.\w+)?": ["krizhevsky2012"],
    r"convnext_[a-z]+(\.\w+)?(?<!lvd1689m)": ["liu2022"],
    r"(tf_)?efficientnet_b\d(\.\w+)?": ["tan2019"],
    r"(tf_)?mobilenet_?v3_(small|large)(_\d+)?(\.\w+)?": ["howard2019"],
    r"regnet_?[xy]_\w+(\.\w+)?": ["radosavovic2020"],
}
REPOSITORY_REFERENCES = {
    r"facebook/dinov2-(small|base|large|giant)(-imagenet1k-1-layer)?": ["oquab2023"],
    r"facebook/dino-vit[sb]\d+": ["caron2021", "dosovitskiy2021"],
    r"facebook/convnext-[\w-]+": ["liu2022"],
    r"google/vit-(base|large|huge)-patch[\w-]+": ["dosovitskiy2021"],
    r"google/siglip2-[\w-]+": ["tschannen2025"],
    r"google/efficientnet-b\d": ["tan2019"],
    r"microsoft/resnet-\d+": ["he2016"],
    r"openai/clip-vit-[\w-]+": ["radford2021"],
}


def find_citation_keys(identifier: str, references: dict[str, list[str]]) -> list[str]:
    """Return the BibTeX keys of the first pattern in `references` that matches `identifier`, or the placeholder."""
    for pattern, keys in references.items():
        if re.fullmatch(pattern, identifier, re.IGNORECASE):
            return keys
    return [CITATION_NEEDED]
