"""Reading a comparison of conditions from the JSON file of `striate compare --json`."""

from dataclasses import fields
from pathlib import Path

from striate.model_zoo.utils.errors import wrap_errors
from striate.model_zoo.utils.storage import Json, pop_format_version
from striate.scoring.comparison import Difference
from striate.scoring.condition_statistics import FORMAT_VERSION, ComparisonData, ConditionPair, ConditionScores
from striate.store.result_io import parse_result, read_json_records


def read_comparison(path: Path) -> ComparisonData | None:
    """Return the comparison in the file at `path`, as it was recorded, or None if the file holds other records."""
    with wrap_errors(f"{path} does not hold striate's results", "Save them with `striate score … --json`."):
        record = read_json_records(path)[0]
        if "pairs" not in record:
            return None
        pop_format_version(record, path, FORMAT_VERSION)
        scores = [_parse_scores(scores_record, path) for scores_record in record["scores"]]
        seed_names = {member.condition: [result.model for result in member.results] for member in scores}
        pairs = [_parse_pair(pair_record, seed_names) for pair_record in record["pairs"]]
        return ComparisonData(scores=scores, pairs=pairs, notes=record["notes"])


def _parse_scores(record: Json, path: Path) -> ConditionScores:
    return ConditionScores(
        condition=record["condition"],
        benchmark=record["benchmark"],
        results=[parse_result(result_record, path) for result_record in record["results"]],
        controls=[parse_result(result_record, path) for result_record in record["controls"]],
    )


def _parse_pair(record: Json, seed_names: dict[str, list[str]]) -> ConditionPair:
    """Convert `record`, whose `a` and `b` are the names of conditions in `seed_names`."""
    test_fields = {field.name: record[field.name] for field in fields(Difference) if field.name in record}
    test_fields.update(a=seed_names[record["a"]], b=seed_names[record["b"]])
    test = Difference(**test_fields)
    return ConditionPair(a=record["a"], b=record["b"], test=test, p_holm=record["p_holm"])
