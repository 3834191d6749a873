"""The imported leaderboard scores that `cite` and `report` show."""

import pytest

import striate
from striate.brainscore.imported_scores import get_imported_scores
from tests.support.reporting import DIVNORM_MODEL, LEADERBOARD_CSV, RELU_MODEL

EXPECTED_SCORES = {"average_vision": 0.11, "V1": 0.35, "FreemanZiemba2013.V1-pls": 0.251}


def import_text(directory, text, **options):
    path = directory / "leaderboard.csv"
    path.write_text(text)
    return striate.import_scores(path, **options)


def test_scores_are_found_by_model_name(imported_scores):
    assert get_imported_scores(DIVNORM_MODEL).scores == EXPECTED_SCORES
    assert get_imported_scores(RELU_MODEL) is None


def test_older_export_does_not_replace_newer_scores(imported_scores, tmp_path):
    older_csv = LEADERBOARD_CSV.replace("to 2026-11-03", "to 2025-06-01").replace(".35", ".9")
    assert import_text(tmp_path, older_csv)[1].note.endswith("FreemanZiemba2013 use (r / ceiling)².")
    assert get_imported_scores(DIVNORM_MODEL).scores == EXPECTED_SCORES


def test_export_without_comments_has_unknown_date(tmp_path):
    rows = "\n".join(LEADERBOARD_CSV.splitlines()[2:])
    semicolon_csv = rows.replace('"', "").replace(",", ";").replace("0.", "0,")
    assert "unknown date" in import_text(tmp_path, semicolon_csv)[0].note


def test_text_column_is_ignored(tmp_path):
    (entry,) = import_text(tmp_path, "Model;V1;Remarks\nmine;0,25;checked\n", date="2026-05-01")
    assert entry.scores == {"V1": 0.25}


def test_infinite_score_error_names_the_line(tmp_path):
    with pytest.raises(striate.StriateError, match="Line 4 .* infinite"):
        import_text(tmp_path, "Model,V1\na,0.2\nb,0.3\nc,inf\n", date="2026-05-01")
