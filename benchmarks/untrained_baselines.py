"""The scores of an untrained network on each built-in benchmark. `python -m scripts worth` measures them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CONTROLS_FILE = Path(__file__).with_name("controls.json")


@dataclass(frozen=True)
class UntrainedBaseline:
    """The stored score of an untrained control, with the random weights of seed 0.

    It depends on the input size and the field of view as much as on the architecture, so it is a control only for
    models that share both.

    Attributes:
        network: The model's name.
        version: The benchmark's version.
        score: Its score.
        raw: Its raw value.
        input_size: The width of its input in pixels.
        field_of_view: The width of its input in degrees, or None if that does not affect the benchmark.
    """

    network: str
    version: int
    score: float
    raw: float
    input_size: int
    field_of_view: float | None

    @property
    def label(self) -> str:
        """Its name in tables and figures."""
        return f"untrained {self.network}"

    @property
    def pixels_per_degree(self) -> float | None:
        """The resolution of its input, or None without a field of view."""
        return self.input_size / self.field_of_view if self.field_of_view else None


@cache
def load_baselines() -> dict[str, UntrainedBaseline]:
    """Return the stored control of each benchmark, by the benchmark's name."""
    records = json.loads(CONTROLS_FILE.read_bytes())["controls"]
    return {name: UntrainedBaseline(**record) for name, record in records.items()}
