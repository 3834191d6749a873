"""The commands about a model's layers: `layers` and `map`."""

from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import striate
from striate.cli.options import (
    MODEL_HELP,
    Device,
    FieldOfView,
    Json,
    ModelArgument,
    Pool,
    Size,
    Weights,
    format_model_name,
)
from striate.cli.output import print_json, print_table

if TYPE_CHECKING:
    from striate.scoring.layer_map import LayerMap


def list_layers(
    model: ModelArgument, weights: Weights = None, size: Size = None, pool: Pool = None, json: Json = False
) -> None:
    """List a model's layers and their output shapes."""
    layers = striate.layers(format_model_name(model, weights, size, pool))
    if json:
        print_json(layers)
        return
    rows = []
    for layer in layers:
        shape = "×".join(map(str, layer["shape"]))
        rows.append((layer["id"], layer["type"], shape, layer["features"], "yes" if layer["candidate"] else ""))
    print_table(("layer", "type", "shape", "features", "candidate"), rows)


def map_layers(
    models: Annotated[
        list[str], Argument(help=f"{MODEL_HELP} Several models are mapped at one field of view, for comparison.")
    ],
    on: Annotated[
        str, Option(metavar="local|brainscore", help="Select on striate's public benchmarks, or on Brain-Score's.")
    ] = "local",
    exact: Annotated[
        bool,
        Option(
            "--exact",
            help="Score all features of a wide layer, instead of a random projection. Needs more time and disk.",
        ),
    ] = False,
    weights: Weights = None,
    size: Size = None,
    pool: Pool = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Select a layer for each brain region.

    The selection is stored as the model's layer map. `striate score` builds one when it needs one.
    """
    layer_maps = striate.map(
        models, on=on, exact=exact, weights=weights, size=size, pool=pool, field_of_view=field_of_view, device=device
    )
    layer_maps = cast("list[LayerMap]", layer_maps)  # because `models` is a list
    if json:
        records = [layer_map.to_dict() for layer_map in layer_maps]
        print_json(records[0] if len(records) == 1 else records)
        return
    for layer_map in layer_maps:
        _print_layer_map(layer_map)


def _print_layer_map(layer_map: "LayerMap") -> None:
    """Print each candidate layer's raw score in each region."""
    assignments = layer_map.regions
    rows = []
    for layer in layer_map.candidates:
        scores = [assignment.scores.get(layer) for assignment in assignments.values()]
        regions = [region for region, assignment in assignments.items() if assignment.layer == layer]
        rows.append((layer, *scores, " ".join(regions)))
    notes = [
        f"{region}: raw scores on {assignment.benchmark}."
        for region, assignment in assignments.items()
        if assignment.benchmark
    ]
    notes += [note.text for region in assignments for note in layer_map.list_notes(region)]
    notes.append(f"Behaviour is read out from {layer_map.readout}.")
    title = f"{layer_map.model}, at a field of view of {layer_map.field_of_view:g}°"
    print_table(("candidate layer", *assignments, "selected for"), rows, title, notes)
