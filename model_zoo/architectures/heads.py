"""A network's output layers, resized or removed to fit a checkpoint with other classes or with none."""

from collections.abc import Mapping

from torch import Tensor, nn


class MissingHead(nn.Module):
    """A placeholder for a head with no weights. Its output, of shape (batch, 0), cannot be mistaken for logits."""

    def forward(self, features: Tensor, *_arguments: object, **_keywords: object) -> Tensor:
        """Return an empty tensor of shape (batch, 0)."""
        return features.new_empty(len(features), 0)


def has_head(module: nn.Module) -> bool:
    """Return whether the last parameters of `module` belong to a linear layer or a 1 × 1 convolution."""
    return bool(find_output_layers(module))


def count_outputs(module: nn.Module, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Return the width of each head that a checkpoint changes, by its path in `module`; 0 for one that it lacks.

    Args:
        module: The network.
        shapes: The shape of each of the checkpoint's tensors, by the network's key.
    """
    output_counts = {}
    layers = find_output_layers(module)
    for path, layer in layers.items():
        weight_shape = shapes.get(f"{path}.weight")
        if weight_shape and weight_shape[0] != len(layer.weight):
            output_counts[path] = weight_shape[0]
        elif _is_absent_head(module, path, shapes):
            output_counts[_find_absent_container(module, path, shapes)] = 0
    # A layer before the last one changes only along with the last one.
    if layers and not any(f"{list(layers)[-1]}.".startswith(f"{path}.") for path in output_counts):
        return {}
    return output_counts


def replace_heads(module: nn.Module, output_counts: Mapping[str, int]) -> None:
    """Apply the result of `count_outputs` to `module`, in place. A resized layer gets random weights."""
    for path, output_count in output_counts.items():
        if output_count == 0:
            parent_path, _, name = path.rpartition(".")
            setattr(module.get_submodule(parent_path), name, MissingHead().train(module.training))
            continue
        layer = module.get_submodule(path)
        assert isinstance(layer, nn.Linear | nn.Conv2d)
        for name, parameter in list(layer.named_parameters()):
            setattr(layer, name, nn.Parameter(parameter.new_empty(output_count, *parameter.shape[1:])))
        setattr(layer, "out_features" if isinstance(layer, nn.Linear) else "out_channels", output_count)
        layer.reset_parameters()
        if hasattr(module, "num_classes"):
            vars(module)["num_classes"] = output_count


def find_output_layers(module: nn.Module) -> dict[str, nn.Linear | nn.Conv2d]:
    """Return the last layer by its path, after any others of its width (an auxiliary or a distillation head)."""
    layers = {path: layer for path, layer in module.named_modules() if path and list(layer.parameters(recurse=False))}
    linear_layers = {}
    for path, layer in layers.items():
        if isinstance(layer, nn.Linear | nn.Conv2d) and not isinstance(layer, nn.modules.lazy.LazyModuleMixin):
            is_plain = layer.state_dict().keys() <= {"weight", "bias"}
            if is_plain and _is_pointwise(layer.weight):
                linear_layers[path] = layer
    if not layers or list(layers)[-1] not in linear_layers:
        return {}
    output_count = len(list(linear_layers.values())[-1].weight)
    return {path: layer for path, layer in linear_layers.items() if len(layer.weight) == output_count}


def _is_pointwise(weight: Tensor) -> bool:
    return all(size == 1 for size in weight.shape[2:])


def _is_absent_head(module: nn.Module, path: str, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Return whether the submodule at `path` has no spatial filters, and none of its tensors is in `shapes`."""
    state = module.get_submodule(path).state_dict(prefix=f"{path}.")
    return all(key not in shapes and isinstance(value, Tensor) and _is_pointwise(value) for key, value in state.items())


def _find_absent_container(module: nn.Module, path: str, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Return the path of the smallest submodule that holds the layer at `path` and the absent layers beside it."""
    container_path = parent_path = path
    while parent_path := parent_path.rpartition(".")[0]:
        if not _is_absent_head(module, parent_path, shapes):
            break
        parent, container = module.get_submodule(parent_path), module.get_submodule(container_path)
        if len(parent.state_dict()) > len(container.state_dict()):
            container_path = parent_path
    return container_path
