"""Only a layer that format 2 read along the wrong axes gets a readout revision."""

import pytest
import timm
import torch

import striate
from striate.scoring.model_handle import ModelHandle
from tests.support.layouts import create_cube_model

NEURAL = {"family": "neural"}
TUNING = {"family": "tuning"}


def create_vit_handle(register_count, pool):
    module = timm.create_model("test_vit", img_size=64, depth=1, embed_dim=32, reg_tokens=register_count)
    return ModelHandle(striate.Model(module, striate.Preprocessing(64), pool=pool))


@pytest.mark.parametrize(("pool", "details"), [("mean", NEURAL), (None, TUNING)])
def test_revision_marks_registers_misread_as_patches(pool, details):
    # With 8 registers there are 25 tokens, which format 2 misread as 5 × 5 patches.
    assert create_vit_handle(8, pool).get_readout_revision("blocks.0", details)
    assert create_vit_handle(8, pool).get_readout_revision("patch_embed", details) is None
    assert create_vit_handle(0, pool).get_readout_revision("blocks.0", details) is None


def test_nested_selection_is_revised_if_any_candidate_layer_is():
    details = NEURAL | {"layer_per_split": ["patch_embed"]}
    assert create_vit_handle(8, "mean").get_readout_revision("patch_embed", details)
    assert create_vit_handle(0, "mean").get_readout_revision("patch_embed", details) is None


def test_channels_last_cube_is_revised_only_where_its_axes_matter():
    handle = ModelHandle(create_cube_model(lambda maps: torch.movedim(maps, 1, 3)))
    assert handle.get_readout_revision("1", TUNING)
    assert handle.get_readout_revision("1", NEURAL) is None


def test_pooled_structure_hash_is_that_of_format_2():
    expected = "fc4e1c37a59a856347b414efb7c87f10994cfb8c5d2bf7bd37f38b8d69c46f3a"
    assert ModelHandle("cnn2_divnorm_cifar10@mean").identify().structure_hash == expected
