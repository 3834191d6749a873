"""The catalogue entries of the Marques2020 benchmarks, under Brain-Score's identifiers."""

from collections.abc import Sequence

from typing_extensions import override

from striate.benchmarks.base import Benchmark, Experiment, Family
from striate.benchmarks.tuning.marques.presentation import MarquesPresenter

PROPERTIES_BY_STUDY = {
    "ringach2002": [
        "circular_variance",
        "or_bandwidth",
        "orth_pref_ratio",
        "or_selective",
        "cv_bandwidth_ratio",
        "opr_cv_diff",
        "max_dc",
        "modulation_ratio",
    ],
    "devalois1982a": ["pref_or"],
    "devalois1982b": ["peak_sf"],
    "schiller1976": ["sf_selective", "sf_bandwidth"],
    "cavanaugh2002": ["surround_suppression_index", "grating_summation_field", "surround_diameter"],
}
MARQUES_HISTOGRAM_FILE = "marques/histograms.json"
# The spelling in Brain-Score's identifiers, where it is not the capitalized key.
STUDY_TITLES = {"devalois1982a": "DeValois1982", "devalois1982b": "DeValois1982"}


def _load_experiment(study: str, name: str) -> Experiment:
    from striate.benchmarks.tuning.distributions import load_published_histograms
    from striate.benchmarks.tuning.marques.experiment import MarquesExperiment

    return MarquesExperiment(study, name, load_published_histograms(MARQUES_HISTOGRAM_FILE)[name])


def _create_benchmark(study: str, property_name: str) -> Benchmark:
    study_title = STUDY_TITLES.get(study, study.capitalize())
    return Benchmark(
        id=f"Marques2020_{study_title}-{property_name}",
        family="marques",
        region="V1",
        is_leaderboard_column=True,
        species="macaque",
        method="gratings, histogram similarity",
        loader=_load_experiment,
        protocol_id="tuning.marques.benchmark:Column",
        settings={"study": study, "name": property_name},
        citations=(study, "marques2021"),
        topics=("V1 tuning", f"V1 tuning: {study}"),
    )


MARQUES_BENCHMARKS = [_create_benchmark(study, name) for study, names in PROPERTIES_BY_STUDY.items() for name in names]


class MarquesFamily(Family):
    """The leaderboard's V1 tuning benchmarks that use gratings."""

    name = "marques"
    presenter = MarquesPresenter(MARQUES_BENCHMARKS, MARQUES_HISTOGRAM_FILE)

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return MARQUES_BENCHMARKS
