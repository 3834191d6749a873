"""The dimension names of extracted activations, from each layer's probed layout."""

from collections.abc import Mapping

from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.layout import Layout, create_unknown_layout
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status


def name_dimensions(runner: ModelRunner, layers: Mapping[str, Layer]) -> dict[str, tuple[str, ...]]:
    """Return the dimension names of each of `layers`, starting with "image".

    A dimension has one length in a dataset, and must not share its name with a layer. The names are therefore prefixed
    with the layer's key in `layers` if there are several layers, or if the only one has a name such as "y".
    """
    try:
        layouts = runner.get_layouts([layer.name for layer in layers.values()])
    except StriateError as error:  # the activations themselves do not depend on the probe
        log_status(f"The dimensions are numbered, and not named: {error}")
        layouts = {layer.name: create_unknown_layout(layer.shape) for layer in layers.values()}
    dimensions = {}
    for name, layer in layers.items():
        axis_names = name_axes(layouts[layer.name])
        if len(layers) > 1 or name in axis_names:
            axis_names = [f"{name}_{axis_name}" for axis_name in axis_names]
        dimensions[name] = ("image", *axis_names)
    return dimensions


def name_axes(layout: Layout) -> list[str]:
    """Return each axis's role, numbered from 1 if the role recurs. Axis N of the batch is `axisN` if it has none."""
    names = []
    for axis, role in enumerate(layout.roles, start=1):
        if role is None:
            names.append(f"axis{axis}")
        elif layout.roles.count(role) > 1:
            names.append(f"{role}{layout.roles[:axis].count(role)}")
        else:
            names.append(role)
    return names
