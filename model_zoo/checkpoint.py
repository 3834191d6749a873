"""striate's checkpoint format: float16 safetensors whose header specifies the network. Loading one runs no code."""

import json
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from striate.model_zoo.architectures import ARCHITECTURES
from striate.model_zoo.architectures.adapted_retrofit import AdaptedRetrofit
from striate.model_zoo.architectures.pretrained import build_base_network
from striate.model_zoo.architectures.retrofit import FrontEndConfig, Retrofit
from striate.model_zoo.architectures.stem_search import check_channels_first
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.checkpoint_header import HEADER_KEY, RETROFIT_ARCHITECTURES, find_script_name
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import (
    StriateError,
    make_missing_weights_error,
    make_unknown_name_error,
    wrap_errors,
)
from striate.model_zoo.utils.hashing import hash_json, hash_tensors
from striate.model_zoo.utils.storage import pop_format_version, write_bytes
from striate.model_zoo.utils.transformers_logging import silence_transformers

# `load_checkpoint` attaches the metadata to the module under this name, which is hashed into result ids.
METADATA_ATTRIBUTE = "striate_blueprint"
PINNED_BASE_PATTERN = re.compile(r"(timm:[\w.-]+|hf:[\w.-]+/[\w.-]+)@[0-9a-f]{40}|torchvision:\w+\.\w+")


@dataclass
class CheckpointMetadata:
    """The specification and training history of a network. The fields are the keys of the checkpoint's header.

    Attributes:
        architecture: A key of `ARCHITECTURES`, or the file.py:function that was trained, which is never run from here.
        arguments: The keyword arguments of the architecture's constructor.
        preprocessing: The preprocessing that the network was trained with.
        seed: The seed of the initial weights.
        classes: The class name of each output.
        images_seen: The datasets whose images were used in training.
        labels_seen: The datasets whose labels were used in training.
        recipe: The training settings.
        metrics: The metrics that were recorded in training.
    """

    architecture: str
    arguments: dict[str, Any]
    preprocessing: Preprocessing
    seed: int = 0
    classes: list[str] = field(default_factory=list)
    images_seen: list[str] = field(default_factory=list)
    labels_seen: list[str] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    @property
    def base(self) -> str | None:
        """The pretrained network that supplies a retrofit's later layers and classes; None for other architectures."""
        if self.architecture not in RETROFIT_ARCHITECTURES:
            return None
        return self.arguments.get("base")

    @property
    def front_end_settings(self) -> dict[str, Any]:
        """A retrofit's `arguments`, without `base`."""
        return {key: value for key, value in self.arguments.items() if key != "base"}

    @property
    def script_name(self) -> str | None:
        """The user's file.py:function that builds the network or its base, in which case `build_module` cannot."""
        return find_script_name(self.architecture, self.arguments)

    def build_module(self, seed: int | None = None) -> nn.Module:
        """Build the network with random weights drawn from `seed`, which defaults to the seed of training."""
        if self.script_name:
            raise StriateError(
                f"The architecture {self.script_name!r} is code, which a checkpoint may not run. "
                "Name the function with the weights, as in FILE.py:FUNCTION+CHECKPOINT."
            )
        if self.architecture not in ARCHITECTURES:
            raise make_unknown_name_error("architecture", self.architecture, ARCHITECTURES)
        if seed is None:
            seed = self.seed
        with wrap_errors(f"Cannot build {self.architecture} with {self.arguments}"), fork_rng(seed):
            return ARCHITECTURES[self.architecture](**self.arguments)

    def build_initial_module(self, validate_base: bool = False) -> nn.Module:
        """Build the network as it is before training. A retrofit loads its base's weights from the model hub.

        Args:
            validate_base: Reject a base that a new run must not use. A stored checkpoint loads on any base.
        """
        if not self.base:
            return self.build_module()
        with fork_rng(self.seed):
            return self.attach_front_end(load_pretrained_base(self.base), validate_base)

    def attach_front_end(self, base_module: nn.Module, validate_base: bool = False) -> nn.Module:
        """Return the untrained retrofit of `base_module`, which is modified in place."""
        settings = self.front_end_settings
        with wrap_errors(f"Cannot fit this front end into {self.base}"):
            if self.architecture == "adapted_retrofit":
                return AdaptedRetrofit(base_module, **settings, is_base_on_hub=not self.script_name)
            config = FrontEndConfig(**settings)
            if validate_base:
                check_channels_first(base_module.eval(), config.trained_to_stride)
            return Retrofit(base_module, config)


def load_pretrained_base(name: str) -> nn.Module:
    """Load the base network of a retrofit. `name` must pin its weights, so that they cannot change on the hub."""
    if not PINNED_BASE_PATTERN.fullmatch(str(name)):
        raise StriateError(
            f"The base {name} is not pinned: it must be timm:NAME.TAG@COMMIT, hf:OWNER/NAME@COMMIT or "
            "torchvision:NAME.TAG. Use `striate retrofit`, which pins it."
        )
    try:
        with silence_transformers() if name.startswith("hf:") else nullcontext():
            return build_base_network(name, pretrained=True)
    except Exception as error:  # the hubs' clients raise several unrelated types
        raise make_missing_weights_error(name, error) from error


def get_stored_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the `state_dict` of `module`, without the tensors that a retrofit loads from its base network."""
    state = module.state_dict()
    if not isinstance(module, Retrofit | AdaptedRetrofit):
        return dict(state)
    return {name: tensor for name, tensor in state.items() if not module.is_borrowed(name)}


def copy_weights_for_storage(module: nn.Module) -> dict[str, Tensor]:
    """Return CPU copies of the tensors that a checkpoint stores, in float16 where they fit its range."""
    return {name: _copy_for_storage(tensor) for name, tensor in get_stored_state(module).items()}


def _copy_for_storage(tensor: Tensor) -> Tensor:
    fits_float16 = tensor.is_floating_point() and bool((tensor.abs() < torch.finfo(torch.float16).max).all())
    dtype = torch.float16 if fits_float16 else tensor.dtype
    return tensor.to("cpu", dtype, copy=True).contiguous()


def restore_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load a checkpoint's `weights` into `module`. They must have every key of `get_stored_state(module)`."""
    stored_state = get_stored_state(module)
    base_state = {name: tensor for name, tensor in module.state_dict().items() if name not in stored_state}
    module.load_state_dict(base_state | weights)


def save_checkpoint(path: Path, module: nn.Module, metadata: CheckpointMetadata) -> None:
    """Write the weights of `module` and its `metadata` atomically, with a checksum of both."""
    weights = copy_weights_for_storage(module)
    header = asdict(metadata)
    checksum = hash_json(header, hash_tensors(weights))
    header |= {"format_version": 1, "checksum": checksum}
    write_bytes(path, safetensors.torch.save(weights, {HEADER_KEY: json.dumps(header)}))


def load_checkpoint(path: Path) -> tuple[nn.Module, CheckpointMetadata]:
    """Return the network at `path`, in float32 and evaluation mode, and its metadata."""
    weights, metadata = read_checkpoint_content(path)
    with _wrap_read_errors(path):
        module = metadata.build_initial_module()
        restore_weights(module, weights)
    vars(module)[METADATA_ATTRIBUTE] = metadata
    return module.eval(), metadata


def read_checkpoint_content(path: Path) -> tuple[dict[str, Tensor], CheckpointMetadata]:
    """Return the stored weights and the metadata, without building the network."""
    with _wrap_read_errors(path):
        header, weights = _read_verified_content(path)
        settings = header.pop("preprocessing")
        preprocessing = Preprocessing(settings["size"], tuple(settings["mean"]), tuple(settings["std"]))
        return weights, CheckpointMetadata(preprocessing=preprocessing, **header)


def _wrap_read_errors(path: Path) -> AbstractContextManager[None]:
    fix = "For weights that `striate train` did not write, build the network in a file.py:function."
    return wrap_errors(f"{path} is damaged, or is not a striate checkpoint", fix)


def _read_verified_content(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the header, without its format version and checksum, and the weights. Raise on a checksum mismatch."""
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
        pop_format_version(header, path)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    stored_checksum = header.pop("checksum")
    if stored_checksum != hash_json(header, hash_tensors(weights)):
        raise StriateError(f"{path} is damaged: its content does not match its checksum. Copy or train it again.")
    return header, weights
