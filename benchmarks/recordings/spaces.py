"""The voxel grid or surface mesh that a brain map lies on."""

import itertools
import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

SPACES_SETTING = "spaces"  # the benchmark setting that holds each session's `Space.to_json()`, by the session's name
NIFTI_SUFFIXES = (".nii", ".nii.gz")
GIFTI_SUFFIXES = (".gii", ".gii.gz")
MAP_SUFFIXES = (*NIFTI_SUFFIXES, *GIFTI_SUFFIXES)
MAX_DISPLACEMENT_VOXELS = 0.05  # programs round an affine differently, above all when they store it as a quaternion


@dataclass(frozen=True)
class Space:
    """A voxel grid, or a surface mesh.

    Attributes:
        shape: The grid's three sizes, or the number of vertices.
        affine: The 4 × 4 transform from voxel indices to world coordinates. None for a surface.
        transform_code: NIfTI's code for those coordinates, such as 4 for MNI.
        spatial_unit: Their unit, as nibabel names it.
        structure: A surface's anatomical structure, such as CortexLeft, if it is known.
    """

    shape: tuple[int, ...]
    affine: list[list[float]] | None = None
    transform_code: int = 0
    spatial_unit: str = "unknown"
    structure: str | None = None

    @classmethod
    def from_json(cls, fields: Json) -> "Space":
        """Return the space that `to_json` serialized."""
        return replace(cls(**fields), shape=tuple(fields["shape"]))

    def to_json(self) -> Json:
        """Return the fields as JSON values."""
        return asdict(self) | {"shape": list(self.shape)}

    @property
    def unit_kind(self) -> str:
        """What one of its elements is called: "voxel" or "vertex"."""
        return "vertex" if self.affine is None else "voxel"

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The suffixes of the files that can hold a map in this space."""
        return GIFTI_SUFFIXES if self.affine is None else NIFTI_SUFFIXES

    def describe_shape(self) -> str:
        """Return the shape as text, such as "64 × 64 × 30 voxels"."""
        return f"{' × '.join(map(str, self.shape))} {'vertices' if self.affine is None else 'voxels'}"

    def format_unit_names(self, is_selected: np.ndarray) -> np.ndarray:
        """Return the name of each element of the mask `is_selected`, in C order: its 0-based indices, as in 12_30_7."""
        return np.array(["_".join(map(str, indices)) for indices in np.argwhere(is_selected).tolist()])

    def build_map(self, unit_names: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return a float32 array of `shape` with `values` at the elements of `unit_names`, and NaN elsewhere."""
        # A unit's name may begin with its labels, as in `subject/12_30_7`.
        indices = np.array([name.rpartition("/")[2].split("_") for name in unit_names], dtype=int)
        flat_indices = np.ravel_multi_index(tuple(indices.T), self.shape)
        if len(np.unique(flat_indices)) < len(flat_indices):
            raise StriateError(
                f"A map has one value for each {self.unit_kind}, but several units share one. Give the column that "
                "tells them apart the `role` session, or save a .csv file."
            )
        flat_map = np.full(math.prod(self.shape), np.nan, np.float32)
        flat_map[flat_indices] = values
        return flat_map.reshape(self.shape)


def check_same_space(space: Space, name: str, expected_space: Space, expected_name: str) -> None:
    """Raise a `StriateError` unless each index stands for the same location in both spaces. Errors use the names."""
    if space.shape != expected_space.shape:
        difference = f"it has {space.describe_shape()}, against {expected_space.describe_shape()}"
    elif space.structure and expected_space.structure and space.structure != expected_space.structure:
        raise StriateError(
            f"{name} must be on the same surface as {expected_name}; got {space.structure} and "
            f"{expected_space.structure}. Pass that hemisphere's file."
        )
    elif (displacement := _measure_displacement(space, expected_space)) <= MAX_DISPLACEMENT_VOXELS:
        return
    else:
        difference = f"its affine places voxels up to {displacement:.3g} voxel widths away"
    raise StriateError(
        f"{name} must be in the same space as {expected_name}; {difference}. Resample it to that space first."
    )


def _measure_displacement(space: Space, expected_space: Space) -> float:
    """Return the largest distance between a voxel's locations in two grids of one shape, in voxel widths."""
    if space.affine is None or expected_space.affine is None:
        return 0.0
    corners = np.array(list(itertools.product(*((0, size) for size in space.shape), (1,))))
    distances = np.linalg.norm(corners @ np.subtract(space.affine, expected_space.affine).T, axis=1)
    voxel_widths = np.linalg.norm(np.array(expected_space.affine)[:3, :3], axis=0)
    return float(distances.max() / voxel_widths.min())
