"""Resolution of the layer and the field of view at which a model is scored on a benchmark."""

from dataclasses import dataclass

from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.measurement import Note
from striate.benchmarks.results import LayerChoice
from striate.scoring.layer_map import LayerMap
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle


@dataclass(frozen=True, kw_only=True)
class ResolvedLayer:
    """The layer to score, and how it was selected.

    Attributes:
        layer: The layer's name, or None to let the benchmark select one.
        degrees: The field of view, or 0 if it does not affect the score.
        choice: How the layer was selected.
        selection_benchmark: The name of the benchmark on which the layer map selected it.
        notes: Qualifications of the selection.
    """

    layer: str | None
    degrees: float
    choice: LayerChoice
    selection_benchmark: str | None = None
    notes: tuple[Note, ...] = ()


def resolve_layer(handle: ModelHandle, benchmark: Benchmark, layer: str | None) -> ResolvedLayer:
    """Resolve the user's `layer`, or else the default for `benchmark`. This may load the model and run a search."""
    if handle.is_black_box:
        degrees = handle.load_black_box().degrees
        return ResolvedLayer(layer=layer or benchmark.region, degrees=degrees, choice=LayerChoice.MODELS_OWN)
    if layer:
        handle.identify()  # loads the model, unless its identity is memoized
        if handle.is_loaded:
            handle.load_runner().get_layer(layer)  # an unknown name must raise before any layer search
    if layer or benchmark.region is None:
        degrees = resolve_field_of_view(handle) if benchmark.region or benchmark.uses_field_of_view else 0.0
        choice = LayerChoice.GIVEN if layer else LayerChoice.BENCHMARKS_OWN
        return ResolvedLayer(layer=layer, degrees=degrees, choice=choice)
    if only_layer := get_only_layer(handle):
        return ResolvedLayer(layer=only_layer, degrees=resolve_field_of_view(handle), choice=LayerChoice.ONLY)
    if not uses_layer_map(handle, benchmark, layer):
        return ResolvedLayer(layer=None, degrees=resolve_field_of_view(handle), choice=LayerChoice.NESTED)
    return _resolve_mapped_layer(handle, benchmark, benchmark.region)


def get_only_layer(handle: ModelHandle) -> str | None:
    """Return the layer for every region if the model's source declares one, and otherwise None."""
    return handle.source.only_layer if handle.source else None


def uses_layer_map(handle: ModelHandle, benchmark: Benchmark, layer: str | None) -> bool:
    """Return whether `resolve_layer` takes the layer from the model's layer map."""
    has_fixed_layer = bool(layer) or handle.is_black_box or get_only_layer(handle)
    return not has_fixed_layer and not benchmark.uses_nested_selection and benchmark.region in REGIONS


def list_selection_notes(layer_map: LayerMap, region: str, benchmark: Benchmark | None, seed_count: int) -> list[Note]:
    """Return the notes on how `layer_map` selected the layer of `region`.

    Args:
        layer_map: The map of one model, or of the mean over seeds.
        region: The region.
        benchmark: The benchmark that the layer is scored on, or None if it is not in the catalogue.
        seed_count: The number of seeds that share the map.
    """
    notes = layer_map.list_notes(region)
    selection_benchmark = layer_map.regions[region].benchmark
    if notes:  # the layer was not selected by its score
        return notes
    if seed_count > 1:
        notes.append(Note(f"The seeds share the layer with the highest mean on {selection_benchmark}."))
    if benchmark and selection_benchmark == benchmark.catalogue_name:
        purpose = "so this score is for choosing, not for reporting"
        notes.append(Note(f"The layer was chosen on {selection_benchmark} itself, {purpose}."))
    elif benchmark and selection_benchmark == benchmark.same_images_as:
        text = f"The layer was chosen on the same images, with the other recordings of {selection_benchmark}."
        notes.append(Note(text))
    return notes


def _resolve_mapped_layer(handle: ModelHandle, benchmark: Benchmark, region: str) -> ResolvedLayer:
    """Return the mapped layer of `region`, with a note if it was selected on the stimuli of `benchmark`."""
    layer_map = ensure_layer_map(handle, [region])
    assignment = layer_map.regions[region]
    selection_benchmark = None if assignment.by_design else assignment.benchmark
    notes = list_selection_notes(layer_map, region, benchmark, len(handle.seed_group))
    if handle.layer_map_owner:
        notes.append(Note(f"The layer map is that of the run's last checkpoint, {handle.layer_map_owner.name}."))
    choice = LayerChoice.MODELS_OWN if assignment.by_design else LayerChoice.MAP
    if handle.seed_group:  # stored like a user's layer, so that it does not supersede the model's default result
        choice = LayerChoice.GIVEN
    return ResolvedLayer(
        layer=assignment.layer,
        degrees=layer_map.field_of_view,
        choice=choice,
        selection_benchmark=selection_benchmark,
        notes=tuple(notes),
    )
