"""The files of a model's plugin: its code, its settings and its weights."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.torch
import torch

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.tracing import OUTPUT_LAYER_NAME
from striate.benchmarks.presentation.references import get_bibtex
from striate.brainscore.submission import probe
from striate.brainscore.submission.citation import select_site_citation
from striate.brainscore.submission.plugin_files import PluginFiles, encode_settings, render_template
from striate.brainscore.submission.readme import render_readme
from striate.brainscore.submission.requirements import find_versions, list_requirements
from striate.brainscore.submission.script_files import collect_script_files, find_checkpoint_readers
from striate.brainscore.submission.vendoring import ZOO_PACKAGE, collect_vendored_files
from striate.brainscore.submission.zip_validation import MAX_ZIP_BYTES
from striate.model_zoo.architectures import ARCHITECTURES
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.checkpoint import get_stored_state
from striate.model_zoo.model import Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.storage import Json
from striate.scoring.model_handle import ModelHandle

# With "shared", the trained weights are in the zip, and those of the base network come from the model hub.
WeightsLocation = Literal["inside", "shared", "url", "hub"]

RESERVED_CODE_BYTES = 1 << 19
MAX_COMPRESSION_RATIO = 1.2  # weights that need a higher ratio to fit the zip are not compressed on trial
# The relative distance that a probe's activations may move. It covers another processor's rounding in float32.
PROBE_TOLERANCE = 0.01
# A library's resizing of 8-bit pixels can depend on the processor, unlike Pillow's. Changing a tenth of the pixels by
# one level moves activations by 1–3%.
CUSTOM_PREPROCESSING_TOLERANCE = 0.05
PROBE_EPSILON_MULTIPLE = 8  # of the parameters' machine epsilon, which matters in half precision
SITE_UPLOAD_URL = "https://www.brain-score.org/profile/large_file_upload/"


@dataclass
class ModelPlugin:
    """A model's plugin, in memory.

    Attributes:
        identifier: The model's name in Brain-Score.
        files: The plugin's files.
        weights_location: Where the plugin loads its weights from.
        external_weights: The safetensors file that the user must upload. Empty unless the location is "url".
        local_files: The data files that the user's script read, and that the plugin must not need.
    """

    identifier: str
    files: PluginFiles
    weights_location: WeightsLocation
    external_weights: bytes
    local_files: list[str]


def build_model_plugin(
    handle: ModelHandle,
    identifier: str,
    degrees: float,
    region_layer_map: dict[str, str] | None,
    weights_url: str | None = None,
    user_bibtex: str | None = None,
) -> ModelPlugin:
    """Build the plugin of a model.

    Args:
        handle: The model.
        identifier: Its validated name in Brain-Score.
        degrees: Its field of view.
        region_layer_map: The layers to commit to, or None to leave the search to Brain-Score.
        weights_url: The URL at which the user will host the weights.
        user_bibtex: The citation for the site, in place of the model's first reference.
    """
    runner = handle.load_runner()
    model = runner.model
    assert handle.source is not None
    source_settings = handle.source.get_export_settings(str(handle.source_name), model)
    source_kind = source_settings["kind"]

    files = {}
    if source_kind == "hf":
        for path in map(Path, source_settings.pop("files")):
            files[f"source/{path.name}"] = path.read_bytes()
    local_files = []
    if model.script:
        local_files = [str(path) for path in model.script.data_paths]
        files |= {f"source/{name}": content for name, content in collect_script_files(model.script).items()}

    weights_location, weights_content = _serialize_weights(model, source_settings, weights_url)
    weights_settings = {
        "tensors_sha256": model.weights_hash,
        "sha256": hashlib.sha256(weights_content).hexdigest(),
        "location": weights_location,
    }
    external_weights = b""
    if weights_url is not None:
        weights_settings["url"] = weights_url
        external_weights = weights_content
    elif weights_location != "hub":
        files["weights.safetensors"] = weights_content

    built_in_regions = {} if region_layer_map else handle.identify().built_in_regions
    committed_layers = (region_layer_map or built_in_regions).values()
    output_layers = runner.layers.keys() & {OUTPUT_LAYER_NAME}
    layer_names = dict.fromkeys([*runner.candidate_layers, *committed_layers, *output_layers])
    settings: Json = {
        "identifier": identifier,
        "description": describe_model(handle),
        "source": source_settings,
        "weights": weights_settings,
        "preprocessing": asdict(model.preprocess) if isinstance(model.preprocess, Preprocessing) else None,
        "input_size": runner.input_size,
        "field_of_view": int(degrees) if degrees == int(degrees) else degrees,
        "candidates": runner.candidate_layers,
        "built_in_regions": built_in_regions,
        "readout": runner.candidate_layers[-1],
        "layers": [asdict(runner.get_layer(name)) for name in layer_names],
        "versions": find_versions(model),
    }
    probe_reference = compute_probe_reference(runner, list(layer_names))
    has_local_imports = model.script is not None and sum(name.startswith("source/") for name in files) > 1
    code_files = {
        "__init__.py": render_template("model_init.py", identifier=identifier),
        "model.py": render_template("model.py"),
        "builder.py": _render_builder(model, settings, has_local_imports),
        "probe.py": Path(probe.__file__).read_bytes(),
        "test.py": render_template("model_test.py", identifier=identifier),
    }
    files |= code_files | collect_vendored_files(code_files.values())
    files |= {
        "README.md": render_readme(settings, region_layer_map, probe_reference["tolerance"]),
        "probe.json": encode_settings(probe_reference),
        "plugin.json": encode_settings(settings),
        "references.bib": get_bibtex([*handle.citations, "striate"]).encode() + b"\n",
        "citation.bib": select_site_citation(handle.citations, user_bibtex).encode() + b"\n",
        "requirements.txt": "".join(f"{line}\n" for line in list_requirements(settings["versions"])).encode(),
    }
    if region_layer_map:
        files[f"region_layer_map/{identifier}.json"] = json.dumps(region_layer_map).encode() + b"\n"
    return ModelPlugin(identifier, files, weights_location, external_weights, local_files)


def describe_model(handle: ModelHandle) -> str:
    """Return the model's description, with a sentence for each topic that its design was tuned on."""
    card = load_model_cards().get(str(handle.source_name))
    sentences = [f"{card.description if card else handle.name}."]
    for topic, method in handle.identify().tuned_on.items():
        sentences.append(f"For {topic}, its design was tuned {method}.")
    return " ".join(sentences)


def record_activations(
    runner: ModelRunner, layer_names: Sequence[str], image_loaders: Sequence[ImageLoader]
) -> dict[str, np.ndarray]:
    """Return each layer's (images, …) float32 activations, from one batch."""
    recorded = {}

    def store_activations(layer_name: str, activations: torch.Tensor) -> None:
        recorded[layer_name] = activations.to("cpu", torch.float32, copy=True).numpy()

    layers = [runner.get_layer(name) for name in layer_names]
    with runner.capture_activations(layers, store_activations) as run_batch:
        run_batch(runner.prepare_inputs(image_loaders))
    return recorded


def compute_probe_reference(runner: ModelRunner, layer_names: Sequence[str]) -> Json:
    """Return the reference values for `probe.verify_activations`, in the order in which the layers are computed."""
    activations = record_activations(runner, layer_names, [probe.create_probe_image])
    sketches = {}
    for layer_name, values in activations.items():
        sketches[layer_name] = [float(f"{value:.6g}") for value in probe.compute_sketch(values)]
    dtypes = {parameter.dtype for parameter in runner.model.module.parameters() if parameter.is_floating_point()}
    uses_pillow = isinstance(runner.model.preprocess, Preprocessing)
    min_tolerance = PROBE_TOLERANCE if uses_pillow else CUSTOM_PREPROCESSING_TOLERANCE
    tolerance = max([min_tolerance, *(PROBE_EPSILON_MULTIPLE * torch.finfo(dtype).eps for dtype in dtypes)])
    return {"tolerance": tolerance, "sketches": sketches}


def _render_builder(model: Model, settings: Json, has_local_imports: bool) -> bytes:
    """Return builder.py, with only the steps that `model` needs."""
    source = settings["source"]
    weights_location = settings["weights"]["location"]
    architecture_names = {}
    if source["kind"] == "striate":
        architecture = ARCHITECTURES[source["name"]]
        architecture_names["architecture_module"] = architecture.__module__.removeprefix(f"{ZOO_PACKAGE}.")
        architecture_names["architecture_name"] = architecture.__name__
    return render_template(
        "builder.py",
        kind=source["kind"],
        weights_location=weights_location,
        has_standard_preprocessing=settings["preprocessing"] is not None,
        has_front_end="retrofit" in source,
        is_resized=bool(source.get("size")),
        lacks_pooler=bool(source.get("lacks_pooler")),
        may_change_heads=bool(source.get("own_weights")) and weights_location != "shared",
        has_local_imports=has_local_imports,
        checkpoint_readers=find_checkpoint_readers(model.script) if model.script else [],
        **architecture_names,
    )


def _serialize_weights(model: Model, source_settings: Json, weights_url: str | None) -> tuple[WeightsLocation, bytes]:
    """Return where the plugin loads its weights from, and their safetensors file."""
    if weights_url is not None and not weights_url.startswith(("https://", "http://")):
        raise StriateError(f"`weights_url` must be the direct https:// URL of one file; got {weights_url!r}.")
    # The user's weights cannot be downloaded again from the library that defines the architecture.
    weights_kind = "user" if source_settings.get("own_weights") else source_settings["kind"]
    is_retrofit = model.blueprint is not None and model.blueprint.base is not None
    base_from_hub = is_retrofit and weights_kind == "striate" and weights_url is None
    state = get_stored_state(model.module) if base_from_hub else model.module.state_dict()
    content = safetensors.torch.save({name: _downcast_losslessly(tensor) for name, tensor in state.items()})
    if weights_url is not None:
        return "url", content
    if _fits_in_zip(content):
        return ("shared" if base_from_hub else "inside"), content
    if weights_kind in ("timm", "torchvision", "hf"):
        return "hub", content
    raise StriateError(
        f"The weights take {len(content) / 2**20:.0f} MiB, and a submission is limited to 50 MiB. Pass `weights_url`, "
        "the URL at which you will host them. The export then writes the file to upload. "
        f"Brain-Score hosts such files at {SITE_UPLOAD_URL}; see docs/submitting.md."
    )


def _downcast_losslessly(tensor: torch.Tensor) -> torch.Tensor:
    """Return `tensor` on the CPU, in float16 if that represents it exactly."""
    tensor = tensor.cpu().contiguous()
    if tensor.is_floating_point() and torch.equal(tensor.half().to(tensor), tensor):
        return tensor.half()
    return tensor.clone()


def _fits_in_zip(content: bytes) -> bool:
    available_bytes = MAX_ZIP_BYTES - RESERVED_CODE_BYTES
    if len(content) <= available_bytes:
        return True
    return len(content) < MAX_COMPRESSION_RATIO * available_bytes and len(zlib.compress(content)) <= available_bytes
