"""The README of a model's plugin."""

from collections.abc import Mapping

from striate.benchmarks.presentation.tables import escape_markdown
from striate.brainscore.submission.plugin_files import render_template
from striate.brainscore.submission.requirements import list_requirements
from striate.model_zoo.utils.storage import Json

SOURCE_CONTENTS = {"function": "The author's code, unchanged", "hf": "The model's transformers configuration"}


def render_readme(settings: Json, region_layer_map: Mapping[str, str] | None, tolerance: float) -> bytes:
    """Return README.md for the plugin with `settings`. `tolerance` is that of its probe."""
    committed_layers = region_layer_map or settings["built_in_regions"]
    layer_sentences = [f"{region} is {layer}." for region, layer in committed_layers.items()]
    if not region_layer_map:
        regions = "other regions" if committed_layers else "each region"
        layer_sentences.append(f"Brain-Score searches {len(settings['candidates'])} candidates for {regions}.")
    layer_sentences.append(f"Behaviour is decoded from {settings['readout']}.")
    return render_template(
        "README.md",
        identifier=settings["identifier"],
        description=escape_markdown(settings["description"]),
        input_size=settings["input_size"],
        field_of_view=f"{settings['field_of_view']:g}",
        layers=escape_markdown(" ".join(layer_sentences)),
        weights=escape_markdown(describe_weights(settings["weights"]["location"], settings["weights"].get("url"))),
        requirements=list_requirements(settings["versions"]),
        versions=[f"{name} {version}" for name, version in settings["versions"].items()],
        tolerance=f"{tolerance:.0%}",
        source_contents=SOURCE_CONTENTS.get(settings["source"]["kind"]),
    )


def describe_weights(location: str, weights_url: str | None) -> str:
    """Return a sentence on where a plugin loads its weights from."""
    sentences = {
        "inside": "The weights are in the plugin.",
        "url": f"The weights come from {weights_url}.",
        "shared": "The trained weights are in the plugin, and the base's come from the model hub at a pinned revision.",
        "hub": "The weights are too large for the plugin, and come from the model hub.",
    }
    return sentences[location]
