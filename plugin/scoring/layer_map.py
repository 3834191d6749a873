"""Layer maps, which assign a layer to each brain region, and their files. Reading one loads no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from statistics import fmean

from striate.benchmarks.activations.model_identity import READOUT_REVISION
from striate.benchmarks.measurement import Note
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.storage import Json, get_data_path, read_cache_entry, write_json
from striate.scoring.model_handle import ModelHandle
from striate.store.migrations import list_format_1_layer_map_paths, move_data_out_of_cache

SHIPPED_MAP_DIRECTORY = Path(__file__).parent / "layer_maps"
DEFAULT_FIELD_OF_VIEW = 8.0  # the default field of view
# The field of view of a model whose input is narrower than SMALL_IMAGE_PIXELS is selected among SMALL_IMAGE_DEGREES.
SMALL_IMAGE_PIXELS = 128
SMALL_IMAGE_DEGREES = (2.0, 4.0, 8.0)


@dataclass
class RegionAssignment:
    """The layer that is assigned to one region.

    Attributes:
        layer: The layer's name.
        benchmark: The name of the benchmark that the candidate layers were scored on, or None if it is interpolated.
        scores: The raw value of each candidate layer, or None for one that cannot be scored.
        by_design: Whether the model's design assigns the layer, regardless of `scores`.
    """

    layer: str
    benchmark: str | None
    scores: dict[str, float | None] = field(default_factory=dict)
    by_design: bool = False

    @property
    def interpolated(self) -> bool:
        """Whether the layer is the midpoint of those of the adjacent regions."""
        return self.benchmark is None


@dataclass
class LayerMap:
    """The assignment of a model's layers to brain regions, at one field of view.

    Attributes:
        model: The model's name.
        weights_hash: The hash of the weights that were mapped.
        field_of_view: The width of the model's input, in degrees.
        candidates: The candidate layers, in the order of the forward pass.
        regions: For each region, its `layer`, the `benchmark` that selected it, and the candidate layers' `scores`.
        field_of_view_scores: The mean raw value on the public benchmarks at each field of view that was searched.
        paired_with: The models that were mapped together with it, and share its field of view and those scores.
    """

    model: str
    weights_hash: str | None
    field_of_view: float
    candidates: list[str]
    regions: dict[str, RegionAssignment] = field(default_factory=dict)
    field_of_view_scores: dict[str, float | None] = field(default_factory=dict)
    paired_with: list[str] = field(default_factory=list)

    @property
    def readout(self) -> str:
        """The layer that behaviour is decoded from: the last before the classifier."""
        return self.candidates[-1]

    @property
    def layers(self) -> dict[str, str]:
        """The layer's name for each region."""
        return {region: assignment.layer for region, assignment in self.regions.items()}

    def __repr__(self) -> str:
        """Return the model, the field of view and each region's layer on one line."""
        listing = ", ".join(f"{region} {layer}" for region, layer in self.layers.items())
        return f"<LayerMap of {self.model} at {self.field_of_view:g}°: {listing}>"

    def list_notes(self, region: str) -> list[Note]:
        """Return a note if the layer of `region` was not selected by its score, and otherwise an empty list."""
        if len(self.candidates) == 1:
            return [Note("The model has a single stage, which all regions share.")]
        if self.regions[region].by_design:
            return [Note(f"The {region} layer was fixed by the model's design.")]
        if self.regions[region].interpolated:
            return [Note(f"The {region} layer is interpolated between V1's and V4's.")]
        return []

    def to_dict(self) -> Json:
        """Return the record that is stored, and that `striate map --json` prints."""
        record: Json = asdict(self) | {"readout": self.readout, "single_stage": len(self.candidates) == 1}
        for region, assignment in self.regions.items():
            region_record = record["regions"][region]
            region_record["interpolated"] = assignment.interpolated
            if not assignment.by_design:
                del region_record["by_design"]
        return record

    @classmethod
    def from_dict(cls, record: Json) -> "LayerMap":
        """Construct a layer map from the output of `to_dict`."""
        values = {map_field.name: record[map_field.name] for map_field in fields(cls)}
        values["regions"] = {}
        for region, region_record in record["regions"].items():
            values["regions"][region] = RegionAssignment(
                layer=region_record["layer"],
                benchmark=region_record["benchmark"],
                scores=region_record["scores"],
                by_design=region_record.get("by_design", False),
            )
        return cls(**values)


def interpolate_v2(assignments: Mapping[str, RegionAssignment], candidate_layers: Sequence[str]) -> RegionAssignment:
    """Assign V2 the layer midway between those of V1 and V4, rounding down."""
    v1_index = candidate_layers.index(assignments["V1"].layer)
    v4_index = candidate_layers.index(assignments["V4"].layer)
    return RegionAssignment(candidate_layers[(v1_index + v4_index) // 2], benchmark=None)


def merge_layer_maps(layer_maps: Sequence[LayerMap], regions: Sequence[str]) -> LayerMap:
    """Return the map that assigns each of `regions` the layer with the highest mean raw value over `layer_maps`.

    Args:
        layer_maps: The maps of an architecture's seeds, at one field of view.
        regions: Regions that all of them include.
    """
    first_map = layer_maps[0]
    for layer_map in layer_maps:
        if layer_map.candidates != first_map.candidates:
            raise StriateError(
                f"The seeds of a condition must have the same layers; {first_map.model} and {layer_map.model} do not. "
                "Make them separate conditions, or name the layer."
            )
    assignments = {}
    for region in regions:
        if any(layer_map.regions[region].interpolated for layer_map in layer_maps):
            adjacent_assignments = {name: _merge_assignments(layer_maps, name) for name in ("V1", "V4")}
            assignments[region] = interpolate_v2(adjacent_assignments, first_map.candidates)
        else:
            assignments[region] = _merge_assignments(layer_maps, region)
    return replace(first_map, weights_hash=None, regions=assignments, field_of_view_scores={}, paired_with=[])


def _merge_assignments(layer_maps: Sequence[LayerMap], region: str) -> RegionAssignment:
    """Assign `region` the layer with the highest mean, or the earliest of tied ones, among those all maps scored."""
    assignments = [layer_map.regions[region] for layer_map in layer_maps]
    first_assignment = assignments[0]
    if all(assignment.by_design and assignment.layer == first_assignment.layer for assignment in assignments):
        return first_assignment
    benchmarks = sorted({str(assignment.benchmark) for assignment in assignments})
    if len(benchmarks) > 1:
        raise StriateError(
            f"The seeds' {region} layers must be mapped on one benchmark; got {', '.join(benchmarks)}. "
            "Run `striate map` on all of them."
        )
    mean_scores = {}
    for layer in first_assignment.scores:
        scores = [score for assignment in assignments if (score := assignment.scores.get(layer)) is not None]
        if len(scores) == len(assignments):
            mean_scores[layer] = fmean(scores)
    if not mean_scores:
        raise StriateError(f"No layer can be scored on {benchmarks[0]} for every seed. Check their activations.")
    return RegionAssignment(max(mean_scores, key=mean_scores.__getitem__), benchmarks[0], dict(mean_scores))


def load_layer_map(handle: ModelHandle) -> LayerMap | None:
    """Return the layer map that is stored for the model, or else one for the same weights, or else None."""
    if handle.layer_map_owner:
        return load_layer_map(handle.layer_map_owner)
    move_data_out_of_cache()
    layer_map = _read_layer_map(_get_stored_map_path(handle)) or _find_layer_map_by_weights(handle)
    if layer_map:
        layer_map.model = handle.name
    return layer_map


def save_layer_map(handle: ModelHandle, layer_map: LayerMap) -> None:
    """Store `layer_map` for the model and its fixed field of view."""
    move_data_out_of_cache()
    write_json(_get_stored_map_path(handle), layer_map.to_dict())


def get_shipped_map_path(model_name: str) -> Path:
    """Return the path of the layer map that the package may include for `model_name`."""
    return SHIPPED_MAP_DIRECTORY / f"{model_name.replace(':', '-')}.json"


def get_preset_field_of_view(handle: ModelHandle) -> float | None:
    """Return the fixed or default field of view in degrees, or None if a search must select it."""
    fixed_degrees = handle.get_fixed_field_of_view()
    if fixed_degrees:
        return fixed_degrees
    input_size = handle.identify().input_size or 0
    return DEFAULT_FIELD_OF_VIEW if input_size >= SMALL_IMAGE_PIXELS else None


def _get_stored_map_path(handle: ModelHandle) -> Path:
    identity = handle.identify()
    revisions = [READOUT_REVISION] if identity.has_repooled_candidates else []
    map_key = hash_json(identity.key, handle.get_fixed_field_of_view(), *revisions)
    return get_data_path("maps", "by-model", f"{map_key}.json")


def _read_layer_map(path: Path) -> LayerMap | None:
    """Return the layer map at `path`, or None if it is absent or damaged, so that the model is mapped again."""
    try:
        return LayerMap.from_dict(read_cache_entry(path) or {})
    except (KeyError, TypeError, AttributeError):
        return None


def _find_layer_map_by_weights(handle: ModelHandle) -> LayerMap | None:
    """Return a format-1 or shipped layer map for the model's weights, if those suffice to identify it."""
    if handle.identify().code_hash is not None or handle.is_resized_or_pooled:
        return None
    paths = list_format_1_layer_map_paths()
    shipped_path = get_shipped_map_path(handle.name)
    if shipped_path in SHIPPED_MAP_DIRECTORY.glob("*.json"):  # the name may not be a valid path
        paths.append(shipped_path)
    for path in paths:
        layer_map = _read_layer_map(path)
        if layer_map and _matches_model(layer_map, handle):
            return layer_map
    return None


def _matches_model(layer_map: LayerMap, handle: ModelHandle) -> bool:
    """Return whether `layer_map` has the model's weights, and its preset field of view or else a searched one."""
    if layer_map.weights_hash != handle.identify().weights_hash:
        return False
    preset_degrees = get_preset_field_of_view(handle)
    if preset_degrees:
        return layer_map.field_of_view == preset_degrees
    return bool(layer_map.field_of_view_scores)
