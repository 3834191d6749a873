"""Reading and writing of NIfTI and GIFTI files, through nibabel."""

import gzip
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.recordings.limits import check_array_size
from striate.benchmarks.recordings.readers.array import check_real_numbers
from striate.benchmarks.recordings.spaces import MAP_SUFFIXES, Space
from striate.model_zoo.utils.errors import StriateError, wrap_errors

STRUCTURE_KEY = "AnatomicalStructurePrimary"
# The hemisphere in a file's name, as BIDS, FreeSurfer and the Human Connectome Project write it.
HEMISPHERE_PATTERNS = {
    "CortexLeft": re.compile(r"hemi-L(?![a-zA-Z])|(?<![a-zA-Z])lh(?![a-zA-Z])|\.L\."),
    "CortexRight": re.compile(r"hemi-R(?![a-zA-Z])|(?<![a-zA-Z])rh(?![a-zA-Z])|\.R\."),
}
AFFINE_DECIMALS = 6  # the affine enters result ids, and its later digits can depend on the processor
READ_FIX = "It must be a complete NIfTI or GIFTI file."


@dataclass(frozen=True)
class MapSeries:
    """The volumes, or the surface maps, of one file.

    Attributes:
        space: The space of each.
        names: Each one's name, or "" if it has none.
        read_map: Reads the one at an index, as an array of the space's shape.
        label_names: The name of each value, if the file has a label table.
    """

    space: Space
    names: list[str]
    read_map: Callable[[int], np.ndarray]
    label_names: dict[int, str] = field(default_factory=dict)


def is_map_source(source: object) -> bool:
    """Return whether `source` is a nibabel image, or the path of a NIfTI or GIFTI file."""
    if isinstance(source, str | Path):
        return str(source).lower().endswith(MAP_SUFFIXES)
    return hasattr(type(source), "to_filename")


def get_stem(path: str | Path) -> str:
    """Return a file's name without its suffix, which may be a double one such as .nii.gz."""
    path = Path(path)
    return Path(path.stem).stem if is_map_source(path) and path.suffix.lower() == ".gz" else path.stem


def open_maps(source: Any, parameter: str) -> MapSeries:
    """Open a path or a nibabel image, which is the value of the option `parameter`. NIfTI data are read on demand."""
    import nibabel

    is_path = isinstance(source, str | Path)
    description = str(source) if is_path else f"a {type(source).__name__}"
    if not is_map_source(source):
        raise StriateError(
            f"`{parameter}` must be a file of type {', '.join(MAP_SUFFIXES)} or a nibabel image; got {description}."
        )
    if is_path and not Path(source).expanduser().is_file():
        raise StriateError(f"`{parameter}` names {source}, which does not exist.")
    with wrap_errors(f"Cannot read {description}", READ_FIX):
        image: Any = nibabel.load(Path(source).expanduser()) if is_path else source
        if isinstance(image, nibabel.GiftiImage):
            return _open_gifti(image, Path(source).name if is_path else "", parameter)
        if not isinstance(image, nibabel.Nifti1Pair):
            raise StriateError(
                f"`{parameter}` must be NIfTI or GIFTI; {description} is a {type(image).__name__}. To convert CIFTI, "
                "use wb_command -cifti-separate."
            )
        if is_path:  # otherwise each volume of a .nii.gz would be decompressed from the start of the file
            image = nibabel.load(Path(source).expanduser(), keep_file_open=True)
        return _open_nifti(image, description, parameter)


def _open_nifti(image: Any, description: str, parameter: str) -> MapSeries:
    grid_shape = (*image.shape, 1, 1)[:3]
    series_shape = image.shape[3:]  # AFNI counts volumes on the fifth axis
    volume_count = math.prod(series_shape)
    if volume_count != max(series_shape, default=1):
        raise StriateError(f"`{parameter}` must have three spatial axes and one of volumes; got shape {image.shape}.")
    check_array_size(8 * math.prod(grid_shape), f"One volume of `{parameter}`")

    def read_volume(index: int) -> np.ndarray:
        series_indices = [index if size > 1 else 0 for size in series_shape]
        with wrap_errors(f"Cannot read volume {index + 1} of {description}", READ_FIX):
            volume = np.asarray(image.dataobj[(..., *series_indices)]).reshape(grid_shape)
        check_real_numbers(volume)
        return volume

    header = image.header
    affine = header.get_best_affine() if image.affine is None else image.affine
    space = Space(
        shape=tuple(map(int, grid_shape)),
        affine=(affine.round(AFFINE_DECIMALS) + 0.0).tolist(),  # the sum turns −0.0 into 0.0
        transform_code=int(header["sform_code"] or header["qform_code"]),
        spatial_unit=header.get_xyzt_units()[0],
    )
    return MapSeries(space, [""] * volume_count, read_volume)


def _open_gifti(image: Any, file_name: str, parameter: str) -> MapSeries:
    arrays = image.darrays
    if image.get_arrays_from_intent("pointset") or image.get_arrays_from_intent("node index"):
        raise StriateError(f"`{parameter}` must have a value for every vertex; got a mesh or a sparse GIFTI file.")
    shapes = {array.data.shape for array in arrays}
    if len(shapes) != 1 or arrays[0].data.ndim > 2:
        raise StriateError(f"`{parameter}` must hold data arrays with one row for each vertex; got {sorted(shapes)}.")
    maps, names = [], []
    for array in arrays:
        check_real_numbers(array.data)
        columns = array.data.reshape(len(array.data), -1).T
        maps += list(columns)
        names += [array.meta.get("Name", "") if len(columns) == 1 else ""] * len(columns)
    structures = [image.meta.get(STRUCTURE_KEY), arrays[0].meta.get(STRUCTURE_KEY)]
    structures += [structure for structure, pattern in HEMISPHERE_PATTERNS.items() if pattern.search(file_name)]
    structure = next((name for name in structures if name not in (None, "", "Invalid")), None)
    label_names = image.labeltable.get_labels_as_dict() if image.get_arrays_from_intent("label") else {}
    return MapSeries(Space((len(maps[0]),), structure=structure), names, maps.__getitem__, label_names)


def encode_map(values: np.ndarray, space: Space, name: str, is_compressed: bool) -> bytes:
    """Return the NIfTI or GIFTI file of the float32 map `values` in `space`, described as `name`."""
    import nibabel
    from nibabel import gifti

    image: Any
    if space.affine is None:
        metadata = gifti.GiftiMetaData({STRUCTURE_KEY: space.structure} if space.structure else {})
        image = gifti.GiftiImage(meta=metadata, darrays=[gifti.GiftiDataArray(values, meta={"Name": name})])
    else:
        fits_nifti_1 = max(space.shape) <= np.iinfo(np.int16).max
        image = (nibabel.Nifti1Image if fits_nifti_1 else nibabel.Nifti2Image)(values, np.array(space.affine))
        image.set_sform(image.affine, space.transform_code or "aligned")
        image.set_qform(image.affine, space.transform_code or "aligned")
        image.header.set_xyzt_units(space.spatial_unit)
        image.header["descrip"] = name
    content: bytes = image.to_bytes()
    return gzip.compress(content, mtime=0) if is_compressed else content
