"""The form in which every reader returns responses."""

from dataclasses import dataclass, field

import numpy as np

from striate.benchmarks.recordings.columns import Columns
from striate.benchmarks.recordings.roles import Choice
from striate.benchmarks.recordings.spaces import Space
from striate.benchmarks.recordings.time_bins import TimeBins


@dataclass(kw_only=True)
class ResponseTable:
    """Rows of responses, each of which belongs to one image.

    Attributes:
        values: Shape (rows, units, repeats, time bins).
        image_indices: Each row's image, or `BLANK`. Several rows may share an image.
        row_columns: What the source says about the rows, other than their images.
        unit_columns: What the source says about the units.
        bins: None if the last axis is not time.
        bins_are_final: Spikes were counted in exactly the spans that the options request.
        axis_choices: The other readings of the source's axes, for errors.
        space: The grid or mesh whose indices name the units, if they are voxels or vertices of a brain map.
    """

    values: np.ndarray
    image_indices: np.ndarray
    row_columns: Columns = field(default_factory=dict)
    unit_columns: Columns = field(default_factory=dict)
    bins: TimeBins | None = None
    bins_are_final: bool = False
    axis_choices: list[Choice] = field(default_factory=list)
    space: Space | None = None
