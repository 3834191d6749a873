"""`striate.list_catalogue`. Each listing imports only what it needs, so that none loads torch."""

from dataclasses import asdict

from striate.model_zoo.utils.errors import make_unknown_name_error
from striate.model_zoo.utils.record_list import RecordList
from striate.model_zoo.utils.storage import Json


def list_catalogue(kind: str) -> RecordList[Json]:
    """Return a list with a dict for each entry of a catalogue. The list has `to_pandas`, and displays as a table.

    Args:
        kind: "models", "benchmarks", "recipes", "results", or "brainscore" for how Brain-Score's benchmarks are run.
    """
    listings = {
        "models": _list_models,
        "benchmarks": _list_benchmarks,
        "recipes": _list_recipes,
        "brainscore": _list_brainscore_families,
        "results": _list_results,
    }
    if kind not in listings:
        raise make_unknown_name_error("catalogue", kind, listings)
    return RecordList(listings[kind]())


def _list_models() -> list[Json]:
    from striate.model_zoo.catalogue import load_model_cards

    records = [
        asdict(card) | {"accuracy": card.metrics.get("test_accuracy"), "digits": card.digits_seen}
        for card in load_model_cards().values()
    ]
    return [
        *records,
        {"id": "v1_cells", "description": "The 204 fixed V1 cells of the cortex flagships, without a network"},
        {"id": "pixels", "description": "The pixel baseline: the image itself, at 224 pixels"},
    ]


def _list_benchmarks() -> list[Json]:
    from striate.benchmarks.catalogue import get_family, load_catalogue

    return [
        {
            "id": benchmark.id,
            "version": benchmark.version,
            "region": benchmark.region,
            "use": benchmark.role,
            "species": benchmark.species,
            "method": get_family(benchmark).presenter.get_method_label(benchmark),
            "citations": list(benchmark.citations),
        }
        for benchmark in load_catalogue().values()
    ]


def _list_results() -> list[Json]:
    """Summarize all stored results, including superseded ones, whose ids are listed nowhere else."""
    from striate.store.queries import list_all_results

    summaries = [result.summary() for result in list_all_results()]
    return sorted(summaries, key=lambda summary: (summary["model"], summary["date"]))


def _list_brainscore_families() -> list[Json]:
    from striate.brainscore.benchmark_inventory import list_benchmark_families

    return list_benchmark_families()


def _list_recipes() -> list[Json]:
    from striate.model_zoo.training.recipe import RECIPE_DIRECTORY, list_recipe_names, load_recipe

    return [
        {"id": name, "description": load_recipe(name).description, "path": str(RECIPE_DIRECTORY / f"{name}.toml")}
        for name in list_recipe_names()
    ]
