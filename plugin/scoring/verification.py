"""`striate.verify`: recomputes recorded results and explains any difference, without writing to the result store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from striate.benchmarks.base import Options
from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.sources import SOURCES, ModelLike, requires_code_execution
from striate.model_zoo.utils.errors import StriateError
from striate.scoring.model_handle import BlackBoxSource, ModelHandle
from striate.scoring.queries import list_current_results
from striate.scoring.runner import ScoreRequest, recompute_result
from striate.store.migrations import is_from_format_1
from striate.store.queries import ResultSource, find_specified_results, rebuild_benchmark

TOLERANCE = 1e-3  # the absolute agreement of scores across devices and processors
# The provenance keys that define a score, with the message for a change in each.
DEFINING_KEYS = {
    "weights_sha256": "The model's weights differ",
    "structure_sha256": "The model's layers differ",
    "code_sha256": "The model's code differs",
    "prompts_sha256": "The zero-shot prompts differ",
    "preprocessing": "The preprocessing differs",
    "data_sha256": "The stimuli or recordings differ",
    "settings": "The benchmark's settings differ",
}
# The provenance keys that should not affect a score.
INCIDENTAL_KEYS = {"packages": "Package versions differ", "device": "The device differs", "seeds": "Seeds differ"}


@dataclass(frozen=True)
class Verification:
    """The comparison of a recorded result with its recomputation.

    Attributes:
        recorded: The result as it was stored.
        recomputed: The new result.
        agrees: Whether they agree in their numbers, and in everything that defines them.
        differences: A sentence for each difference.
    """

    recorded: Result
    recomputed: Result
    agrees: bool
    differences: list[str]


def verify(
    source: ResultSource, *, model: "ModelLike | None" = None, device: str | None = None, **options: object
) -> list[Verification]:
    """Recompute results without the cache, and compare them with the recorded ones.

    Args:
        source: A JSON file, a result's id, a `Result`, or a model with stored results.
        model: Overrides the recorded model. It is required if loading that model runs code.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.
        **options: Override recorded paths that have moved, such as `responses` and `images`.
    """
    results = find_specified_results(source)
    if results is None:
        source_model = cast(ModelLike, source)
        results = list_current_results(ModelHandle(source_model))
        if model is None:
            model = source_model
    if not results:
        raise StriateError(f"No result is stored for {source}. Score it first.")
    model_count = len({result.model for result in results})
    if model is not None and model_count > 1:
        raise StriateError(
            f"`model` applies to one model's results; {source} has {model_count} models. Split the file."
        )
    return [_compare_results(result, _repeat_request(result, model, device, options)) for result in results]


def _get_recorded_model_name(result: Result) -> str:
    """Return the MODEL name in the provenance of `result`, if it is safe to load."""
    name = result.provenance["model_source"]
    if name is None:
        raise StriateError(f"{result.model} was created in Python, and has no name to load it by. Pass it as `model`.")
    if requires_code_execution(name):
        raise StriateError(f"Loading {name} runs its code, which a result file may not request. Pass it as `model`.")
    return name


def _repeat_request(result: Result, model: "ModelLike | None", device: str | None, options: Options) -> Result:
    """Recompute `result` at its recorded layer and field of view."""
    provenance = result.provenance
    if model is None:
        model = _get_recorded_model_name(result)
    benchmark = rebuild_benchmark(result, options)
    is_black_box = any(isinstance(source, BlackBoxSource) and source.matches_name(str(model)) for source in SOURCES)
    field_of_view = None if is_black_box else provenance.get("field_of_view")
    handle = ModelHandle(model, untrained=provenance["untrained_seed"], field_of_view=field_of_view, device=device)
    layer = result.layer if result.layer_choice in (LayerChoice.MAP, LayerChoice.GIVEN) else None
    return recompute_result(ScoreRequest(handle, benchmark, layer))


def _compare_results(recorded: Result, recomputed: Result) -> Verification:
    """List the differences in the numbers, then their possible causes, then incidental ones."""
    number_changes = _list_number_changes(recorded, recomputed)
    defining_keys = dict(DEFINING_KEYS)
    if not number_changes:  # these hashes can differ for equal content, so equal numbers overrule them
        if is_from_format_1(recorded):
            del defining_keys["data_sha256"]
        if recorded.provenance["packages"] != recomputed.provenance["packages"]:
            del defining_keys["code_sha256"]
    causes = _list_protocol_changes(recorded, recomputed)
    causes += _list_provenance_changes(recorded.provenance, recomputed.provenance, defining_keys)
    incidental_changes = _list_provenance_changes(recorded.provenance, recomputed.provenance, INCIDENTAL_KEYS)

    differences = number_changes + causes + incidental_changes
    if number_changes and not causes:
        conclusion = "the cause is above, or the file was edited" if incidental_changes else "the file was edited"
        differences.append(f"The model, the data and the protocol are the same, so {conclusion}.")
    return Verification(recorded, recomputed, agrees=not (number_changes or causes), differences=differences)


def _list_number_changes(recorded: Result, recomputed: Result) -> list[str]:
    changes = []
    for name in ("score", "raw", "ceiling"):
        old_value = getattr(recorded, name)
        new_value = getattr(recomputed, name)
        if not _is_close(old_value, new_value):
            changes.append(f"The {name} was {old_value}, and is {new_value}.")
    return changes


def _is_close(old_value: float | None, new_value: float | None) -> bool:
    if old_value is None or new_value is None:
        return old_value == new_value
    return abs(old_value - new_value) <= TOLERANCE


def _list_protocol_changes(recorded: Result, recomputed: Result) -> list[str]:
    changes = []
    if recorded.version != recomputed.version:
        changes.append(f"The benchmark was version {recorded.version}, and is version {recomputed.version}.")
    if recorded.statistics_version != recomputed.statistics_version:
        changes.append(
            f"The statistics were version {recorded.statistics_version}, "
            f"and are version {recomputed.statistics_version}."
        )
    if recorded.layer != recomputed.layer:
        changes.append(f"The layer was {recorded.layer}, and is {recomputed.layer}.")
    return changes


def _list_provenance_changes(
    recorded: Mapping[str, object], recomputed: Mapping[str, object], messages: Mapping[str, str]
) -> list[str]:
    """Return a sentence for each key of `messages` whose value changed. Keys that `recorded` lacks are ignored."""
    sentences = []
    for key, message in messages.items():
        if key not in recorded:
            continue
        old_values = recorded[key]
        new_values = recomputed[key]
        if not (isinstance(old_values, dict) and isinstance(new_values, dict)):
            old_values = {"it": old_values}
            new_values = {"it": new_values}
        clauses = []
        for name, old_value in old_values.items():
            if old_value != new_values.get(name):
                clauses.append(f"{name} was {old_value}, and is {new_values.get(name)}")
        if clauses:
            sentences.append(f"{message}: {'; '.join(clauses)}.")
    return sentences
