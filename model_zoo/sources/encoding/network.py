"""`EncodingNetwork`: a base network up to one layer, followed by fitted readouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from striate.model_zoo.model import Model, Preprocess
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.layer_hooks import Layer, hook_outputs

UNITS_LAYER = "units"


@dataclass(frozen=True, kw_only=True, eq=False)
class EncodingMetadata:
    """Everything about an encoding model except its weights.

    Attributes:
        base_name: The base model's display name.
        base_source_name: The base model's MODEL name, or None if no name reproduces it.
        base_weights_hash: The hash of the base model's weights.
        layer: The layer that the readouts take.
        readout: pls, ridge, ridgecv or spatial.
        benchmark: The name of the recordings.
        region: Their brain region.
        data_hashes: The hashes of their data.
        field_of_view: The width of the input, in degrees.
        input_extent: The left, right, bottom and top edges of the input, in degrees from the centre of the screen.
        stimulus_degrees: The width of the images.
        stimulus_height: The height of the first image, in degrees.
        stimulus_offset: Their centre, in degrees right of and above the centre of the screen.
        units: The name of each output.
        unit_labels: A value for each unit, by label name.
        held_out_images: The names of the images that have held-out predictions.
        notes: Qualifications of the fit.
        arrays: The held-out predictions and the receptive fields, by name.
    """

    base_name: str
    base_source_name: str | None
    base_weights_hash: str
    layer: Layer
    readout: str
    benchmark: str
    region: str | None
    data_hashes: list[str]
    field_of_view: float
    input_extent: list[float]
    stimulus_degrees: float
    stimulus_height: float
    stimulus_offset: list[float]
    units: list[str] = field(repr=False)
    unit_labels: dict[str, list[str]] = field(repr=False)
    held_out_images: list[str] = field(repr=False)
    notes: list[str]
    arrays: dict[str, np.ndarray] = field(repr=False)


def read_layer(module: nn.Module, layer: Layer, inputs: Tensor) -> Tensor:
    """Run `module` on the batch `inputs` as far as `layer`, and return its (batch, …) activations."""
    outputs = []

    def keep_output(layer: Layer, output: object, batch_size: int) -> None:
        outputs.append(layer.read(output, batch_size))

    with hook_outputs(module, module, [layer], keep_output) as run_batch:
        run_batch(inputs.clone())  # the module may work in place
    return outputs[0]


class EncodingNetwork(nn.Module):
    """A differentiable map from a batch of preprocessed images to (batch, units) predicted responses.

    Args:
        base: The base network. It is frozen, and stays in evaluation mode.
        preprocess: The base network's function from one RGB PIL image to one input.
        readouts: The readout of each session.
        metadata: The layer, the units and the display geometry.
    """

    preprocess: Preprocess

    def __init__(
        self, base: nn.Module, preprocess: Preprocess, readouts: Sequence[nn.Module], metadata: EncodingMetadata
    ) -> None:
        super().__init__()
        self.base = base
        for parameter in base.parameters():
            parameter.requires_grad_(False)
        self.readouts = nn.ModuleList(readouts)
        self.units = nn.Identity()  # gives the output the name `UNITS_LAYER`
        self.metadata = metadata
        vars(self)["preprocess"] = preprocess  # not a submodule, even if it is an `nn.Module`
        self.eval()

    @property
    def striate_regions(self) -> dict[str, str]:
        """The layer for the recorded region, which `ModelIdentity.built_in_regions` reads."""
        return {self.metadata.region: UNITS_LAYER} if self.metadata.region else {}

    @property
    def striate_fitted_data_hashes(self) -> list[str]:
        """The hashes of the training data, which `ModelIdentity.fitted_data_hashes` reads."""
        return [*self.metadata.data_hashes, *getattr(self.base, "striate_fitted_data_hashes", [])]

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the readouts. The base network stays in the evaluation mode in which they were fitted."""
        super().train(mode)
        self.base.eval()
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the (batch, units) responses to a batch of what `preprocess` returns."""
        layer = self.metadata.layer
        activations = read_layer(self.base, layer, inputs)
        if tuple(activations.shape[1:]) != layer.shape:
            raise StriateError(
                f"The readout requires activations of shape {layer.shape} from {layer.name}; got "
                f"{tuple(activations.shape[1:])}. Use the input size of the encoding model's `preprocess`."
            )
        return self.units(torch.cat([readout(activations) for readout in self.readouts], dim=1))

    def to_model(self) -> Model:
        """Return this network with its preprocessing, at the field of view at which it was fitted."""
        name = f"{self.metadata.base_name} fitted to {self.metadata.benchmark}"
        return Model(self, self.preprocess, self.metadata.field_of_view, name)
