"""Saved encoding models as MODELs: FILE, or BASE+FILE to name the base model. Importing this package loads no torch."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.origins import fingerprint_origins
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model

HEADER_KEY = "striate_encoding_model"
SUFFIX = ".safetensors"


class EncodingName(NamedTuple):
    """The parts of a MODEL name: the encoding model's file, and the base model if the name has one."""

    path: Path
    base: str | None


def split_encoding_name(name: str) -> EncodingName | None:
    """Return the parts of `name`, or None if it names no encoding model."""
    if not name.lower().endswith(SUFFIX):
        return None
    start_indices = [0, *(index + 1 for index, character in enumerate(name) if character == "+")]
    for start in start_indices:
        path = os.path.expanduser(name[start:])  # noqa: PTH111 (pathlib raises for a long name)
        if os.path.isfile(path) and _read_header(path):  # noqa: PTH113
            return EncodingName(Path(path), name[: start - 1] if start else None)
    return None


def _read_header(path: str | Path) -> Json | None:
    """Return the header of an encoding model's file, or None for any other file."""
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads((file.metadata() or {})[HEADER_KEY])
    except (OSError, KeyError, ValueError, safetensors.SafetensorError):
        return None


class EncodingSource(ModelSource):
    """The files that `striate fit` wrote. `runs_code` is set for a name that includes its base model."""

    name = "encoding"

    def __init__(self, runs_code: bool) -> None:
        self.runs_code = runs_code

    @override
    def load(self, name: str) -> "Model":
        from striate.model_zoo.sources.encoding.network import EncodingNetwork
        from striate.model_zoo.sources.encoding.storage import read_encoding_file

        encoding_name = split_encoding_name(name)
        if encoding_name is None:
            raise StriateError(f"{name} is no longer an encoding model. Run the command again.")
        files = fingerprint_origins([encoding_name.path])
        base, readouts, metadata = read_encoding_file(*encoding_name)
        network = EncodingNetwork(base.module, base.preprocess, readouts, metadata)
        return replace(
            network.to_model(),
            name=name,
            definition=None if base.definition is None else [base.definition, asdict(metadata.layer)],
            files=None if base.files is None else {**base.files, **files},
        )
