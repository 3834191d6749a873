"""The commands `leaderboard` and `check-leaderboard`."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import striate
from striate.cli.options import MODELS_HELP, Control, Device, FieldOfView, Json, Size, Weights, format_model_name
from striate.cli.output import print_json, print_table
from striate.model_zoo.utils.errors import StriateError

if TYPE_CHECKING:
    from striate.brainscore.leaderboard_scores import LeaderboardResult

ReleaseImages = Annotated[
    Path | None,
    Option(
        metavar="DIRECTORY",
        help="Your copy of the Geirhos2021 images (the model-vs-human release), instead of a download.",
    ),
]


def leaderboard(
    models: Annotated[list[str], Argument(help=f"The models to score. {MODELS_HELP}")],
    layer: Annotated[
        str | None, Option(metavar="LAYER", help="The V1 layer, instead of that of the layer map.")
    ] = None,
    v4_layer: Annotated[
        str | None, Option(metavar="LAYER", help="The V4 layer, instead of that of the layer map.")
    ] = None,
    all_columns: Annotated[
        bool, Option("--all", help="Add the 28 columns on the other 14 Geirhos2021 sets. This downloads their images.")
    ] = False,
    images: ReleaseImages = None,
    control: Control = False,
    weights: Weights = None,
    size: Size = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Score Brain-Score leaderboard benchmarks locally. Only those with public data are included."""
    from striate.scoring.model_lists import split_models

    names = [format_model_name(name, weights, size) for argument in models for name in split_models(argument)]
    entries = striate.leaderboard(
        *names,
        layer=layer,
        v4_layer=v4_layer,
        all_columns=all_columns,
        images=images,
        control=control,
        field_of_view=field_of_view,
        device=device,
    )
    if not json:
        for entry in entries:
            _print_entry(entry, all_columns)
        return
    records = []
    for entry in entries:
        records += [result.to_dict() | {"rank": entry.ranks.get(result.benchmark)} for result in entry.results]
        for name, mean in entry.means.items():
            records.append({"model": entry.model, "benchmark": name, **asdict(mean), "rank": entry.ranks.get(name)})
    for entry in entries:
        records += [result.to_dict() | {"rank": None} for result in entry.control]
    print_json(records)


def check_leaderboard(images: ReleaseImages = None, device: Device = None, json: Json = False) -> None:
    """Check local scores against the leaderboard's.

    It scores ResNet-50 on the 34 Geirhos2021 columns, and fails if a score differs from the published one.
    """
    checks = striate.check_leaderboard(images=images, device=device)
    if json:
        print_json([asdict(check) for check in checks])
    else:
        rows = [[check.benchmark, check.score, check.published, "yes" if check.agrees else "no"] for check in checks]
        print_table(["benchmark", "score", "published", "agrees"], rows, "ResNet-50, locally and on the leaderboard")
    differing_names = [check.benchmark for check in checks if not check.agrees]
    if differing_names:
        raise StriateError(
            f"{len(differing_names)} of {len(checks)} scores differ from the leaderboard's, such as "
            f"{differing_names[0]}. Do not report those columns as leaderboard scores."
        )


def _format_rank(rank: tuple[int, int] | None) -> str | None:
    return "{} of {}".format(*rank) if rank else None


def _print_entry(entry: "LeaderboardResult", all_columns: bool) -> None:
    """Print one model's scores and ranks, omitting empty columns. Every number is on the scale of the score."""
    from striate.benchmarks.results import list_control_labels
    from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_score
    from striate.brainscore.leaderboard_scores import compute_score_interval

    control_scores = {result.benchmark: mark_score(result) for result in entry.control}
    stored_control_labels = list_control_labels(entry.results)
    records = []
    for result in entry.results:
        record: dict[str, object] = {
            "benchmark": result.benchmark,
            "score": mark_score(result),
            "95% CI": compute_score_interval(result),
        }
        record |= dict.fromkeys(stored_control_labels)
        if result.untrained:
            record[result.untrained.label] = result.untrained.score
        record["untrained control"] = control_scores.get(result.benchmark)
        record["rank"] = _format_rank(entry.ranks.get(result.benchmark))
        record["id"] = result.id
        records.append(record)
    for name, mean in entry.means.items():
        record = {"benchmark": f"{name} (mean of 17)", "score": mean.score, "95% CI": mean.interval}
        records.append(record | {"untrained control": mean.control_score, "rank": _format_rank(entry.ranks.get(name))})
    header = [name for name in records[0] if any(record.get(name) is not None for record in records)]
    rows = [[record.get(name) for name in header] for record in records]
    notes = list_unit_count_notes([*entry.results, *entry.control]) + _list_notes(entry, all_columns)
    print_table(header, rows, entry.model, notes)


def _list_notes(entry: "LeaderboardResult", all_columns: bool) -> list[str]:
    """Return the entry's notes, its V1 mean, hints, and one note for each reason to skip benchmarks."""
    notes = list(entry.notes)
    v1_scores = [result.score for result in entry.results if result.common_details["region"] == "V1"]
    if v1_scores:
        notes.append(f"The mean of the {len(v1_scores)} V1 scores is {fmean(v1_scores):.3f}.")
    if not entry.control:
        notes.append("--control also scores the untrained control: the same architecture with random weights.")
    if not all_columns and any(result.family == "behavior" for result in entry.results):
        notes.append("--all adds 28 columns on the other 14 Geirhos2021 sets, and the means over all 17 sets.")
    if not entry.ranks:
        notes.append("For ranks, pass the site's export to `striate import-scores`.")
    skipped_by_reason = defaultdict(list)
    for benchmark, reason in entry.skipped.items():
        skipped_by_reason[reason].append(benchmark)
    for reason, benchmarks in skipped_by_reason.items():
        suffix = f" and {len(benchmarks) - 1} more" if len(benchmarks) > 1 else ""
        notes.append(f"No score on {benchmarks[0]}{suffix}: {reason}")
    return notes
