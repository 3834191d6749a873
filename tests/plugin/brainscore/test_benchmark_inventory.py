"""The static classification of Brain-Score's benchmark families."""

import json

from tests.support.environment import needs_brainscore

pytestmark = needs_brainscore


def test_list_reports_execution_path_of_each_family(cli):
    path_by_family = {row["family"]: row["path"] for row in json.loads(cli("list", "brainscore", "--json"))}
    for family in ("papale2025", "hebart2023_fmri", "allen2022_fmri", "majajhong2015", "cowley2026"):
        assert path_by_family[family] == "fast"
    for family in ("rajalingham2018", "muzellec2026"):
        assert path_by_family[family] == "their code"
