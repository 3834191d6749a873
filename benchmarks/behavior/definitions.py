"""The built-in behavioural benchmarks. Importing this module loads neither torch nor data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from striate.benchmarks.base import Benchmark
from striate.benchmarks.measurement import Note
from striate.model_zoo.utils.downloads import DataDirectory, DataFile, build_github_url
from striate.model_zoo.utils.errors import ResourceUnavailableError

if TYPE_CHECKING:
    from striate.benchmarks.behavior.cifar10h import Cifar10HExperiment
    from striate.benchmarks.behavior.geirhos import GeirhosExperiment
    from striate.model_zoo.utils.images import ImageFile

MANIFEST_DIRECTORY = Path(__file__).with_name("files")
GEIRHOS_BASE_URL = build_github_url("rgeirhos/texture-vs-shape", "ccd0c01d42c0a8a834e90ec141e7f24fa915dc23", "")
IMAGE_SET_DESCRIPTIONS = {
    "edge": "edge drawings",
    "silhouette": "silhouettes",
    "cueconflict": "images whose shape and texture conflict",
}
RELEASE_TRIALS_URL = build_github_url("bethgelab/model-vs-human", "79ed7cd1d9ac3a114e71b6638f0a98bdd627316c", "")
# The sets of the model-vs-human release, with the conditions that Brain-Score excludes, spelled as in the trials.
# They are the undistorted controls, and those with a human accuracy below 0.2.
EXCLUDED_CONDITIONS = {
    "colour": ["cr"],
    "contrast": ["c100", "c03", "c01"],
    "eidolonI": ["1-10-10", "64-10-10", "128-10-10"],
    "eidolonII": ["1-3-10", "32-3-10", "64-3-10", "128-3-10"],
    "eidolonIII": ["1-0-10", "16-0-10", "32-0-10", "64-0-10", "128-0-10"],
    "false-colour": ["true"],  # Brain-Score labels this condition "False-Colour"
    "high-pass": ["inf", "0.55", "0.45", "0.4"],
    "low-pass": ["0", "15", "40"],
    "phase-scrambling": ["0", "150", "180"],
    "power-equalisation": ["0"],
    "rotation": ["0"],
    "sketch": [],
    "stylized": [],
    "uniform-noise": ["0.00", "0.60", "0.90"],
}
UNVERIFIED_NOTE = Note(
    "The Geirhos2021 sets other than edge, silhouette and cue conflict have not been compared with the leaderboard on "
    "the real images."
)
# The method label and the score formula of each value of the `measure` setting.
MEASURE_LABELS = {
    "error_consistency": ("16 categories, error consistency κ", "|κ| / ceiling"),
    "top1": ("16 categories", "accuracy"),
    "shape_match": ("16 categories", "share of answers by shape"),
    "shape_bias": ("16 categories", "shape / (shape + texture) answers"),
}
USER_TRIALS_MEASURE = "own"  # the `measure` setting of a user's trials; it is hashed into result ids
CLASS_OPTIONS = ("classes", "allow_chance")


def _load_geirhos(
    paths: Mapping[str, Path], *, measure: str, classes: Sequence[str] | None = None, allow_chance: bool = False
) -> "GeirhosExperiment":
    from striate.benchmarks.behavior.geirhos import GeirhosExperiment
    from striate.benchmarks.behavior.image_sets import read_texture_shape_set

    return GeirhosExperiment(read_texture_shape_set(paths), measure, classes, allow_chance)


def _load_release_set(
    paths: Mapping[str, Path],
    *,
    measure: str,
    excluded_conditions: Sequence[str],
    image_files: "Sequence[ImageFile] | None" = None,
    classes: Sequence[str] | None = None,
    allow_chance: bool = False,
) -> "GeirhosExperiment":
    """Load a set of the release. Without the `image_files` of `bind_release_images`, only its ceiling is available."""
    from striate.benchmarks.behavior.geirhos import GeirhosExperiment
    from striate.benchmarks.behavior.image_sets import read_release_trials

    image_set = read_release_trials(paths, excluded_conditions)
    if image_files is not None:
        image_set = replace(image_set, files=image_files)
    return GeirhosExperiment(image_set, measure, classes, allow_chance)


def bind_release_images(benchmark: Benchmark, images: str | Path | None) -> Benchmark:
    """Return one of `RELEASE_COLUMNS` with its images and their hash. See `load_release_images` for `images`."""
    from striate.benchmarks.behavior.image_sets import read_release_trials
    from striate.benchmarks.behavior.release_images import load_release_images

    (trial_files,) = benchmark.files
    assert isinstance(trial_files, DataDirectory)
    image_set = read_release_trials(trial_files.fetch(), benchmark.settings["excluded_conditions"])
    image_ids = [file.name for file in image_set.files]
    release_images = load_release_images(trial_files.manifest_path.stem, image_ids, images)
    loader = partial(_load_release_set, image_files=release_images.files)
    return replace(benchmark, loader=loader, source_hashes=release_images.hashes)


def _load_cifar10h(
    counts_path: Path, *, classes: Sequence[str] | None = None, allow_chance: bool = False
) -> "Cifar10HExperiment":
    from striate.benchmarks.behavior.cifar10h import Cifar10HExperiment

    return Cifar10HExperiment(counts_path, classes, allow_chance)


def raise_missing_images() -> NoReturn:
    """Raise the error for ImageNet-top1 without `images`. It is that benchmark's loader until it is configured."""
    raise ResourceUnavailableError(
        f"{IMAGENET.id} requires `images`: the validation images, in one directory for each synset."
    )


def _define_leaderboard_column(paper: str, image_set: str, measure: str) -> Benchmark:
    method, scoring = MEASURE_LABELS[measure]
    manifest_path = MANIFEST_DIRECTORY / f"{image_set}.txt"
    return Benchmark(
        id=f"{paper}{image_set}-{measure}",
        family="behavior",
        version=2 if measure == "error_consistency" else 1,
        is_leaderboard_column=True,
        uses_field_of_view=True,
        species="human",
        method=method,
        score_formula=scoring,
        loader=_load_geirhos,
        protocol_id="behavior.geirhos:GeirhosSet",
        files=(DataDirectory("behavior-geirhos2021", manifest_path, GEIRHOS_BASE_URL),),
        settings={"measure": measure},
        citations=("geirhos2019", paper.lower()),
        topics=(f"Geirhos2021 {image_set}",),
        options=CLASS_OPTIONS,
    )


def _define_release_column(image_set: str, measure: str) -> Benchmark:
    manifest_path = MANIFEST_DIRECTORY / f"{image_set}.txt"
    return replace(
        _define_leaderboard_column("Geirhos2021", image_set.replace("-", ""), measure),
        version=1,
        loader=_load_release_set,
        protocol_id="behavior.geirhos:ReleaseSet",
        files=(DataDirectory("behavior-model-vs-human", manifest_path, RELEASE_TRIALS_URL),),
        settings={"measure": measure, "excluded_conditions": EXCLUDED_CONDITIONS[image_set]},
        citations=("geirhos2021",),
        notes=(UNVERIFIED_NOTE,),
        is_routine=False,
        options=("images", *CLASS_OPTIONS),
    )


COLUMNS = (
    *(_define_leaderboard_column("Geirhos2021", name, "error_consistency") for name in IMAGE_SET_DESCRIPTIONS),
    *(_define_leaderboard_column("Geirhos2021", name, "top1") for name in IMAGE_SET_DESCRIPTIONS),
    _define_leaderboard_column("Hermann2020", "cueconflict", "shape_bias"),
    _define_leaderboard_column("Hermann2020", "cueconflict", "shape_match"),
)
RELEASE_COLUMNS = (
    *(_define_release_column(name, "error_consistency") for name in EXCLUDED_CONDITIONS),
    *(_define_release_column(name, "top1") for name in EXCLUDED_CONDITIONS),
)
# The columns of all 17 sets, which the site averages as `Geirhos2021-MEASURE`.
GEIRHOS_COLUMNS_BY_MEASURE = {
    measure: [column for column in (*COLUMNS, *RELEASE_COLUMNS) if column.settings["measure"] == measure]
    for measure in ("error_consistency", "top1")
}
CIFAR_10H = Benchmark(
    id="CIFAR-10H",
    family="behavior",
    species="human",
    method="the share of people who chose the model's answer",
    loader=_load_cifar10h,
    protocol_id="behavior.cifar10h:Cifar10H",
    files=(
        DataFile(
            "behavior-cifar10h/cifar10h-counts.npy",
            "9b36b4550349af56c79083356312eb4af856cc5fd3caf1f669d40b9d0bbb69ff",
            build_github_url(
                "jcpeterson/cifar-10h", "48da312b193b82e6939ec20f23d1f09cbdd849c8", "data/cifar10h-counts.npy"
            ),
        ),
    ),
    citations=("peterson2019", "krizhevsky2009"),
    options=CLASS_OPTIONS,
)
IMAGENET = Benchmark(
    id="ImageNet-top1",
    family="behavior",
    method="your validation images",
    score_formula="top-1 accuracy",
    loader=raise_missing_images,
    protocol_id="behavior.imagenet:configure",
    citations=("deng2009",),
    is_routine=False,
    options=("images", "limit", "seed", "classes", "allow_chance"),
)
