"""The data files of a saved benchmark: its own copy of the responses and the images."""

import io
import json
import re
import zipfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.measurement import Note
from striate.benchmarks.neural.recording import Dissimilarities, NeuralData, Recording, merge_stimuli
from striate.benchmarks.recordings.images.image_set import ImageSet
from striate.benchmarks.recordings.saved_paths import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    REPAIR_HINT,
    get_benchmark_directory,
)
from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.array_files import read_arrays, write_arrays
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_file
from striate.model_zoo.utils.images import ImageLoader, get_float_pixels, list_images, make_float_image
from striate.model_zoo.utils.storage import Json, write_atomically, write_json

DATA_FILE_PATTERN = re.compile(r"(?:images|responses)-(\d+)\.(?:zip|npz)")


def write_saved_data(manifest: Json, data: NeuralData, notes: tuple[Note, ...], image_set: ImageSet) -> Json:
    """Write a benchmark's data files, and then its manifest, which is returned.

    The data files are named by version, so a write that fails leaves the previous version intact.
    """
    directory = get_benchmark_directory(manifest["id"])
    images_path, arrays_path = _get_data_paths(directory, manifest["version"])
    if isinstance(data, Dissimilarities):
        stimuli = data.stimuli
        metadata: Json = {"subjects": data.subjects}
        arrays = {"pairs": data.pairs, "twins": data.duplicate_groups}
    else:
        stimuli, session_rows = merge_stimuli(data)
        metadata = {"sessions": [_describe_session(session) for session in data]}
        arrays = {}
        for index, (session, rows) in enumerate(zip(data, session_rows, strict=True)):
            session_arrays = {
                "trials": session.trials,
                "units": session.units,
                "groups": session.groups,
                "twins": session.duplicate_groups,
                "tested": session.is_test,
                "rows": rows,
                "by_time": np.array(list(session.by_time.values())),
            }
            arrays |= {f"{index}-{name}": values for name, values in session_arrays.items()}
    metadata = {"names": stimuli.names, "degrees": stimuli.degrees, "offset": stimuli.offset} | metadata
    _write_images(images_path, stimuli.names, image_set)
    present_arrays = {name: values for name, values in arrays.items() if values is not None}
    write_arrays(arrays_path, present_arrays | {"about": np.array(json.dumps(metadata))})
    manifest = manifest | {
        "notes": [asdict(note) for note in notes],
        "files": {path.name: hash_file(path) for path in (images_path, arrays_path)},
    }
    write_json(directory / MANIFEST_NAME, manifest, FORMAT_VERSION)
    return manifest


def read_saved_data(name: str, manifest: Json) -> NeuralData:
    """Load the data of the saved benchmark `name`, after verifying the checksums in its `manifest`."""
    directory = get_benchmark_directory(name)
    with wrap_errors(f"The files of {name} in {directory} are damaged", REPAIR_HINT):
        images_path, arrays_path = _get_data_paths(directory, manifest["version"])
        if any(hash_file(path) != manifest["files"][path.name] for path in (images_path, arrays_path)):
            raise StriateError(f"The files of {name} in {directory} have changed. {REPAIR_HINT}")
        arrays = read_arrays(arrays_path, REPAIR_HINT)
    metadata = json.loads(str(arrays["about"]))
    image_loaders = _list_image_loaders(images_path)
    stimuli = Stimuli(metadata["names"], image_loaders, metadata["degrees"], tuple(metadata["offset"]))
    if "subjects" in metadata:
        return Dissimilarities(
            stimuli=stimuli, pairs=arrays["pairs"], subjects=metadata["subjects"], duplicate_groups=arrays["twins"]
        )
    if "sessions" not in metadata:  # format 1 had a single session, with its notes in the metadata
        metadata["sessions"] = [metadata | {"name": "", "bins": []}]
        arrays = {f"0-{key}": values for key, values in arrays.items()} | {"0-rows": np.arange(len(stimuli))}
    return [_build_session(session, f"{index}-", arrays, stimuli) for index, session in enumerate(metadata["sessions"])]


def find_latest_version(name: str) -> int:
    """Return the highest version among a saved benchmark's data files, or 0 if it has none."""
    matches = (DATA_FILE_PATTERN.fullmatch(path.name) for path in get_benchmark_directory(name).glob("*"))
    return max((int(match[1]) for match in matches if match), default=0)


def _get_data_paths(directory: Path, version: int) -> tuple[Path, Path]:
    return directory / f"images-{version}.zip", directory / f"responses-{version}.npz"


def _describe_session(session: Recording) -> Json:
    labels = {name: values.tolist() for name, values in session.unit_labels.items()}
    return {"name": session.name, "labels": labels, "left_out": session.exclusion_counts, "bins": list(session.by_time)}


def _build_session(metadata: Json, prefix: str, arrays: dict[str, np.ndarray], stimuli: Stimuli) -> Recording:
    return Recording(
        stimuli=stimuli.subset(arrays[f"{prefix}rows"]),
        trials=arrays[f"{prefix}trials"],
        units=arrays[f"{prefix}units"],
        unit_labels={name: np.array(values) for name, values in metadata["labels"].items()},
        groups=arrays.get(f"{prefix}groups"),
        duplicate_groups=arrays.get(f"{prefix}twins"),
        is_test=arrays.get(f"{prefix}tested"),
        by_time=dict(zip(map(tuple, metadata["bins"]), arrays.get(f"{prefix}by_time", ()), strict=True)),
        name=metadata["name"],
        notes=tuple(Note(text, in_methods=False) for text in metadata.get("notes", ())),
        exclusion_counts=metadata["left_out"],
    )


def _write_images(path: Path, names: list[str], image_set: ImageSet) -> None:
    """Write image i of `names` as i.png, whatever its format, and any unrounded pixels as i.npy."""
    indices_by_name = {name: index for index, name in enumerate(image_set.names)}
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for position, name in enumerate(names):
            index = indices_by_name[name]
            archive.writestr(zipfile.ZipInfo(f"{position}.png"), image_set.encoders[index]())
            float_pixels = get_float_pixels(image_set.image_loaders[index]()) if image_set.has_float_pixels else None
            if float_pixels is not None:
                with archive.open(zipfile.ZipInfo(f"{position}.npy"), "w") as member:
                    np.save(member, float_pixels)


def _list_image_loaders(path: Path) -> list[ImageLoader]:
    archive = FileSource(path)
    members = set(archive.iter_names())
    image_loaders: list[ImageLoader] = []
    for file in list_images(path):
        float_member = file.name.replace(".png", ".npy")
        if float_member in members:
            image_loaders.append(partial(_read_float_image, archive, float_member))
        else:
            image_loaders.append(file.open)
    return image_loaders


def _read_float_image(archive: FileSource, member: str) -> Image.Image:
    return make_float_image(np.load(io.BytesIO(archive.read(member))))
