"""`Model`, the type that every model source returns: a network with its preprocessing and field of view."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from striate.model_zoo.checkpoint import METADATA_ATTRIBUTE, CheckpointMetadata
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_tensors
from striate.model_zoo.utils.module_snapshot import preserve_state
from striate.model_zoo.utils.random_weights import copy_with_random_weights

Preprocess = Callable[[Image.Image], Tensor]
PREPROCESS_FIX = "It must turn one PIL image into one tensor."


@dataclass(frozen=True)
class ScriptFiles:
    """The files that a file.py:function model is built from.

    Attributes:
        function_name: The name of the function that builds the model.
        code_paths: The script, followed by the imported modules in its directory.
        data_paths: The other files that it read, excluding installed packages and their caches.
    """

    function_name: str
    code_paths: list[Path]
    data_paths: list[Path]

    @property
    def directory(self) -> Path:
        """The directory that contains the script."""
        return self.code_paths[0].parent


@dataclass(frozen=True, eq=False)
class Model:
    """A network with its preprocessing and field of view.

    It refers to `module` and does not copy it, so each call scores the weights that the module has at that time.

    Args:
        module: The network. It takes a batch of what `preprocess` returns.
        preprocess: Turns one RGB PIL image into one input, without the batch axis.
        field_of_view: The width of the input in degrees. None leaves it to the layer map.
        name: The display name. It defaults to the module's class name.
        classes: The class name of each output, if they are not those of the benchmark in their usual order.
        pool: "mean" reads each layer as its mean over positions, and "cls" as its class token.
        revision: The commit of its repository on the model hub.
        blueprint: The checkpoint's metadata, if striate trained the network.
        definition: Set by a source whose library builds the network: a JSON value that, with the weights and the
            library's version, determines its output. If it is None, the module's objects and code are hashed.
        files: The fingerprint of each file, directory and hub revision that the model is loaded from, if all are known.
        rebuild: Builds the untrained network from a seed.
        script: The files of a file.py:function.
        is_untrained: Whether it is an untrained control, for which chance accuracy is not an error.
    """

    module: nn.Module
    preprocess: Preprocess = Preprocessing()
    field_of_view: float | None = None
    name: str = ""
    blueprint: CheckpointMetadata | None = field(default=None, repr=False)
    definition: object = field(default=None, repr=False)
    files: Mapping[str, str | None] | None = field(default=None, repr=False)
    rebuild: Callable[[int], nn.Module] | None = field(default=None, repr=False)
    script: ScriptFiles | None = field(default=None, repr=False)
    is_untrained: bool = field(default=False, repr=False)
    classes: list[str] | None = field(default=None, repr=False)
    pool: str | None = None
    revision: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        """Validate `module`, and set the default `name`."""
        if not isinstance(self.module, nn.Module):
            raise StriateError(f"A model's `module` must be a torch.nn.Module; got {type(self.module).__name__}.")
        object.__setattr__(self, "name", self.name or type(self.module).__name__)

    def __repr__(self) -> str:
        """Return the name, the input size and the field of view on one line."""
        parts = [f"Model {self.name}"]
        if isinstance(self.preprocess, Preprocessing):
            parts.append(f"{self.preprocess.size} px")
        if self.field_of_view:
            parts.append(f"{self.field_of_view:g}°")
        return f"<{', '.join(parts)}>"

    @property
    def class_names(self) -> list[str] | None:
        """The class name of each output, from `classes` or else from the checkpoint; None if neither has any."""
        if self.classes:
            return self.classes
        if self.blueprint and self.blueprint.classes:
            return self.blueprint.classes
        return None

    @property
    def weights_hash(self) -> str:
        """The hash of the module's `state_dict`. It is computed at each access, since training changes it in place."""
        # `state_dict` runs the module's hooks, and torch refuses to resize a tensor that NumPy has read.
        with preserve_state(self.module):
            tensors = {}
            for name, value in self.module.state_dict().items():
                if isinstance(value, Tensor):
                    tensors[name] = value.dequantize() if value.is_quantized else value.to_dense()
            return hash_tensors(tensors)

    def untrained(self, seed: int = 0) -> "Model":
        """Return the same architecture with random weights drawn from `seed`."""
        module = self._build_untrained_module(seed)
        module.eval()
        metadata = self.blueprint
        if metadata:
            metadata = replace(metadata, seed=seed, images_seen=[], labels_seen=[], metrics={})
        name = f"{self.name} (untrained, seed {seed})"
        return replace(self, module=module, name=name, blueprint=metadata, is_untrained=True)

    def _build_untrained_module(self, seed: int) -> nn.Module:
        """Call `rebuild` if the model has one, and otherwise copy the module and reinitialize its weights."""
        if self.rebuild:
            with fork_rng(seed):
                return self.rebuild(seed)
        probe_image = Image.radial_gradient("L").convert("RGB")
        with wrap_errors(f"The preprocessing of {self.name} failed", PREPROCESS_FIX), fork_rng(seed):
            probe_input = torch.as_tensor(self.preprocess(probe_image))
        with fork_rng(seed):
            return copy_with_random_weights(self.module, torch.stack([probe_input] * 2))

    def at_initialization(self) -> "Model | None":
        """Return the model with the weights that its training began with, or None if they are unknown."""
        metadata = self.blueprint
        if metadata is None or not metadata.images_seen or metadata.recipe.get("start_from"):
            return None
        if metadata.base:  # a retrofit's initial weights depend on the training images
            return None
        if metadata.script_name:  # the metadata cannot build a user's network
            return None
        return replace(self, module=metadata.build_module().eval(), name=f"{self.name} at initialization")


def wrap_module(module: nn.Module) -> Model:
    """Wrap `module` with the preprocessing that `load_model` or timm attached to it, or else with Brain-Score's."""
    metadata = getattr(module, METADATA_ATTRIBUTE, None)
    if metadata:
        return Model(module, metadata.preprocessing, blueprint=metadata)
    if hasattr(module, "pretrained_cfg"):
        import timm

        config = timm.data.resolve_model_data_config(module)
        preprocessing = Preprocessing(config["input_size"][-1], tuple(config["mean"]), tuple(config["std"]))
        return Model(module, preprocessing)
    return Model(module)
