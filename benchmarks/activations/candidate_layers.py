"""Selection of the candidate layers, among which a layer search chooses for each region."""

import itertools
from collections.abc import Iterator, Mapping

from torch import nn

from striate.benchmarks.activations.hooks import Layer
from striate.model_zoo.layers import DivisiveNorm2d, MillerNorm2d
from striate.model_zoo.sources.encoding.network import UNITS_LAYER, EncodingNetwork

MIN_CANDIDATE_FEATURES = 25  # PLS needs as many features as components
PASS_THROUGH_TYPES = (nn.Identity, nn.Flatten, nn.Dropout, nn.Dropout2d)
CONTAINER_TYPES = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
NORMALIZATION_TYPES = (DivisiveNorm2d, MillerNorm2d, nn.modules.batchnorm._BatchNorm)


def select_candidate_layers(module: nn.Module, layers: Mapping[str, Layer]) -> list[str]:
    """Return the outputs of the network's blocks, and of each convolution–activation–norm chain outside them.

    Args:
        module: The network.
        layers: Its recordable layers, in the order of the forward pass. If none qualifies, the first is returned.
    """
    if isinstance(module, EncodingNetwork):
        return [UNITS_LAYER]
    submodules = dict(module.named_modules())
    called_paths = {layer.path for layer in layers.values()}
    block_paths = set(_iter_block_paths(module, "", called_paths))
    block_layers = []
    for layer in layers.values():
        is_secondary_output = layer.name.endswith("]")
        is_pass_through = isinstance(submodules[layer.path], PASS_THROUGH_TYPES)
        if layer.path in block_paths and not is_secondary_output and not is_pass_through:
            block_layers.append(layer)

    candidate_layers = []
    for layer, next_layer in itertools.zip_longest(block_layers, block_layers[1:]):
        is_inside_chain = (
            next_layer is not None
            and _is_leaf(submodules[layer.path])
            and _is_activation_or_normalization(submodules[next_layer.path])
        )
        if not is_inside_chain and layer.feature_count >= MIN_CANDIDATE_FEATURES:
            candidate_layers.append(layer)

    if len(candidate_layers) > 1:
        last_layer = candidate_layers[-1]
        is_classifier_head = last_layer is block_layers[-1] and isinstance(submodules[last_layer.path], nn.Linear)
        if is_classifier_head:
            candidate_layers.pop()
    return [layer.name for layer in candidate_layers] or list(layers)[:1]


def _is_leaf(module: nn.Module) -> bool:
    return next(module.children(), None) is None


def _is_activation_or_normalization(module: nn.Module) -> bool:
    defining_module_name = type(module).__module__.rpartition(".")[2]
    is_activation = defining_module_name.startswith("activation") and _is_leaf(module)
    return is_activation or isinstance(module, NORMALIZATION_TYPES)


def _is_stage(module: nn.Module) -> bool:
    """Return whether `module` has a container of several composite modules, which makes it a stage, not a block."""
    for submodule in module.modules():
        if isinstance(submodule, CONTAINER_TYPES):
            composite_count = sum(not _is_leaf(child) for child in submodule.children())
            if composite_count > 1:
                return True
    return False


def _iter_block_paths(module: nn.Module, prefix: str, called_paths: set[str]) -> Iterator[str]:
    """Yield the paths of the outermost called submodules that are not containers, stages or top-level wrappers."""
    children = list(module.named_children())
    for name, child in children:
        path = prefix + name
        is_wrapped_network = len(children) == 1 and not prefix and not _is_leaf(child)
        if isinstance(child, CONTAINER_TYPES) or _is_stage(child) or is_wrapped_network or path not in called_paths:
            yield from _iter_block_paths(child, f"{path}.", called_paths)
        else:
            yield path
