"""Reader of `leaderboard.csv`, the file that brain-score.org exports."""

import datetime
import math
import re
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.readers.spreadsheet import apply_header, drop_summary_rows, read_cells
from striate.benchmarks.recordings.text_cells import is_numeric, parse_floats
from striate.model_zoo.utils.errors import StriateError, wrap_errors

MAX_BYTES = 256 << 20
METADATA_COLUMNS = ("rank", "model", "modelid", "modelname", "public", "submitter", "filteredscore")
FAILED_SCORE = "x"
HEADER_BYTES = 1000  # the two comment lines with the dates


@dataclass(frozen=True)
class ExportRow:
    """One model of the export. Names may repeat on the site; `model_id` does not, but older exports lack it."""

    name: str
    model_id: str | None
    scores: dict[str, float]


def read_export(path: Path, date: str | None = None) -> tuple[list[ExportRow], str | None]:
    """Return the distinct rows of an export, and its date as YYYY-MM-DD if that is known.

    Args:
        path: `leaderboard.csv`, or the zip that older versions of the site put it in.
        date: In place of the date in the file.
    """
    with tempfile.TemporaryDirectory() as directory:
        if path.suffix.lower() == ".zip":
            with wrap_errors(f"{path} is not the leaderboard's export"), zipfile.ZipFile(path) as archive:
                if archive.getinfo("leaderboard.csv").file_size > MAX_BYTES:
                    raise StriateError(f"{path} unpacks to more than the limit of 256 MiB. Export fewer models.")
                path = Path(archive.extract("leaderboard.csv", directory))
        return _read_rows(path), _parse_date(date or _find_date(path))


def _read_table(path: Path) -> pd.DataFrame:
    """Return the export's cells as text, without comment lines, repeated columns and summary rows."""
    cells = read_cells(path)
    cells = cells[~cells.iloc[:, 0].str.startswith("#")]
    if cells.empty:
        return cells
    # The site gives some parent columns the name of their only child.
    is_repeated = cells.iloc[0].duplicated()
    return drop_summary_rows(apply_header(cells.loc[:, ~is_repeated]))


def _read_rows(path: Path) -> list[ExportRow]:
    """Return each distinct row that has a score."""
    table = _read_table(path)
    name_columns = match_names(table, ("model", "modelname"))
    if not name_columns:
        raise StriateError(f"{path} has no column 'Model'. Give the leaderboard.csv that the site exports.")
    id_columns = match_names(table, ("modelid",))
    model_ids = table[id_columns[0]] if id_columns else [""] * len(table)

    score_cells = table.drop(columns=match_names(table, METADATA_COLUMNS))
    score_cells = score_cells.mask(score_cells.map(str.lower) == FAILED_SCORE, "")
    score_columns = [column for column in score_cells if is_numeric(score_cells[column].to_numpy())]
    score_rows = parse_floats(score_cells[score_columns]).tolist()

    rows = {}
    names = table[name_columns[0]]
    for line_number, name, model_id, values in zip(table.index, names, model_ids, score_rows, strict=True):
        scores = {column: value for column, value in zip(score_columns, values, strict=True) if not math.isnan(value)}
        if not scores:
            continue
        if any(map(math.isinf, scores.values())):
            raise StriateError(
                f"Line {line_number} of {path} has an infinite score. Correct it, or leave the cell empty."
            )
        if not name:
            raise StriateError(f"Line {line_number} of {path} has no model name. Remove that line.")
        # Identical rows collapse into one.
        rows[name, model_id, tuple(scores.items())] = ExportRow(name, model_id or None, scores)
    if not rows:
        raise StriateError(f"{path} has no scores. Export the leaderboard again, with some models showing.")
    return list(rows.values())


def _find_date(path: Path) -> str | None:
    """Return the day of the export, or the end of the site's date range if the user moved that back."""
    with path.open("rb") as file:
        dates = re.findall(rb"(?i)(?:generated on|Z to) (\d{4}-\d\d-\d\d)", file.read(HEADER_BYTES))
    return min(dates).decode() if dates else None


def _parse_date(date: str | None) -> str | None:
    if date is None:
        return None
    with wrap_errors(f"`date` must have the form YYYY-MM-DD; got {date!r}"):
        return datetime.date.fromisoformat(date).isoformat()
