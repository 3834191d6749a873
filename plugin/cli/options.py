"""The arguments that several commands share, and their parsers."""

from typing import Annotated

from typer import Argument, Option

from striate.model_zoo.utils.errors import StriateError

MODEL_HELP = (
    "A name from `striate list models`, a checkpoint file, timm:NAME, torchvision:NAME, hf:NAME, brainscore:ID, "
    "or FILE.py:FUNCTION for a function that returns your network."
)
MODELS_HELP = "Separate several with commas. A glob pattern of checkpoints stands for all that match."
DEFAULT_BENCHMARKS_HELP = "By default, those whose use is 'reporting' in `striate list benchmarks`."
METRIC_HELP = (
    "Instead of the benchmark's metric: a regression (pls, ridge, ridgecv or spatial), "
    "or a representational similarity (rdm or cka)."
)

# The headings under which `--help` groups options. Each family has one too.
MODEL_TOPIC = "Model options"
OUTPUT_TOPIC = "Output options"

ModelArgument = Annotated[str, Argument(help=MODEL_HELP)]
BenchmarksArgument = Annotated[list[str] | None, Argument(help=f"The benchmarks' names. {DEFAULT_BENCHMARKS_HELP}")]
Json = Annotated[bool, Option("--json", help="Print only JSON.", rich_help_panel=OUTPUT_TOPIC)]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. By default, the fastest available.")]
FieldOfView = Annotated[
    float | None,
    Option(
        metavar="DEGREES",
        help="The visual angle that the width of the model's input spans, instead of its default.",
        rich_help_panel=MODEL_TOPIC,
    ),
]
Control = Annotated[
    bool,
    Option(
        "--control",
        help="Also score each model's untrained control: its architecture with random weights.",
        rich_help_panel=MODEL_TOPIC,
    ),
]
Untrained = Annotated[
    bool,
    Option(
        "--untrained",
        help="Score the architecture with random weights, instead of the trained model.",
        rich_help_panel=MODEL_TOPIC,
    ),
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace an output file that striate did not write, or that was modified since.",
        rich_help_panel=OUTPUT_TOPIC,
    ),
]
Layer = Annotated[
    str | None,
    Option(help="A name from `striate layers MODEL`, instead of the default layer.", rich_help_panel=MODEL_TOPIC),
]
Weights = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Load these weights into the model: a checkpoint, FILE#KEY for one entry of it, or a training run's "
        "directory or glob pattern.",
        rich_help_panel=MODEL_TOPIC,
    ),
]
Size = Annotated[
    int | None,
    Option(
        metavar="PIXELS",
        help="The width and height of the model's input, instead of its default.",
        rich_help_panel=MODEL_TOPIC,
    ),
]
Pool = Annotated[
    str | None,
    Option(
        metavar="mean|cls",
        help="mean averages each layer over positions, and cls selects a transformer's class token.",
        rich_help_panel=MODEL_TOPIC,
    ),
]


def split_values(values: list[str] | None) -> list[str]:
    """Return all values of a flag that can be repeated, or can hold comma-separated values."""
    return [part.strip() for value in values or [] for part in value.split(",")]


def format_model_name(model: str, weights: str | None, size: int | None, pool: str | None = None) -> str:
    """Return the MODEL name that includes the given flags, in the form MODEL+WEIGHTS@160px@mean."""
    from striate.model_zoo.sources.overrides import ModelOverrides
    from striate.model_zoo.state_dicts import list_checkpoints

    checkpoint = None
    if weights:
        checkpoint, *other_checkpoints = list_checkpoints(weights)
        if other_checkpoints:
            raise StriateError(f"`weights` must name one checkpoint; {weights} names {len(other_checkpoints) + 1}.")
    return ModelOverrides(checkpoint, size, pool).format_name(model)
