"""Inspection of a checkpoint's header, without loading torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors

HEADER_KEY = "striate"  # in the metadata of the safetensors file
RETROFIT_ARCHITECTURES = ("retrofit", "adapted_retrofit")


def is_script_architecture(architecture: str) -> bool:
    """Return whether `architecture` names a user's Python file, and not one of striate's networks."""
    return architecture.endswith(".py") or ".py:" in architecture


def find_script_name(architecture: str, arguments: Mapping[str, Any]) -> str | None:
    """Return the file.py:function that builds a network or a retrofit's base, or None if striate builds it all."""
    name = str(arguments.get("base")) if architecture == "adapted_retrofit" else architecture
    return name if is_script_architecture(name) else None


def is_script_checkpoint(path: str | Path) -> bool:
    """Return whether `path` is a checkpoint that needs a file.py:function. False for anything unreadable."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
        return find_script_name(header["architecture"], header["arguments"]) is not None
    except Exception:  # the reader of that kind of file reports the cause
        return False
