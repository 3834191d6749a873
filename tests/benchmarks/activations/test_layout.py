"""Axis roles, on networks whose activation shapes do not reveal them."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.layers import DivisiveNorm2d, pixelwise
from tests.support.layouts import PREPROCESSING, REARRANGEMENTS, FunctionModule, create_cube_model
from tests.support.synthetic_data import make_textures

IMAGES = make_textures(3)


def extract_values(model, layer="logits", **options):
    return striate.extract(model, layer, images=IMAGES, **options).values


def extract_grid(model, layer="logits"):
    return ModelRunner(model).get_layout(layer).to_grid(torch.from_numpy(extract_values(model, layer))).numpy()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_every_permutation_of_equal_axes_is_recognized(order):
    model = create_cube_model(lambda maps: maps.permute(0, *(axis + 1 for axis in order)).contiguous())
    assert ModelRunner(model).get_layout("1").roles == tuple(("channel", "y", "x")[axis] for axis in order)
    np.testing.assert_allclose(extract_values(model, pool="mean"), extract_values(model, "0").mean((2, 3)), atol=1e-6)


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_grid_undoes_a_rearrangement(name):
    model = create_cube_model(REARRANGEMENTS[name])
    expected = extract_values(model, "0")
    np.testing.assert_allclose(extract_grid(model), expected, atol=1e-5)
    pooled = extract_values(model, pool="mean").reshape(len(IMAGES), -1)
    np.testing.assert_allclose(pooled, expected.mean((2, 3)), atol=1e-5)


MAP_OPERATIONS = {
    "zero padding": nn.ZeroPad2d((1, 2, 0, 3)),
    "circular convolution": nn.Conv2d(8, 8, 7, padding=3, padding_mode="circular"),
    "reflected convolution": nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect"),
    "transposed convolution": nn.ConvTranspose2d(8, 16, 2, 2),
    "upsampling": nn.Upsample(scale_factor=8),
    "repetition": lambda maps: maps.repeat_interleave(2, 2).repeat_interleave(2, 3),
    "depth to space": nn.PixelShuffle(2),
    "space to depth": nn.PixelUnshuffle(2),
    "local response norm": nn.LocalResponseNorm(3),
    "group norm": nn.GroupNorm(2, 8),
    "gate": lambda maps: maps.mean((2, 3), keepdim=True).sigmoid() * maps,
    "gated linear unit": nn.GLU(1),
    "global context": lambda maps: torch.cat([maps.mean((2, 3), keepdim=True).expand_as(maps), maps], 1),
    "offset branches": lambda maps: torch.cat([maps[..., 1:, 1:], functional.avg_pool2d(maps, 2, 1)], 1),
    "one channel": lambda maps: maps.amax(1, keepdim=True),
    "sorted channels": lambda maps: maps.sort(1).values,
    "noise": lambda maps: torch.poisson(maps.abs()) * 0 + maps,
    "warp": lambda maps: functional.grid_sample(maps, torch.zeros(len(maps), 8, 8, 2), align_corners=True) * 0 + maps,
}


@pytest.mark.parametrize("name", MAP_OPERATIONS)
def test_map_operation_preserves_axis_roles(name):
    model = create_cube_model(MAP_OPERATIONS[name], lambda maps: maps.movedim(1, 3))
    assert ModelRunner(model).get_layout("2").roles == ("y", "x", "channel")
    np.testing.assert_array_equal(extract_grid(model), extract_values(model, "1"))


def test_normalization_on_worker_threads_is_tracked(monkeypatch):
    monkeypatch.setitem(pixelwise.CHUNK_ELEMENTS, "cpu", 127 * 8)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        layout = ModelRunner(create_cube_model(DivisiveNorm2d(8, 4), lambda maps: maps.flatten(2))).get_layout("2")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(thread_count)
    assert layout.roles == ("channel", "token")


class TokenNetwork(nn.Module):
    """A transformer with named learned tokens that precede and follow its patches."""

    def __init__(self, prefix_tokens, suffix_tokens, patch_size=(8, 8)):
        super().__init__()
        torch.manual_seed(0)
        self.prefix_names = list(prefix_tokens)
        self.suffix_names = list(suffix_tokens)
        self.embed = nn.Conv2d(3, 16, patch_size, patch_size)
        for name, token_count in (prefix_tokens | suffix_tokens).items():
            self.register_parameter(name, nn.Parameter(torch.randn(1, token_count, 16)))
        self.block = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, images):
        tokens = {
            name: getattr(self, name).expand(len(images), -1, -1) for name in self.prefix_names + self.suffix_names
        }
        patches = self.embed(images).flatten(2).mT
        sequence = torch.cat([*map(tokens.get, self.prefix_names), patches, *map(tokens.get, self.suffix_names)], 1)
        sequence = self.block(sequence)
        return self.attention(sequence, sequence, sequence)


@pytest.mark.parametrize(
    ("prefix_tokens", "suffix_tokens", "class_index"),
    [
        ({}, {}, None),
        ({"cls_token": 1}, {}, 0),
        ({}, {"cls_token": 1}, 16),
        ({"summary": 1}, {}, 0),
        ({"reg_token": 1}, {}, None),
        ({"cls_token": 1, "registers": 8}, {}, 0),  # 25 tokens, a square number
        ({"prompts": 3, "class_embedding": 1}, {"queries": 16}, 3),
        ({"first": 1, "second": 1}, {}, None),
    ],
    ids=str,
)
@pytest.mark.parametrize("layer", ["block", "attention"])
def test_special_tokens_are_distinguished_from_patches(prefix_tokens, suffix_tokens, class_index, layer):
    model = striate.Model(TokenNetwork(prefix_tokens, suffix_tokens), PREPROCESSING)
    tokens = extract_values(model, layer)
    patches = tokens[:, sum(prefix_tokens.values()) :][:, :16]
    np.testing.assert_allclose(extract_values(model, layer, pool="mean"), patches.mean(1), atol=1e-5)
    np.testing.assert_array_equal(extract_grid(model, layer), patches.swapaxes(1, 2).reshape(-1, 16, 4, 4))
    if class_index is None:
        with pytest.raises(striate.StriateError, match="class token"):
            extract_values(model, layer, pool="cls")
    else:
        np.testing.assert_allclose(extract_values(model, layer, pool="cls"), tokens[:, class_index], atol=1e-6)


@pytest.mark.parametrize(("patch_size", "grid_shape"), [((4, 16), (8, 2)), ((32, 4), (1, 8)), ((10, 6), (3, 5))])
def test_grid_of_tokens_need_not_be_square(patch_size, grid_shape):
    model = striate.Model(TokenNetwork({"cls_token": 1}, {}, patch_size), PREPROCESSING)
    expected = extract_values(model, "block")[:, 1:].swapaxes(1, 2).reshape(-1, 16, *grid_shape)
    np.testing.assert_array_equal(extract_grid(model, "block"), expected)


def select_strongest_tokens(maps):
    tokens = maps.flatten(2).mT
    return tokens.gather(1, tokens.norm(dim=2, keepdim=True).topk(16, dim=1).indices.expand(-1, -1, 8))


def test_tokens_selected_by_content_have_a_mean_and_no_grid():
    model = create_cube_model(select_strongest_tokens)
    np.testing.assert_allclose(extract_values(model, pool="mean"), extract_values(model).mean(1), atol=1e-6)
    assert ModelRunner(model).get_layout("1").grid_indices is None


POSITION_MIXING_OPERATIONS = {
    "Gram matrix": lambda maps: maps.flatten(2) @ maps.flatten(2).mT,
    "similarity of positions": lambda maps: (maps.flatten(2).mT @ maps.flatten(2)).softmax(-1),
    "token mixing": lambda maps: maps.flatten(2) @ torch.ones(64, 64),
    "row mixing": lambda maps: maps @ torch.ones(8, 8),
    "reshaped vector": lambda maps: maps.mean((2, 3)).repeat(1, 64).view(-1, 8, 8, 8),
    "channels merged with rows": lambda maps: maps.flatten(1, 2),
    "tokens through NumPy": lambda maps: torch.from_numpy(maps.flatten(2).mT.numpy().copy()),
    "global step in NumPy": lambda maps: torch.from_numpy(np.fft.fftn(maps.numpy(), axes=(1, 2, 3)).real).float(),
}


@pytest.mark.parametrize("name", POSITION_MIXING_OPERATIONS)
def test_layer_without_known_positions_cannot_be_pooled(name):
    with pytest.raises(striate.StriateError, match="no axes that are known to hold the image's positions"):
        extract_values(create_cube_model(POSITION_MIXING_OPERATIONS[name]), "1", pool="mean")


def test_vector_is_not_pooled():
    model = create_cube_model(nn.Flatten(), nn.Linear(512, 16))
    for layer in ("1", "2"):
        np.testing.assert_array_equal(extract_values(model, layer, pool="mean"), extract_values(model, layer))


def to_channels_last(image):
    return np.asarray(image.resize((12, 3), Image.Resampling.BILINEAR)) / 255


def test_input_axes_come_from_the_preprocessing():
    runner = ModelRunner(striate.Model(nn.Sequential(nn.Linear(3, 12)), to_channels_last))
    assert runner.get_layout("0").roles == ("y", "x", "channel")
    assert runner.input_size == 12


def test_convolution_defines_the_axes_of_a_flattened_input():
    module = nn.Sequential(
        nn.Unflatten(1, (3, 32, 32)), nn.Conv2d(3, 8, 4, 4), FunctionModule(lambda maps: maps.flatten(2))
    )
    runner = ModelRunner(striate.Model(module, lambda image: PREPROCESSING(image).flatten()))
    assert runner.get_layout("2").roles == ("channel", "token")


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_layout_does_not_depend_on_weights_or_dtype(dtype):
    model = striate.Model(TokenNetwork({"cls_token": 1}, {"registers": 2}).to(dtype), PREPROCESSING)
    for parameter in model.module.parameters():
        nn.init.zeros_(parameter)
    layout = ModelRunner(model).get_layout("block")
    assert (layout.class_token_index, layout.patch_indices) == (0, tuple(range(1, 17)))
