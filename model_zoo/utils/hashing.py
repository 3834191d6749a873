"""Content hashes, as hexadecimal digests. Every cache key is built from these, never from a name.

Exported models copy this file, so it imports nothing from striate.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import torch


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    """Hash the content of the file at `path` with one of hashlib's algorithms."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def hash_files(paths: Iterable[Path]) -> dict[str, str | None]:
    """Return the hash of each file by its absolute path, or None for a path that is not a file."""
    return {str(path.absolute()): hash_file(path) if path.is_file() else None for path in paths}


def hash_json(*values: Any) -> str:
    """Hash JSON-serializable `values`. The order of a dictionary's keys does not affect the hash."""
    text = json.dumps(values, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def hash_array(array: "np.ndarray") -> str:
    """Hash the dtype, the shape and the elements of `array`, in C order."""
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.ravel().view("uint8").data)
    return digest.hexdigest()


def hash_tensors(tensors: Mapping[str, "torch.Tensor"]) -> str:
    """Hash the name, dtype, shape and elements of each dense tensor. Its device does not affect the hash."""
    import torch

    descriptions = {}
    for name, tensor in tensors.items():
        # Reinterpret the elements as bytes, because NumPy has no bfloat16.
        tensor_bytes = tensor.detach().cpu().flatten().view(torch.uint8).numpy()
        descriptions[name] = [str(tensor.dtype), tensor.shape, hash_array(tensor_bytes)]
    return hash_json(descriptions)
