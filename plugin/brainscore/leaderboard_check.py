"""A comparison of ResNet-50's local Geirhos2021 scores with those that Brain-Score has published."""

from dataclasses import dataclass
from pathlib import Path

from striate.benchmarks.behavior.definitions import GEIRHOS_COLUMNS_BY_MEASURE
from striate.benchmarks.catalogue import apply_options
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_models

REFERENCE_MODEL = "timm:resnet50.tv_in1k"
FIELD_OF_VIEW = 8
TOLERANCE = 0.002  # the site rounds to 3 decimals
# The row `resnet50_tutorial` of brain-score.org's export of December 2024, which has the same weights.
PUBLISHED_SCORES = {
    "colour": {"error_consistency": 0.474, "top1": 0.969},
    "contrast": {"error_consistency": 0.221, "top1": 0.816},
    "cueconflict": {"error_consistency": 0.226, "top1": 0.182},
    "edge": {"error_consistency": 0.068, "top1": 0.138},
    "eidolonI": {"error_consistency": 0.400, "top1": 0.534},
    "eidolonII": {"error_consistency": 0.329, "top1": 0.567},
    "eidolonIII": {"error_consistency": 0.291, "top1": 0.585},
    "falsecolour": {"error_consistency": 0.309, "top1": 0.943},
    "highpass": {"error_consistency": 0.030, "top1": 0.334},
    "lowpass": {"error_consistency": 0.185, "top1": 0.439},
    "phasescrambling": {"error_consistency": 0.118, "top1": 0.620},
    "powerequalisation": {"error_consistency": 0.098, "top1": 0.732},
    "rotation": {"error_consistency": 0.154, "top1": 0.684},
    "silhouette": {"error_consistency": 0.546, "top1": 0.544},
    "sketch": {"error_consistency": 0.103, "top1": 0.596},
    "stylized": {"error_consistency": 0.254, "top1": 0.371},
    "uniformnoise": {"error_consistency": 0.194, "top1": 0.445},
}


@dataclass(frozen=True)
class ColumnCheck:
    """ResNet-50's local and published scores on one column.

    Attributes:
        benchmark: The column's name.
        score: The local score.
        published: The score on the leaderboard.
        agrees: Whether they differ by at most 0.002.
    """

    benchmark: str
    score: float
    published: float
    agrees: bool


def check_leaderboard(*, images: str | Path | None = None, device: str | None = None) -> list[ColumnCheck]:
    """Score ResNet-50 on all 34 Geirhos2021 columns, and compare each score with the leaderboard's.

    Args:
        images: The directory with the model-vs-human release's archives or extracted sets. By default, they are
            downloaded.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
    """
    benchmarks = []
    for columns in GEIRHOS_COLUMNS_BY_MEASURE.values():
        benchmarks += [apply_options(column, {"images": images}) for column in columns]
    handle = ModelHandle(REFERENCE_MODEL, field_of_view=FIELD_OF_VIEW, device=device)
    checks = []
    for result in score_models([handle], benchmarks):
        published = get_published_score(result.benchmark)
        checks.append(
            ColumnCheck(result.benchmark, result.score, published, abs(result.score - published) <= TOLERANCE)
        )
    return checks


def get_published_score(column: str) -> float:
    """Return ResNet-50's score on the leaderboard, for a `column` that is named `Geirhos2021SET-MEASURE`."""
    image_set, measure = column.removeprefix("Geirhos2021").split("-")
    return PUBLISHED_SCORES[image_set][measure]
