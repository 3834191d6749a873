"""Modules with unusual `forward` methods, and functions that read a model's activations to fixed images."""

from PIL import Image
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from tests.support.synthetic_data import make_textures

SIMULATED_BENCHMARK = "simulated.V1-pls"
TEXTURES = make_textures(7)


class FunctionLayer(nn.Module):
    """A layer that applies `function` to its input."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


class MultiOutputNetwork(nn.Module):
    """A network that reuses a module, calls `view`, returns a dict, and has a sequence-first layer of two outputs."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 8, 8)
        self.act = nn.Tanh()
        self.attention = nn.MultiheadAttention(8, 2)

    def forward(self, images):
        maps = self.act(2 * self.act(self.conv(images)))
        tokens = maps.view(len(maps), -1).view(len(maps), 8, 16).permute(2, 0, 1)
        attended_tokens, _ = self.attention(tokens, tokens, tokens)
        return {"loss": None, "tokens": attended_tokens.transpose(0, 1), "maps": maps}


def wrap_as_tiny_model(module):
    """Return `module` with the preprocessing and field of view of `create_tiny_model`."""
    return striate.Model(module, striate.Preprocessing(32), 4)


def extract_activations(model, layer, **options):
    """Return the activations of `layer` to `TEXTURES`, as a NumPy array."""
    return striate.extract(model, layer, images=TEXTURES, **options).values


def record_layers(module, *layers):
    """Return the module's input for five textures, and the activations that hooks record, by layer."""
    image_loaders = [lambda pixels=pixels: Image.fromarray(pixels) for pixels in make_textures(5)]
    runner = ModelRunner(striate.Model(module, striate.Preprocessing(32)))
    activations = {}

    def store_batch(layer, values):
        activations[layer] = values.cpu().clone()

    TorchResponseSource(runner, 8).record(image_loaders, layers, store_batch)
    return runner.prepare_inputs(image_loaders).contiguous(), activations
