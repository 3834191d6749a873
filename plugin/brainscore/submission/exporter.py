"""The public functions `export` and `check`. No output is written until the plugin has passed its checks."""

import hashlib
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.catalogue import load_catalogue
from striate.brainscore.benchmark_inventory import list_label_families
from striate.brainscore.environment import find_brainscore_directory
from striate.brainscore.imported_scores import get_leaderboard_name, list_imported_names
from striate.brainscore.submission.benchmark_plugin import build_benchmark_files
from striate.brainscore.submission.equivalence_checks import check_benchmark_plugin, check_model_plugin
from striate.brainscore.submission.model_plugin import SITE_UPLOAD_URL, ModelPlugin, build_model_plugin
from striate.brainscore.submission.plugin_files import require_new_directory, write_directory, write_zip
from striate.brainscore.submission.readme import describe_weights
from striate.brainscore.submission.sandbox import create_sandbox
from striate.brainscore.submission.zip_validation import list_name_problems, validate_zip
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.overwrite_guard import OutputFile, reserve_output
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import write_atomically
from striate.scoring.layer_map import load_layer_map
from striate.scoring.layer_search import BRAINSCORE_PUBLIC_BENCHMARKS, ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle

IMAGENET_CLASS_COUNT = 1000
ZIP_RULES_CHECK = "the site's rules for a zip"
PULL_REQUEST_STEP = "Commit {path} in your fork of brain-score/vision, and open a pull request."


@dataclass
class Submission:
    """A plugin that has passed its checks.

    Attributes:
        identifier: Its name on the leaderboard.
        path: The zip or the plugin's directory.
        checks: The checks that passed.
        notes: The plugin's contents and limitations.
        steps: The user's remaining steps.
    """

    identifier: str
    path: Path
    checks: list[str]
    notes: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)


def export(
    model: str | Path,
    output: str | Path | None = None,
    *,
    as_plugin: str | Path | None = None,
    name: str | None = None,
    weights_url: str | None = None,
    local_map: bool = False,
    citation: str | Path | None = None,
    field_of_view: float | None = None,
    overwrite: bool = False,
) -> Submission:
    """Write a validated zip for brain-score.org, or with `as_plugin` the same files for a pull request.

    Args:
        model: A MODEL name or, with `as_plugin`, a neural benchmark's.
        output: The zip. By default, NAME.zip.
        as_plugin: A directory in which to write models/NAME, in place of a zip.
        name: Its name on the leaderboard: letters, digits and underscores.
        weights_url: The URL at which you will host weights that do not fit in the zip.
        local_map: Commit to the local layer map, in place of Brain-Score's search.
        citation: A .bib file with the one reference that the site should show. It needs a `url` or a `doi`.
        field_of_view: The width of the model's input in degrees, in place of its own.
        overwrite: Replace an existing file that striate did not write, or that was changed since.
    """
    if not isinstance(model, str | Path):
        raise StriateError(
            f"`model` must be a MODEL name, because a plugin needs the model's code; got a {type(model).__name__}. "
            "Build the module in a function, and export file.py:function."
        )
    _validate_destination(output, as_plugin)
    if model in load_catalogue():
        if not as_plugin:
            raise StriateError(
                f"{model} is a benchmark, which is submitted in a pull request. Pass a directory to `as_plugin`."
            )
        return _export_benchmark(load_catalogue()[str(model)], Path(as_plugin))

    handle = ModelHandle(model, field_of_view=field_of_view, device="cpu")
    handle.load_runner()  # a model that cannot be loaded is reported before any other error
    identifier = name or get_leaderboard_name(handle.name)
    _validate_identifier(identifier)
    destination: Path | OutputFile
    if as_plugin:
        destination = Path(as_plugin, "models", identifier)
        require_new_directory(destination)
    else:
        destination = reserve_output(Path(output or f"{identifier}.zip"), "submission", overwrite=overwrite)
    with wrap_errors(f"Cannot read the citation in {citation}", "Save it as UTF-8 text."):
        user_bibtex = Path(citation).expanduser().read_text(encoding="utf-8-sig") if citation else None
    return _export_model(handle, identifier, destination, weights_url, local_map, user_bibtex)


def check(path: str | Path) -> Submission:
    """Apply the site's rules to any submission's zip, and then run the code inside it with your privileges.

    Args:
        path: The zip.
    """
    path = Path(path)
    find_brainscore_directory()  # raises if Brain-Score is not installed
    plugin_directory, identifier = validate_zip(path)
    with create_sandbox() as sandbox, zipfile.ZipFile(path) as archive:
        archive.extractall(sandbox.directory / "unpacked")
        unpacked_directory = sandbox.directory / "unpacked" / plugin_directory
        unpacked_directory.rename(sandbox.package_directory / "models" / unpacked_directory.name)
        report = sandbox.run_validation({"model": identifier})
    notes = []
    if report.get("lacks_citation"):
        notes.append("It has no citation: its model.py has no `get_bibtex`, or that returns an empty value.")
    if report.get("lacks_layer_map"):
        notes.append("It has no layer map. The first candidate layer was used in place of Brain-Score's search.")
    notes.append("Its requirements.txt was not installed: it ran with this environment's packages.")
    return Submission(identifier, path, [ZIP_RULES_CHECK, *report["passed"]], notes)


def _validate_destination(output: str | Path | None, as_plugin: str | Path | None) -> None:
    if output and as_plugin:
        raise StriateError(f"Pass only one of `output` and `as_plugin`; got {output} and {as_plugin}.")
    if output and Path(output).suffix.lower() != ".zip":
        raise StriateError(f"`output` must end in .zip; got {output}. To write a directory, pass `as_plugin`.")
    if as_plugin and Path(as_plugin).resolve() == find_brainscore_directory().resolve():
        raise StriateError(
            f"`as_plugin` must not be the installed Brain-Score; got {as_plugin}. Pass brainscore_vision/ in a clone."
        )


def _validate_identifier(identifier: str) -> None:
    """Raise `StriateError` if `identifier` is taken, or is not valid in the plugin's code and on the site."""
    problems = list_name_problems(identifier)
    if identifier in list_imported_names():
        problems.append(f"The leaderboard has a model {identifier}.")
    if problems or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", identifier):
        constraint = (
            "`name` must be unused, start with a letter, and have at most 100 letters, digits and underscores; "
            f"got {identifier!r}."
        )
        raise StriateError(" ".join([*problems, constraint]))


def _export_model(
    handle: ModelHandle,
    identifier: str,
    destination: Path | OutputFile,
    weights_url: str | None,
    local_map: bool,
    user_bibtex: str | None,
) -> Submission:
    """Build, check and write a model's plugin. `destination` is the plugin's directory or the reserved zip."""
    notes = []
    has_imagenet_head = handle.identify().output_count == IMAGENET_CLASS_COUNT
    if not has_imagenet_head:
        notes.append(
            "Without a 1,000-way ImageNet head, it cannot do the benchmarks that request labels: "
            f"{', '.join(list_label_families())}. They count as 0 in the leaderboard's averages."
        )
        log_status(notes[0])
    region_layer_map, layer_map_notes = _select_layer_map(handle, local_map)
    degrees = resolve_field_of_view(handle)
    plugin = build_model_plugin(handle, identifier, degrees, region_layer_map, weights_url, user_bibtex)
    notes.append(_describe_citation(plugin.files["citation.bib"].decode()))
    notes += layer_map_notes
    notes.append(describe_weights(plugin.weights_location, weights_url))
    requirements = ", ".join(plugin.files["requirements.txt"].decode().split())
    notes.append(f"It requires {requirements}. On loading, it checks its weights and a probe image's activations.")
    checks = check_model_plugin(plugin, handle.load_runner(), has_imagenet_head)

    steps = []
    if isinstance(destination, Path):
        if plugin.external_weights:
            steps.append(_write_external_weights(plugin, destination.parents[1], weights_url))
        write_directory(plugin.files, destination)
        steps.append(PULL_REQUEST_STEP.format(path=destination))
        return Submission(identifier, destination, checks, notes, steps)

    zip_path = destination.path
    if plugin.external_weights:
        steps.append(_write_external_weights(plugin, zip_path.parent, weights_url))
        steps.append(f"Run `striate check {zip_path}`, which downloads it.")
    with destination.write() as temporary_path:
        write_zip(plugin.files, identifier, temporary_path)
        validate_zip(temporary_path)
    steps += [
        f"Search the leaderboard for {identifier}. If that name is taken, export again with --name.",
        f"Sign in at https://www.brain-score.org/profile/vision/, and upload {zip_path}. It allows five uploads a day.",
        "Once it is scored, export the leaderboard as CSV, and run `striate import-scores` on that file.",
    ]
    return Submission(identifier, zip_path, [ZIP_RULES_CHECK, *checks], notes, steps)


def _write_external_weights(plugin: ModelPlugin, directory: Path, weights_url: str | None) -> str:
    """Write the weights that the user must upload into `directory`, and return the instruction for that step."""
    # The hash in the file name keeps it from replacing a user's checkpoint.
    hash_prefix = hashlib.sha256(plugin.external_weights).hexdigest()[:8]
    weights_path = directory / f"{plugin.identifier}-{hash_prefix}.safetensors"
    with write_atomically(weights_path) as temporary_path:
        temporary_path.write_bytes(plugin.external_weights)
    return (
        f"Upload {weights_path}, so that {weights_url} serves exactly that file. The URL has not been tested. "
        f"Or upload it at {SITE_UPLOAD_URL}, and export again with the link that you get."
    )


def _describe_citation(bibtex: str) -> str:
    key_match = re.search(r"@\w+\s*\{([^,]*)", bibtex)
    if key_match is None:
        return "It has no citation. To have the site show your paper, give --citation with its BibTeX."
    return f"The site will show the reference {key_match[1]}. --citation selects another."


def _select_layer_map(handle: ModelHandle, local_map: bool) -> tuple[dict[str, str] | None, list[str]]:
    """Return the layers to commit to, or None to leave the search to Brain-Score, and notes on that choice."""
    stored_map = load_layer_map(handle)
    if stored_map:
        selection_benchmarks = {region: assignment.benchmark for region, assignment in stored_map.regions.items()}
        if selection_benchmarks == BRAINSCORE_PUBLIC_BENCHMARKS:
            layers_text = _format_layers(stored_map.layers)
            return stored_map.layers, [
                f"It has your layer map, made on Brain-Score's public benchmarks: {layers_text}."
            ]
    if not local_map:
        return None, [_describe_native_search(handle)]

    layer_map = ensure_layer_map(handle, REGIONS)
    notes = [f"It has the local layer map, which overrides Brain-Score's search: {_format_layers(layer_map.layers)}."]
    for region, assignment in layer_map.regions.items():
        if assignment.interpolated:
            notes.append(f"The {region} layer, {assignment.layer}, is interpolated.")
    return layer_map.layers, notes


def _describe_native_search(handle: ModelHandle) -> str:
    layer_count = len(handle.load_runner().candidate_layers)
    built_in_regions = handle.identify().built_in_regions
    if built_in_regions:
        region, layer = next(iter(built_in_regions.items()))
        return f"It commits {region} to {layer}. Brain-Score will search {layer_count} layers for the other regions."
    return (
        f"It has no layer map: Brain-Score will search its {layer_count} candidate layers. "
        "--local-map adds the local one."
    )


def _format_layers(region_layer_map: dict[str, str]) -> str:
    return ", ".join(f"{region} {layer}" for region, layer in region_layer_map.items())


def _export_benchmark(benchmark: Benchmark, root_directory: Path) -> Submission:
    """Build and check a benchmark's plugin, and write it to `root_directory`/benchmarks/NAME."""
    directory_name = re.sub(r"\W", "_", benchmark.id).lower()
    directory = root_directory / "benchmarks" / directory_name
    require_new_directory(directory)
    files = build_benchmark_files(benchmark)
    checks = check_benchmark_plugin(files, directory_name, benchmark)
    write_directory(files, directory)
    notes = ["The directory holds the stimuli and the mean responses. Check that their licence lets you publish them."]
    return Submission(benchmark.id, directory, checks, notes, [PULL_REQUEST_STEP.format(path=directory)])
