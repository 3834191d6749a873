"""Reading and atomic writing of NumPy's .npz files."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from striate.model_zoo.utils.errors import wrap_errors
from striate.model_zoo.utils.storage import write_atomically


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write `arrays` to an uncompressed .npz file atomically. A full disk raises a single `StriateError`."""
    # `np.savez` leaves its zip open after a failed write, and Python then prints a traceback as it closes it.
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: Path, fix: str) -> dict[str, np.ndarray]:
    """Read all arrays of an .npz file. `fix` ends the error message if the file is unreadable."""
    with wrap_errors(f"Cannot read {path}", fix), np.load(path) as arrays:
        return dict(arrays)
