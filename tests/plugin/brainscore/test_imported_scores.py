"""Importing the leaderboard's export loses no score, and keeps the site's precision."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import striate
from striate.brainscore.imported_scores import (
    compute_rank,
    get_imported_scores,
    list_column_scores,
    list_imported_names,
)
from striate.brainscore.normalization_changes import describe_normalization


@pytest.fixture
def import_text(tmp_path):
    def import_text(text, date="2026-11-03"):
        path = tmp_path / f"{abs(hash(text))}.csv"
        path.write_text(text)
        return striate.import_scores(path, date=date)

    return import_text


def test_concurrent_imports_keep_every_model(import_text):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(import_text, [f"Model,V1\nmodel{index},0.25\n" for index in range(16)]))
    assert len(list_imported_names()) == 16


def test_narrower_export_keeps_earlier_columns_with_their_date(import_text):
    import_text("Model,V1,V4\nmine,0.251,0.402\n", date="2025-06-01")
    import_text("Model,V1\nmine,0.3\n")
    row = get_imported_scores("mine")
    assert row.scores == {"V1": 0.3, "V4": 0.402}
    assert [row.format_score("V1"), row.format_score("V4")] == ["0.30 (2026-11-03)", "0.402 (2025-06-01)"]


def test_older_export_only_adds_missing_columns(import_text):
    import_text("Model,V1\nmine,0.3\n")
    import_text("Model,V1,V4\nmine,0.251,0.402\n", date="2025-06-01")
    assert get_imported_scores("mine").scores == {"V1": 0.3, "V4": 0.402}


def test_models_that_share_a_name_are_followed_by_their_id(import_text):
    import_text("Model,Model ID,V1\nalexnet,7,0.1\nalexnet,8,0.2\n")
    import_text("Model,Model ID,V1\nalexnet,8,0.25\n", date="2026-12-01")
    assert list_column_scores("V1") == [0.1, 0.25]


def test_new_model_does_not_replace_another_of_its_name(import_text):
    import_text("Model,Model ID,V1\nalexnet,7,0.1\n")
    import_text("Model,Model ID,V1\nalexnet,8,0.2\n")
    assert list_column_scores("V1") == [0.1, 0.2]


@pytest.mark.parametrize(
    ("exported_scores", "local_score", "expected_rank"),
    [
        ((0.96, 0.97, 0.97, 0.98), 0.968, 2),
        ((0.96, 0.97, 0.97, 0.98), 0.964, 4),
        ((0.961, 0.969, 0.97, 0.98), 0.968, 4),
        ((0.99, 1.0, 1.1, 1.2), 1.06, 2),
    ],
)
def test_rank_is_taken_at_the_precision_of_the_export(import_text, exported_scores, local_score, expected_rank):
    import_text("Model,V1\n" + "".join(f"model{index},{score}\n" for index, score in enumerate(exported_scores)))
    assert compute_rank("mine", "V1", local_score) == (expected_rank, 5)


def test_table_has_no_digit_that_the_site_did_not_give(import_text):
    import_text("Model,V1,V4\ncomplexcell_mnist,0.3,0.41\n")
    table = striate.cite("complexcell_mnist", format="markdown").table
    assert "| 0.30 |" in table
    assert "| 0.41 |" in table


@pytest.mark.parametrize("summary_row", [",Total,,0.5", "total,,,0.5", ",Average,,0.25"])
def test_summary_row_is_not_a_model(import_text, summary_row):
    rows = import_text(f"Rank,Model,Model ID,V1\n1,first,7,0.3\n2,second,8,0.2\n{summary_row}\n")
    assert [row.name for row in rows] == ["first", "second"]


@pytest.mark.parametrize(
    ("date", "expected_clauses"),
    [
        ("2026-01-14", "those of MajajHong2015 and Papale2025 use (r / ceiling)²."),
        ("2026-03-01", "those of MajajHong2015 use r² / ceiling; those of Papale2025 use (r / ceiling)²."),
        ("2026-03-02", "those of MajajHong2015 and Papale2025 use r² / ceiling."),
    ],
)
def test_normalization_follows_each_columns_own_date(date, expected_clauses):
    dates = dict.fromkeys(["MajajHong2015.V4-pls", "Papale2025.IT-ridgecv", "Rajalingham2018-i2n"], date)
    assert describe_normalization(dates).endswith(expected_clauses)
