"""Scores imported from brain-score.org. They are stored apart from local results, and matched to models by name."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from striate.benchmarks.presentation.text import format_list
from striate.brainscore.normalization_changes import describe_normalization
from striate.model_zoo.utils.errors import make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.storage import get_data_path, lock_file, read_json, write_json
from striate.store.migrations import migrate_leaderboard, move_data_out_of_cache

if TYPE_CHECKING:
    from striate.brainscore.leaderboard_export import ExportRow

FORMAT_VERSION = 2
# The site stores three decimals. Since February 2026, its export has two.
STORED_DECIMALS = 3
EXPORTED_DECIMALS = 2


@dataclass(frozen=True)
class LeaderboardScores:
    """One model's row of the leaderboard.

    Attributes:
        name: The model's name on the leaderboard.
        date: The date of its latest export, as YYYY-MM-DD, or None if that is unknown.
        scores: The score in each column.
        dates: The date of the export that each score came from.
        decimals: The number of decimals that each score was exported with.
        model_id: The site's id of the model, if the export had one.
    """

    name: str
    date: str | None
    scores: dict[str, float]
    dates: dict[str, str | None]
    decimals: dict[str, int]
    model_id: str | None = None

    def select_columns(self, benchmarks: Sequence[str]) -> "LeaderboardScores":
        """Return a copy with just the columns in `benchmarks`."""
        return replace(self, scores={column: score for column, score in self.scores.items() if column in benchmarks})

    def format_score(self, column: str) -> str | None:
        """Return a score with the decimals that the site gave, and its date if other scores have another."""
        if column not in self.scores:
            return None
        text = f"{self.scores[column]:.{self.decimals[column]}f}"
        has_one_date = len({self.dates[name] for name in self.scores}) == 1
        return text if has_one_date else f"{text} ({self.dates[column] or 'undated'})"

    def exceeds(self, column: str, score: float) -> bool:
        """Return whether this model's score in `column` is above `score`, once both are rounded as on the site."""
        displayed_score = round(round(score, STORED_DECIMALS), self.decimals[column])
        if score >= 1:  # the site keeps only one decimal of such a score
            displayed_score = max(displayed_score, round(score, 1))
        return self.scores[column] > displayed_score

    @property
    def note(self) -> str:
        """The source, the dates and the normalization of the scores."""
        dates = {column: self.dates[column] for column in self.scores}
        date_text = format_list(sorted(date or "an unknown date" for date in dates.values()))
        return f"Scores from brain-score.org as of {date_text}, on its own data. {describe_normalization(dates)}"


@dataclass
class _Leaderboard:
    """Everything that has been imported: rows by their names, and the row's name for each aliased local model."""

    models: dict[str, LeaderboardScores] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)

    def find_row(self, model: str) -> LeaderboardScores | None:
        """Return the row of the local `model`. Letter case counts only where two rows differ in it."""
        default_name = get_leaderboard_name(model)
        name = self.aliases.get(default_name, default_name)
        matches = (row for row in self.models.values() if row.name.lower() == name.lower())
        return self.models.get(name) or next(matches, None)


def get_leaderboard_name(model: str) -> str:
    """Return the identifier that `export` gives `model` by default."""
    if model == "pixels":  # Brain-Score has a model of that name
        return "striate_pixels"
    file_name, _, function_name = model.rpartition(":")
    if file_name.endswith(".py"):
        short_name = f"{Path(file_name).stem}_{function_name}"
    else:
        short_name = Path(model.removesuffix(".safetensors")).name
    name = re.sub(r"[^A-Za-z0-9]+", "_", short_name).strip("_")
    return name if name[:1].isalpha() else f"model_{name}"


def list_imported_names() -> list[str]:
    """Return the names of all imported models."""
    return list(_read_leaderboard().models)


def get_imported_scores(model: str) -> LeaderboardScores | None:
    """Return the imported scores of the local `model`, or None if it has none."""
    return _read_leaderboard().find_row(model)


def list_column_scores(column: str) -> list[float]:
    """Return the score of every imported model that has one in `column`."""
    return [row.scores[column] for row in _read_leaderboard().models.values() if column in row.scores]


def compute_rank(model: str, column: str, score: float) -> tuple[int, int] | None:
    """Return the rank of a local `score` in `column`, and the number of models with it. A tie takes the better rank.

    The imported row of `model` itself does not count. The result is None if no other model has a score there.
    """
    leaderboard = _read_leaderboard()
    model_row = leaderboard.find_row(model)
    rows = [row for row in leaderboard.models.values() if row is not model_row and column in row.scores]
    if not rows:
        return None
    return 1 + sum(row.exceeds(column, score) for row in rows), 1 + len(rows)


def import_scores(
    path: str | Path, *, date: str | None = None, aliases: dict[str, str] | None = None
) -> list[LeaderboardScores]:
    """Import scores from brain-score.org, for `leaderboard`, `report` and `cite`.

    Each score replaces only an older one of the same model and column.

    Args:
        path: The leaderboard.csv that the site exports, or a zip that holds it.
        date: When it was exported, as YYYY-MM-DD, if the file does not say.
        aliases: For a MODEL, its name on the leaderboard, if that is not the one that `export` gives it.

    Returns:
        Each model's `name`, `date` and `scores` in the file.
    """
    from striate.brainscore.leaderboard_export import read_export

    rows, date = read_export(Path(path).expanduser(), date)
    decimals = _count_decimals(score for row in rows for score in row.scores.values())
    move_data_out_of_cache()
    with lock_file(_get_store_path()):
        leaderboard = _read_leaderboard()
        imported = {}
        for row, name in zip(rows, _assign_names(rows, leaderboard), strict=True):
            dates: dict[str, str | None] = dict.fromkeys(row.scores, date)
            decimals_by_column = dict.fromkeys(row.scores, decimals)
            imported[name] = LeaderboardScores(name, date, row.scores, dates, decimals_by_column, row.model_id)
            leaderboard.models[name] = _merge_scores(leaderboard.models.get(name), imported[name])
        for model, name in (aliases or {}).items():
            if name not in imported:
                raise make_unknown_name_error("model on the leaderboard", name, imported)
            leaderboard.aliases[get_leaderboard_name(model)] = name
        _write_leaderboard(leaderboard)
    return list(imported.values())


def _count_decimals(scores: Iterable[float]) -> int:
    """Return the precision of an export from its values, since a spreadsheet drops trailing zeros."""
    is_rounded = all(score == round(score, EXPORTED_DECIMALS) for score in scores)
    return EXPORTED_DECIMALS if is_rounded else STORED_DECIMALS


def _assign_names(rows: Sequence["ExportRow"], leaderboard: _Leaderboard) -> list[str]:
    """Return a distinct name for each row, which stays the same between exports if the row has a model id.

    Anyone may submit a model under a name that is taken. Such models are numbered, so that none of them is matched to
    a local model without an alias.
    """
    name_by_id = {row.model_id: row.name for row in leaderboard.models.values() if row.model_id}
    row_count_by_name = Counter(row.name for row in rows)
    id_by_name = {name: model_id for model_id, name in name_by_id.items()}
    assigned_names: dict[str, None] = {}  # an ordered set
    for row in rows:
        preferred_names = [name_by_id[row.model_id]] if row.model_id in name_by_id else []
        if row_count_by_name[row.name] == 1:
            preferred_names.append(row.name)
        numbered_names = (f"{row.name} ({suffix})" for suffix in itertools.count(1))
        for name in itertools.chain(preferred_names, numbered_names):
            has_other_id = row.model_id and id_by_name.get(name, row.model_id) != row.model_id
            if name not in assigned_names and not has_other_id:
                assigned_names[name] = None
                break
    return list(assigned_names)


def _merge_scores(stored: LeaderboardScores | None, imported: LeaderboardScores) -> LeaderboardScores:
    """Return the columns of both rows. Where both have one, the imported score wins unless it is known to be older."""
    if stored is None:
        return imported
    scores = dict(stored.scores)
    dates = dict(stored.dates)
    decimals = dict(stored.decimals)
    for column, score in imported.scores.items():
        stored_date = dates.get(column)
        if not (stored_date and imported.date and imported.date < stored_date):
            scores[column] = score
            dates[column] = imported.date
            decimals[column] = imported.decimals[column]
    latest_date = max(filter(None, dates.values()), default=None)
    return LeaderboardScores(stored.name, latest_date, scores, dates, decimals, imported.model_id or stored.model_id)


def _get_store_path() -> Path:
    return get_data_path("leaderboard.json")


def _write_leaderboard(leaderboard: _Leaderboard) -> None:
    rows = {name: vars(row) for name, row in leaderboard.models.items()}  # `asdict` would copy every score
    write_json(_get_store_path(), {"models": rows, "aliases": leaderboard.aliases}, FORMAT_VERSION)


def _read_leaderboard() -> _Leaderboard:
    move_data_out_of_cache()
    path = _get_store_path()
    if not path.exists():
        return _Leaderboard()
    with wrap_errors(f"Cannot read {path}", "Remove it, and import the scores again."):
        content = migrate_leaderboard(read_json(path, FORMAT_VERSION))
        models = {name: LeaderboardScores(**row) for name, row in content["models"].items()}
        return _Leaderboard(models, content["aliases"])
