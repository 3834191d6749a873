"""The base class of model sources."""

from pathlib import Path
from typing import TYPE_CHECKING

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model

# A placeholder among a model's citation keys, for a model whose paper is unknown.
CITATION_NEEDED = "citation-needed"


class ModelSource:
    """A provider that loads, cites and exports the models whose names it matches.

    A subclass must define `name` and `load`.

    Attributes:
        name: The prefix of its models' names, without the colon.
        runs_code: Whether loading runs code that the model's name selects. Such a name is never loaded from a result
            file.
        bibtex: BibTeX entries for those of its citation keys that striate does not define.
        only_layer: The layer for every region, if its models have just one. They then need no layer map.
    """

    name: str
    runs_code = False
    bibtex = ""
    only_layer: str | None = None

    @property
    def form(self) -> str:
        """The syntax of its models' names, for error messages."""
        return f"{self.name}:NAME"

    def matches_name(self, name: str) -> bool:
        """Return whether this source provides the model `name`."""
        return name.startswith(f"{self.name}:")

    def strip_prefix(self, name: str) -> str:
        """Return `name` without this source's prefix and colon."""
        return name.removeprefix(f"{self.name}:")

    def load(self, name: str) -> "Model":
        """Load the model `name` with its trained weights. `name` includes the prefix."""
        raise NotImplementedError

    def load_architecture(self, name: str) -> "Model":
        """Load the model `name` in order to replace its weights. An override may skip downloading them."""
        return self.load(name)

    def load_directory(self, name: str, directory: Path) -> "Model | None":
        """Return the model `name` as its library loads it from `directory`, or None to load only the tensors."""
        return None

    def get_citations(self, name: str) -> list[str]:
        """Return the BibTeX keys of the model `name`."""
        return [CITATION_NEEDED]

    def get_export_settings(self, name: str, model: "Model") -> Json:
        """Return the settings from which an exported plugin builds the network without striate."""
        raise StriateError(f"{name} cannot be exported. Build the module in a function, and export file.py:function.")
