"""Checks that an exported plugin gives the same activations or the same score as striate."""

import hashlib
import math

import numpy as np

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.tracing import OUTPUT_LAYER_NAME
from striate.benchmarks.base import REGIONS, Benchmark
from striate.brainscore.submission.model_plugin import ModelPlugin, build_model_plugin, record_activations
from striate.brainscore.submission.plugin_files import PluginFiles, write_directory
from striate.brainscore.submission.sandbox import Sandbox, create_sandbox
from striate.brainscore.submission.validation_script import ACTIVATIONS_FILE, ValidationJob
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile
from striate.model_zoo.utils.progress import log_status
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_model

ACTIVATION_TOLERANCE = 1e-3  # relative to a layer's largest activation; batches and memory layouts round differently
SCORE_TOLERANCE = 1e-3
VALIDATION_MODEL = "complexcell_mnist"  # it has few enough features for Brain-Score's PLS


def check_model_plugin(plugin: ModelPlugin, runner: ModelRunner, has_imagenet_head: bool) -> list[str]:
    """Validate `plugin` in a sandbox, compare its activations with those of `runner`, and return the passed checks."""
    log_status("Checking the plugin in a separate process, with a copy of Brain-Score")
    layer_names = list(dict.fromkeys([*runner.candidate_layers, *runner.layers.keys() & {OUTPUT_LAYER_NAME}]))
    job = ValidationJob(
        model=plugin.identifier,
        layers=layer_names,
        has_imagenet_head=has_imagenet_head,
        local_files=plugin.local_files,
    )
    with create_sandbox() as sandbox:
        write_directory(plugin.files, sandbox.package_directory / "models" / plugin.identifier)
        variables = {}
        if plugin.external_weights:  # the user has not uploaded them yet, so they go into torch's download cache
            variables["TORCH_HOME"] = str(sandbox.directory / "torch")
            file_name = f"{hashlib.sha256(plugin.external_weights).hexdigest()}.safetensors"
            write_directory({file_name: plugin.external_weights}, sandbox.directory / "torch/hub/checkpoints")
        try:
            report = sandbox.run_validation(job, variables)
        except StriateError as error:
            hint = " docs/submitting.md says what a file.py:function may do." if runner.model.script else ""
            raise type(error)(f"{error}{hint} Nothing was written.") from error
        _compare_activations(sandbox, runner, layer_names)
    return [*report["passed"], f"the same activations as the local model, in {len(layer_names)} layers"]


def _compare_activations(sandbox: Sandbox, runner: ModelRunner, layer_names: list[str]) -> None:
    """Raise `StriateError` if the activations that the plugin saved in `sandbox` differ from those of `runner`."""
    image_loaders = [ImageFile(path.name, path.read_bytes).open for path in sandbox.image_paths]
    local_activations = record_activations(runner, layer_names, image_loaders)
    with np.load(sandbox.directory / ACTIVATIONS_FILE) as plugin_activations:
        for layer_name, actual in zip(layer_names, plugin_activations.values(), strict=True):
            expected = local_activations[layer_name].ravel()
            tolerance = ACTIVATION_TOLERANCE * np.abs(expected).max()
            is_close = expected.size == actual.size and np.abs(expected - actual.ravel()).max() <= tolerance
            if not is_close:
                raise StriateError(
                    f"The plugin's activations differ from the local model's at {layer_name}. The model must be "
                    "deterministic, and keep all of its state in its state_dict. Nothing was written."
                )


def check_benchmark_plugin(files: PluginFiles, directory_name: str, benchmark: Benchmark) -> list[str]:
    """Score one model on a benchmark's plugin and on `benchmark`, compare the scores, and return the passed checks."""
    handle = ModelHandle(VALIDATION_MODEL, device="cpu")
    region_layer_map = ensure_layer_map(handle, REGIONS).layers
    model_plugin = build_model_plugin(handle, VALIDATION_MODEL, resolve_field_of_view(handle), region_layer_map)
    log_status(f"Scoring {VALIDATION_MODEL} on the plugin in a separate process, with a copy of Brain-Score")
    with create_sandbox() as sandbox:
        write_directory(files, sandbox.package_directory / "benchmarks" / directory_name)
        write_directory(model_plugin.files, sandbox.package_directory / "models" / VALIDATION_MODEL)
        plugin_score = sandbox.run_validation({"model": VALIDATION_MODEL, "benchmark": benchmark.id})["score"]
    local_score = score_model(handle, benchmark).score
    if not math.isclose(local_score, plugin_score, abs_tol=SCORE_TOLERANCE):
        raise StriateError(
            f"The scores of {VALIDATION_MODEL} must agree to {SCORE_TOLERANCE}; got {plugin_score:.4f} from the plugin "
            f"and {local_score:.4f} from striate. Nothing was written."
        )
    return [
        "loading through Brain-Score",
        f"the same score for {VALIDATION_MODEL} ({plugin_score:.4f} and {local_score:.4f})",
    ]
