"""Checkpoints from the user's training code: finding, ordering, reading and loading them.

Importing this package loads no torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from striate.model_zoo.state_dicts.paths import SUFFIXES, is_run_path, list_checkpoints
from striate.model_zoo.state_dicts.run_order import parse_steps

if TYPE_CHECKING:
    from torch import nn

__all__ = ["SUFFIXES", "list_checkpoints", "is_run_path", "load_weights", "parse_steps"]


def load_weights(module: "nn.Module", path: str | Path) -> None:
    """Load the checkpoint at `path` (a file or a model directory, with an optional #KEY) into `module`."""
    from striate.model_zoo.state_dicts.loader import load_tensors
    from striate.model_zoo.state_dicts.reader import read_checkpoint

    load_tensors(module, read_checkpoint(path))
