"""Pooling in timm's and transformers' families, against the layouts that their sources define."""

import numpy as np
import pytest
import timm
import torch

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from tests.support.synthetic_data import make_textures

IMAGES = make_textures(2)
ONE_BLOCK = {"depth": 1, "embed_dim": 24, "num_heads": 2}
SWIN = {"img_size": 32, "embed_dim": 8, "depths": (2, 1), "num_heads": (1, 1), "window_size": 4}
CROSSVIT = {"img_size": 48, "img_scale": (1.0, 1.0)}


def make_resizer(height, width):
    return lambda image: torch.from_numpy(np.array(image.resize((width, height)))).permute(2, 0, 1) / 255


def keep_channels_first(values):
    return values


def move_channels_first(values):
    return values.transpose(0, 3, 1, 2)


def select_patches(first_index, row_count, column_count):
    def to_grid(tokens):
        selected = tokens[:, first_index : first_index + row_count * column_count]
        return selected.swapaxes(1, 2).reshape(len(tokens), -1, row_count, column_count)

    return to_grid


def assert_pooled_as(module, input_shape, layer, to_grid, class_index):
    model = striate.Model(module, make_resizer(*input_shape))
    values = striate.extract(model, layer, images=IMAGES).values
    expected_grid = to_grid(values)
    np.testing.assert_array_equal(ModelRunner(model).get_layout(layer).to_grid(torch.from_numpy(values)), expected_grid)
    mean = striate.extract(model, layer, images=IMAGES, pool="mean")
    np.testing.assert_allclose(mean, expected_grid.mean((2, 3)), atol=1e-5)
    if class_index is None:
        with pytest.raises(striate.StriateError, match="class token"):
            striate.extract(model, layer, images=IMAGES, pool="cls")
    else:
        np.testing.assert_allclose(striate.extract(model, layer, images=IMAGES, pool="cls"), values[:, class_index])


# The name, its arguments, the input's shape, the layer, its conversion to a grid, and the index of its class token.
TIMM_CASES = [
    ("test_convnext", {}, (96, 96), "stages.0.blocks.0", keep_channels_first, None),
    ("test_convnext", {}, (96, 96), "stages.0.blocks.0.norm", move_channels_first, None),
    ("test_resnet", {}, (128, 64), "layer1", keep_channels_first, None),
    ("test_efficientnet", {}, (32, 64), "blocks.1", keep_channels_first, None),
    ("test_mambaout", {}, (64, 64), "stages.0", move_channels_first, None),
    ("test_vit", {"img_size": (48, 80)} | ONE_BLOCK, (48, 80), "blocks.0", select_patches(1, 3, 5), 0),
    ("test_vit", {"img_size": 32, "reg_tokens": 4} | ONE_BLOCK, (32, 32), "blocks.0", select_patches(5, 2, 2), 0),
    ("test_vit", {"img_size": 64, "reg_tokens": 16} | ONE_BLOCK, (64, 64), "norm", select_patches(17, 4, 4), 0),
    ("vit_wee_patch16_reg1_gap_256", {"img_size": 48} | ONE_BLOCK, (48, 48), "blocks.0", select_patches(1, 3, 3), None),
    ("deit_tiny_distilled_patch16_224", {"img_size": 48} | ONE_BLOCK, (48, 48), "blocks.0", select_patches(2, 3, 3), 0),
    ("vit_small_patch16_dinov3", ONE_BLOCK | {"embed_dim": 32}, (32, 48), "blocks.0", select_patches(5, 2, 3), 0),
    ("beit_base_patch16_224", {"img_size": 48} | ONE_BLOCK, (48, 48), "blocks.0.attn", select_patches(1, 3, 3), 0),
    ("cait_xxs24_224", {"img_size": 48} | ONE_BLOCK, (48, 48), "norm", select_patches(1, 3, 3), 0),
    ("xcit_nano_12_p16_224", ONE_BLOCK, (32, 64), "blocks.0", select_patches(0, 2, 4), None),
    ("crossvit_tiny_240", CROSSVIT, (48, 48), "norm.1", select_patches(1, 3, 3), 0),
    ("gmlp_ti16_224", {"img_size": 48}, (48, 48), "blocks.0", select_patches(0, 3, 3), None),
    ("swin_tiny_patch4_window7_224", SWIN, (32, 32), "layers.0", move_channels_first, None),
    ("swinv2_tiny_window8_256", SWIN, (32, 32), "layers.0.blocks.1.mlp", select_patches(0, 8, 8), None),
    ("pvt_v2_b0", {"depths": (1, 1, 1, 1)}, (64, 32), "stages.0.blocks.0", select_patches(0, 16, 8), None),
]


@pytest.mark.parametrize("case", TIMM_CASES, ids=lambda case: f"{case[0]}-{case[3]}")
def test_timm_layer_is_pooled_over_its_patches(case):
    name, arguments, *expectation = case
    assert_pooled_as(timm.create_model(name, **arguments), *expectation)


SWIN_DEPTHS = {"depths": (1, 1, 1, 1)}


@pytest.mark.parametrize(
    ("name", "arguments", "layer", "pool", "pool_reference"),
    [
        ("resnet10t", {}, "layer1", "mean", lambda maps: maps.mean((2, 3))),
        ("vit_tiny_patch16_224", {"depth": 1}, "blocks.0", "mean", lambda tokens: tokens[:, 1:].mean(1)),
        ("vit_tiny_patch16_224", {"depth": 1}, "blocks.0", "cls", lambda tokens: tokens[:, 0]),
        ("swin_tiny_patch4_window7_224", SWIN_DEPTHS, "layers.0", "mean", lambda maps: maps.mean((1, 2))),
    ],
)
def test_bare_timm_module_is_pooled_at_its_default_size(name, arguments, layer, pool, pool_reference):
    module = timm.create_model(name, **arguments)
    expected = pool_reference(striate.extract(module, layer, images=IMAGES).values)
    actual = striate.extract(module, layer, images=IMAGES, pool=pool).values
    np.testing.assert_allclose(actual, expected, atol=1e-5)


ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
ENCODER |= {"image_size": 32, "patch_size": 8}
STAGES = {"depths": [1, 1], "num_stages": 2, "hidden_sizes": [8, 16]}
TRANSFORMERS_CASES = [
    ("vit", ENCODER, select_patches(1, 4, 4), 0),
    ("deit", ENCODER, select_patches(2, 4, 4), 0),
    ("beit", ENCODER | {"out_features": ["stage1"]}, select_patches(1, 4, 4), 0),
    ("dinov2_with_registers", ENCODER | {"num_register_tokens": 8}, select_patches(9, 4, 4), 0),
    ("dinov3_vit", ENCODER | {"num_register_tokens": 4}, select_patches(5, 4, 4), 0),
    ("clip_vision_model", ENCODER, select_patches(1, 4, 4), 0),
    ("siglip_vision_model", ENCODER, select_patches(0, 4, 4), None),
    ("ijepa", ENCODER, select_patches(0, 4, 4), None),
    ("yolos", ENCODER | {"image_size": [32, 32], "num_detection_tokens": 8}, select_patches(1, 4, 4), 0),
    ("swin", {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 1], "window_size": 3}, select_patches(0, 4, 4), None),
    ("convnext", STAGES | {"hidden_sizes": [8, 4]}, keep_channels_first, None),
    ("resnet", {"depths": [1], "hidden_sizes": [8], "embedding_size": 8}, keep_channels_first, None),
]


@pytest.mark.parametrize("case", TRANSFORMERS_CASES, ids=lambda case: case[0])
def test_transformers_output_is_pooled_over_its_patches(case):
    transformers = pytest.importorskip("transformers")
    model_type, arguments, to_grid, class_index = case
    module = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type, **arguments))
    assert_pooled_as(module, (32, 32), "logits", to_grid, class_index)
