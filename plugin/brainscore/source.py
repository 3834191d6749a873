"""The source of Brain-Score's models. Lower layers find it through the entry point group `striate.sources`."""

from typing import NoReturn

from typing_extensions import override

from striate.benchmarks.activations.response_source import ResponseSource
from striate.brainscore.environment import import_brainscore, isolate_brainscore, list_registered_names
from striate.model_zoo.sources.base import CITATION_NEEDED
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.scoring.model_handle import BlackBoxSource


class BrainScoreSource(BlackBoxSource):
    """Models in Brain-Score's registry, which are run through its `BrainModel` interface."""

    name = "brainscore"
    form = "brainscore:ID"

    @override
    def load(self, name: str) -> NoReturn:
        raise StriateError(f"{name} is a black box: it has committed its own layers, and offers only regions.")

    @override
    def load_response_source(self, name: str) -> ResponseSource:
        from striate.brainscore.adapters.model_import import BrainModelResponseSource

        brainscore = import_brainscore()
        identifier = self.strip_prefix(name)
        known_identifiers = [*brainscore.model_registry, *list_registered_names("model")]
        if identifier not in known_identifiers:
            raise make_unknown_name_error("Brain-Score model", identifier, known_identifiers)
        with isolate_brainscore(identifier):
            return BrainModelResponseSource(brainscore.load_model(identifier))

    @override
    def get_citations(self, name: str) -> list[str]:
        return [CITATION_NEEDED, "schrimpf2018"]


SOURCE = BrainScoreSource()
