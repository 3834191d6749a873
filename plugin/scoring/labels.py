"""Disambiguation of the labels of results that are displayed together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.utils.hashing import hash_json

TraitFormatter = Callable[[Result], str]


def compute_protocol_key(result: Result) -> str:
    """Return a hash that is equal for results on the same data and protocol, which can therefore be compared."""
    components = [result.version, result.provenance["settings"], result.provenance["data_sha256"]]
    if result.statistics_version > 1:
        components.append(result.statistics_version)
    return hash_json(*components)


def disambiguate_labels(results: Sequence[Result]) -> list[Result]:
    """Return `results` with traits added wherever two different protocols or measurements would share a label."""
    # Traits are tried in this order. The last of each kind is a hash, which always distinguishes.
    protocol_formatters: dict[str, TraitFormatter] = {"version": lambda result: f"version {result.version}"}
    for result in results:
        for argument_name in result.provenance["arguments"]:
            protocol_formatters[argument_name] = partial(_format_argument, argument_name)
    protocol_formatters["data"] = lambda result: f"data {compute_protocol_key(result)[:6]}"
    model_formatters: dict[str, TraitFormatter] = {
        "view": lambda result: f"at {result.view}",
        "layer": _format_layer,
        "id": lambda result: f"id {result.id}",
    }

    results = list(results)
    for name, format_trait in protocol_formatters.items():
        results = _add_trait(results, name, format_trait, lambda result: result.protocol, compute_protocol_key)
    for name, format_trait in model_formatters.items():
        results = _add_trait(results, name, format_trait, _get_row_label, lambda result: result.id)
    return results


def _add_trait(
    results: list[Result],
    name: str,
    format_trait: TraitFormatter,
    get_label: Callable[[Result], Hashable],
    get_content_key: Callable[[Result], str],
) -> list[Result]:
    """Add the trait `name` to each group of results that share a label, if its text differs within the group.

    Results with the same content key get the same text, even if they were requested with different paths.
    """
    texts_by_label: dict[Hashable, dict[str, str]] = defaultdict(dict)
    for result in results:
        texts_by_label[get_label(result)].setdefault(get_content_key(result), format_trait(result))

    labelled_results = []
    for result in results:
        text_by_content = texts_by_label[get_label(result)]
        if len(set(text_by_content.values())) > 1:
            result = replace(result, traits=result.traits | {name: text_by_content[get_content_key(result)]})
        labelled_results.append(result)
    return labelled_results


def _get_row_label(result: Result) -> tuple[str, str]:
    return result.variant, result.model


def _format_argument(name: str, result: Result) -> str:
    """Return the trait for the option `name` of `result`, such as "min reliability 0.5" or "no groups"."""
    arguments = result.provenance["arguments"]
    display_name = name.replace("_", " ")
    if name not in arguments:
        return f"no {display_name}"
    value = arguments[name]
    is_long_list = isinstance(value, list) and len(value) > 2 and name != "responses"
    if value is None or is_long_list:
        return f"{display_name} from Python"
    values = value if isinstance(value, list) else [value]
    return f"{display_name} {','.join(map(_format_value, values))}"


def _format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _format_layer(result: Result) -> str:
    return "nested layer choice" if result.layer_choice == LayerChoice.NESTED else f"layer {result.layer}"
