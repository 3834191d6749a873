"""The state of one part of the installation."""

from dataclasses import asdict, dataclass
from typing import Literal

from striate.model_zoo.utils.storage import Json


@dataclass(frozen=True)
class Diagnosis:
    """The state of one part of the installation.

    Attributes:
        topic: "packages", "devices", "directories" or "data".
        name: The part's name.
        status: "ok", "missing" or "broken".
        details: Its version, description or path, or the error that it raised.
        needed_for: What cannot run without it.
        fix: How to obtain or repair it, unless its status is "ok".
        is_required: Whether striate cannot be used normally without it.
    """

    topic: str
    name: str
    status: Literal["ok", "missing", "broken"]
    details: str | None
    needed_for: str
    fix: str | None = None
    is_required: bool = False

    @property
    def is_failure(self) -> bool:
        """Whether it is required, and missing or broken."""
        return self.is_required and self.status != "ok"

    def summary(self) -> Json:
        """Return the attributes as one flat row."""
        return asdict(self)


def describe_error(error: Exception) -> str:
    """Return the type of `error` and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
