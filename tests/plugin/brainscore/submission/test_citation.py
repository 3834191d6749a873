"""The site's parser accepts every citation that an export can carry."""

import re

import pytest

from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.presentation.references import get_bibtex
from striate.brainscore.submission.citation import select_site_citation
from striate.brainscore.submission.validation_script import validate_citation
from striate.model_zoo.catalogue import load_model_cards
from tests.support.environment import REPOSITORY, needs_opencv

pytestmark = pytest.mark.filterwarnings("ignore")

KEYS_WITHOUT_URL = {"divnorm", "striate"}


def test_only_known_references_lack_doi_and_url():
    bibtex = (REPOSITORY / "benchmarks/presentation/references.bib").read_text(encoding="utf-8")
    keys = re.findall(r"@\w+\{(\w+),", bibtex)
    assert {key for key in keys if not select_site_citation([key])} == KEYS_WITHOUT_URL


@needs_opencv
def test_site_parses_citation_of_every_model_and_benchmark():
    for cited_item in [*load_model_cards().values(), *load_catalogue().values()]:
        report = {"passed": []}
        validate_citation(select_site_citation(cited_item.citations), report)
        assert report["passed"] or set(cited_item.citations) <= KEYS_WITHOUT_URL


@needs_opencv
def test_two_entries_are_rejected():
    with pytest.raises(ValueError, match="exactly one"):
        validate_citation(get_bibtex(["he2016", "deng2009"]), {"passed": []})
