"""The checks that `sandbox.py` runs on a plugin, as a script in a process that cannot import striate."""

import json
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NotRequired, Required, TypedDict

JOB_FILE = "job.json"
REPORT_FILE = "report.json"
ACTIVATIONS_FILE = "activations.npz"
SOCKET_TIMEOUT_SECONDS = 20


class ValidationJob(TypedDict, total=False):
    """The script's input.

    Attributes:
        model: The identifier of the model to load.
        image_paths: The images to record `layers` on.
        layers: The layers whose activations are saved to `ACTIVATIONS_FILE`.
        has_imagenet_head: Whether to run the label task. It is required with `layers`.
        local_files: Files that the plugin must not open.
        benchmark: The identifier of a benchmark to score the model on.
    """

    model: Required[str]
    image_paths: list[str]
    layers: list[str]
    has_imagenet_head: bool
    local_files: list[str]
    benchmark: str


class ValidationReport(TypedDict):
    """The script's output.

    Attributes:
        passed: The description of each check that passed.
        step: The description of the latest check that started.
        score: The model's score on the job's benchmark.
        lacks_citation: Whether the plugin has no BibTeX.
        lacks_layer_map: Whether a region had no committed layer.
        needs_opencv: Whether the failure was the import of OpenCV.
        failure: The error message, if a check failed.
    """

    passed: list[str]
    step: str
    score: NotRequired[float]
    lacks_citation: NotRequired[bool]
    lacks_layer_map: NotRequired[bool]
    needs_opencv: NotRequired[bool]
    failure: NotRequired[str]


def validate_plugins(job: ValidationJob, report: ValidationReport) -> None:
    """Run the checks of `job`, and record each in `report`. A failed check raises its exception."""
    import brainscore_vision
    from brainscore_vision.model_helpers import generic_plugin_tests

    model = _load_model(job["model"], report)
    validate_citation(brainscore_vision.load_model_bibtex(job["model"]), report)
    for name, run_test in vars(generic_plugin_tests).items():
        if name.startswith("test_"):
            report["step"] = f"Brain-Score's {name}"
            run_test(job["model"])
            report["passed"].append(report["step"])
    if job.get("layers"):
        _run_tasks_and_record_layers(model, job, report)
    if job.get("benchmark"):
        report["step"] = "scoring a model"
        benchmark = brainscore_vision.load_benchmark(job["benchmark"])
        report["score"] = float(benchmark(model))
        validate_citation(benchmark.bibtex, report)


def _load_model(identifier: str, report: ValidationReport) -> Any:
    """Load a model through Brain-Score. Its layer search needs recordings, so it is replaced by a stub."""
    import brainscore_vision
    from brainscore_vision.model_helpers import brain_transformation

    def commit_first_layer(region_layer_map: Any, region: str) -> None:
        region_layer_map[region] = region_layer_map.layer_selection.layers[0]
        report["lacks_layer_map"] = True

    brain_transformation.RegionLayerMap.commit_region = commit_first_layer
    report["step"] = "loading through Brain-Score"
    model = brainscore_vision.load_model(identifier)
    if model.identifier != identifier:
        raise ValueError(f"it is registered as {identifier}, but its identifier is {model.identifier}")
    report["passed"].append(report["step"])

    layer_model = getattr(model, "layer_model", None)
    committed_layers = dict(getattr(layer_model, "region_layer_map", {}))
    if len(committed_layers) == 1:
        region, layer = committed_layers.popitem()
        report["passed"].append(f"it commits only {region} to {layer}")
    return model


def _run_tasks_and_record_layers(model: Any, job: ValidationJob, report: ValidationReport) -> None:
    """Save the activations, and run the behavioural tasks, which the generic tests skip if they cannot start."""
    import numpy as np
    from brainscore_vision import BrainModel
    from brainscore_vision.model_helpers import generic_plugin_tests

    report["step"] = "recording its layers, and its behavioural tasks"
    stimuli = generic_plugin_tests._make_stimulus_set()
    model.start_task(BrainModel.Task.probabilities, stimuli)
    model.look_at(stimuli)
    if job["has_imagenet_head"]:
        model.start_task(BrainModel.Task.label, "imagenet")
        model.look_at(stimuli)
    wrapper = model.activations_model
    inputs = wrapper._extractor.preprocess(job["image_paths"])
    activations = wrapper.get_activations(inputs, job["layers"])
    np.savez(ACTIVATIONS_FILE, *activations.values())
    report["passed"].append(report["step"])


def validate_citation(bibtex: str | None, report: ValidationReport) -> None:
    """Parse `bibtex` with the site's parser, and raise `ValueError` if that rejects it."""
    from unittest import mock

    from brainscore_core.submission import database

    if not bibtex:
        report["lacks_citation"] = True
        return
    report["step"] = "parsing its citation with the site's parser"
    with mock.patch.object(database.Reference, "get_or_create", return_value=(True, True)):  # there is no database
        if database.reference_from_bibtex(bibtex) is None:
            raise ValueError("it must be exactly one BibTeX entry, with an author, a year, and a url or a doi")
    report["passed"].append(report["step"])


def main() -> None:
    """Read `JOB_FILE`, run its checks, and write `REPORT_FILE`."""
    job: ValidationJob = json.loads(Path(JOB_FILE).read_text(encoding="utf-8"))
    report: ValidationReport = {"passed": [], "step": "importing Brain-Score"}
    sys.modules["striate"] = None  # type: ignore[assignment]
    # The import hook of an editable install would supply the modules that a plugin's copy of striate lacks.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "striate" not in finder.__module__]
    socket.setdefaulttimeout(SOCKET_TIMEOUT_SECONDS)
    blocked_paths = set(job.get("local_files", ()))

    def block_local_files(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not blocked_paths:
            return
        path = arguments[0]
        if isinstance(path, str | Path) and os.path.realpath(path) in blocked_paths:
            raise FileNotFoundError(f"{path} will not be on Brain-Score's machines")

    sys.addaudithook(block_local_files)
    try:
        validate_plugins(job, report)
    except Exception as error:
        report["needs_opencv"] = isinstance(error, ImportError) and ("cv2" in str(error.name) or "libGL" in str(error))
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = " ".join([str(error), *getattr(error, "__notes__", ())])
        report["failure"] = (
            f"The plugin failed at {report['step']}: {type(error).__name__}: {message} "
            f"({Path(frame.filename).name}, line {frame.lineno}: {frame.line})."
        )
    Path(REPORT_FILE).write_text(json.dumps(report), encoding="utf-8")


if __name__ == "__main__":
    main()
