"""The file of an encoding model: its readouts and metadata in safetensors, without the base model's weights."""

import json
import math
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from striate.model_zoo.model import Model, Preprocess
from striate.model_zoo.sources.encoding import HEADER_KEY, split_encoding_name
from striate.model_zoo.sources.encoding.network import EncodingMetadata, EncodingNetwork, read_layer
from striate.model_zoo.sources.encoding.readouts import SpatialReadout, rebuild_readout, select_prefixed
from striate.model_zoo.utils.devices import fork_rng, get_input_options, get_rng_state
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_json, hash_tensors
from striate.model_zoo.utils.layer_hooks import Layer
from striate.model_zoo.utils.module_snapshot import preserve_state
from striate.model_zoo.utils.overwrite_guard import OutputFile
from striate.model_zoo.utils.random_weights import copy_module
from striate.model_zoo.utils.storage import pop_format_version

if TYPE_CHECKING:
    from striate.model_zoo.sources import ModelLike

FORMAT_VERSION = 1
PROBE_ARRAY = "probe_activations"
MAX_PROBE_VALUES = 4096
PROBE_TOLERANCE = 1e-3  # of the norm of the activations, in float32. Processors differ by far less.
LOW_PRECISION_PROBE_TOLERANCE = 5e-2


class EncodingParts(NamedTuple):
    """The content of a file, with its verified base model. The base model's module is not shared with the caller."""

    base: Model
    readouts: list[nn.Module]
    metadata: EncodingMetadata


def compute_probe_activations(module: nn.Module, preprocess: Preprocess, layer: Layer) -> np.ndarray:
    """Return a sample of the response of `layer` to a fixed image, or an empty array if the response is random.

    It identifies the code and the preprocessing, which the hash of the weights does not cover.
    """
    pixels = np.random.RandomState(0).randint(0, 256, (29, 31, 3), dtype=np.uint8)
    image = Image.fromarray(pixels.repeat(8, axis=0).repeat(8, axis=1))
    with preserve_state(module, torch.device("cpu")), torch.no_grad(), fork_rng(0):
        module.eval()
        initial_state = get_rng_state()
        inputs = torch.as_tensor(preprocess(image))[None].to(**get_input_options(module))
        activations = read_layer(module, layer, inputs).flatten().float()
        if get_rng_state() != initial_state:
            return np.zeros(0, np.float32)
    return activations[:: math.ceil(len(activations) / MAX_PROBE_VALUES)].numpy().copy()


def write_encoding_file(network: EncodingNetwork, output: OutputFile) -> None:
    """Write `network` atomically, with a checksum."""
    metadata = network.metadata
    if Model(network.base).weights_hash != metadata.base_weights_hash:
        raise StriateError(
            "The weights of the base network have changed since the fit, and the file does not hold them. Fit it again."
        )
    tensors = {f"readouts.{name}": tensor for name, tensor in network.readouts.state_dict().items()}
    tensors |= {f"arrays.{name}": torch.from_numpy(array) for name, array in metadata.arrays.items()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    header = {field.name: getattr(metadata, field.name) for field in fields(metadata) if field.name != "arrays"}
    header["layer"] = asdict(metadata.layer)
    header["position_axes"] = [
        readout.pooling.position_axes if isinstance(readout, SpatialReadout) else None for readout in network.readouts
    ]
    header |= {"format_version": FORMAT_VERSION, "checksum": hash_json(header, hash_tensors(tensors))}
    with wrap_errors(f"Cannot write {output.path}"), output.write() as temporary_path:
        safetensors.torch.save_file(tensors, temporary_path, {HEADER_KEY: json.dumps(header)})


@torch.inference_mode(False)  # tensors that are made in inference mode cannot be differentiated later
def read_encoding_file(path: Path, base: "ModelLike | None" = None) -> EncodingParts:
    """Read the file at `path`, and verify `base`, or else the base model that the file names."""
    with wrap_errors(f"{path} is damaged, or is not an encoding model", "`striate fit` writes one."):
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
            pop_format_version(header, path, FORMAT_VERSION)
            tensors: dict[str, Tensor] = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.pop("checksum") != hash_json(header, hash_tensors(tensors)):
            raise StriateError(f"{path} is damaged: its content does not match its checksum. Copy or fit it again.")
        readouts = []
        for index, position_axes in enumerate(header.pop("position_axes")):
            readouts.append(rebuild_readout(select_prefixed(tensors, f"readouts.{index}."), position_axes))
        layer_fields = header.pop("layer").items()
        layer = Layer(**{name: tuple(value) if isinstance(value, list) else value for name, value in layer_fields})  # type: ignore[arg-type]
        arrays = {name: tensor.numpy() for name, tensor in select_prefixed(tensors, "arrays.").items()}
        metadata = EncodingMetadata(layer=layer, arrays=arrays, **header)
    base_model = _load_base(path, metadata, base)
    _verify_base(path, metadata, base_model)
    return EncodingParts(base_model, readouts, metadata)


def _load_base(path: Path, metadata: EncodingMetadata, base: "ModelLike | None") -> Model:
    """Load `base`, or else the model that the file names, if that runs no code."""
    from striate.model_zoo.sources import requires_code_execution, resolve_model

    if base is not None:
        model = resolve_model(base)
        return model if isinstance(base, str | Path) else replace(model, module=copy_module(model.module))
    fix = f"Pass the base model as `model`, or write MODEL+{path}."
    name = metadata.base_source_name
    if name is None:
        raise StriateError(f"{path} was fitted to {metadata.base_name} as it was in memory. {fix}")
    # An encoding model as the base could name this file again.
    if split_encoding_name(name) or requires_code_execution(name):
        raise StriateError(f"The base model of {path} is {name}, which is loaded only if you name it. {fix}")
    try:
        return resolve_model(name)
    except StriateError as error:
        raise type(error)(f"Cannot load the base model of {path}. {error} {fix}") from error


def _verify_base(path: Path, metadata: EncodingMetadata, base: Model) -> None:
    """Raise unless `base` has the weights of the fit, and the same response to the probe image."""
    problem = f"{base.name} is not the base model of {path}"
    fix = f"Pass {metadata.base_name}, as it was at the fit, as `model`."
    weights_hash = base.weights_hash
    if weights_hash != metadata.base_weights_hash:
        hashes = f"{weights_hash[:12]}, and not {metadata.base_weights_hash[:12]}"
        raise StriateError(f"{problem}: the hash of its weights is {hashes}. {fix}")
    with wrap_errors(f"{problem}: cannot read its layer {metadata.layer.name}", fix):
        actual = compute_probe_activations(base.module, base.preprocess, metadata.layer)
    expected = metadata.arrays[PROBE_ARRAY]
    is_low_precision = get_input_options(base.module)["dtype"].itemsize < torch.float32.itemsize
    tolerance = LOW_PRECISION_PROBE_TOLERANCE if is_low_precision else PROBE_TOLERANCE
    if actual.shape != expected.shape or np.linalg.norm(actual - expected) > tolerance * np.linalg.norm(expected):
        raise StriateError(
            f"{problem}: it has the same weights, but its code, input size or preprocessing differs. {fix}"
        )
