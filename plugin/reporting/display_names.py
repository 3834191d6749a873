"""The names of benchmarks and models as a paper shows them: in words, and without file paths."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.benchmarks.results import Result

BENCHMARK_PATTERN = re.compile(r"(?P<source>\w+)(\.(?P<region>V1|V2|V4|IT))?-(?P<measure>\w+)(?P<options>(,| \().*)?")
STUDY_PATTERN = re.compile(r"(?P<author>[A-Z][A-Za-z]+)(?P<year>\d{4})_?(?P<subset>\w*)")
ACRONYMS = {"pls": "PLS", "rdm": "RDM", "cka": "CKA", "ridgecv": "ridge CV", "fmri": "fMRI", "top1": "top-1"}
WEIGHTS_SUFFIX_PATTERN = re.compile(r"\.(safetensors|pt|pth|ckpt|bin|pth\.tar)(?=[#@]| \(untrained|$)")
LOCAL_HUB_PATTERN = re.compile(r"hf:(?P<path>[/.~].*)")


def format_benchmark_name(label: str) -> str:
    """Return a benchmark's label in words, as in "V4 PLS (Cowley 2023)". A label of another form is unchanged."""
    match = BENCHMARK_PATTERN.fullmatch(label)
    if match is None:
        return label
    source = match["source"]
    study = STUDY_PATTERN.fullmatch(source)
    if study:
        source = " ".join(filter(None, [study["author"], study["year"], _format_words(study["subset"])]))
    elif not match["region"]:
        return label
    measure = " ".join(filter(None, [match["region"], _format_words(match["measure"])]))
    return f"{measure[0].upper()}{measure[1:]} ({source}){match['options'] or ''}"


def _format_words(identifier: str) -> str:
    return " ".join(ACRONYMS.get(word, word) for word in identifier.split("_"))


def describe_raw_value(result: Result) -> str:
    """Return the quantity that the raw value of `result` is, such as "median held-out Pearson r"."""
    metric_name = result.provenance["settings"]["metric"]
    if metric_name is None:
        formula = result.common_details["formula"].removesuffix(" (no ceiling)")
        # The method of an accuracy benchmark names its classifier or its images, and not the quantity.
        return formula if "accuracy" in formula else result.common_details["method"]
    metric = METRICS[metric_name]
    return "median held-out Pearson r" if isinstance(metric, RegressionMetric) else metric.label


def wrap_label(label: str, width: int) -> list[str]:
    """Split `label` before its first parenthesis, and at spaces into lines of about `width` characters."""
    parts = re.split(r" (?=\()", label, maxsplit=1)
    return [
        line for part in parts for line in textwrap.wrap(part, width, break_long_words=False, break_on_hyphens=False)
    ]


def shorten_model_names(results: Iterable[Result]) -> dict[str, str]:
    """Map each model's name to a distinct one without paths, such as "dn (seed0)" for net.py:dn+runs/seed0.pt.

    The name of a model in memory is unchanged.
    """
    is_source_name = {result.model: bool(result.provenance.get("model_source")) for result in results}

    def shorten_name(name: str, depth: int) -> str:
        return _shorten_model_name(name, depth) if is_source_name[name] else name

    return _shorten_distinctly(is_source_name, shorten_name)


def remove_paths(results: Sequence[Result]) -> list[Result]:
    """Return `results` without file paths in their models' names and their labels."""
    model_names = shorten_model_names(results)
    path_traits = [
        text
        for result in results
        for name, text in result.traits.items()
        if name in result.provenance["arguments"] and "/" in text
    ]
    trait_texts = _shorten_distinctly(path_traits, _shorten_trait)
    renamed_results = []
    for result in results:
        traits = {name: trait_texts.get(text, text) for name, text in result.traits.items()}
        renamed_results.append(replace(result, model=model_names[result.model], traits=traits))
    return renamed_results


def _shorten_distinctly(texts: Iterable[str], shorten_text: Callable[[str, int], str]) -> dict[str, str]:
    """Map each text to `shorten_text(text, depth)` at the smallest distinguishing depth, or else to itself."""
    short_texts = {text: shorten_text(text, 1) for text in texts}
    max_depth = max((text.count("/") + 1 for text in short_texts), default=1)
    for depth in range(2, max_depth + 2):
        counts = Counter(short_texts.values())
        for text, short_text in short_texts.items():
            if counts[short_text] > 1:
                short_texts[text] = shorten_text(text, depth) if depth <= max_depth else text
    return short_texts


def _shorten_path(path: str, depth: int) -> str:
    """Return the last `depth` components of `path`, separated by spaces."""
    pure_path = PurePath(WEIGHTS_SUFFIX_PATTERN.sub("", path))
    components = [part for part in pure_path.parts if part != pure_path.anchor]
    return " ".join(components[-depth:])


def _shorten_trait(text: str, depth: int) -> str:
    return re.sub(r"[^\s,]*/[^\s,]*", lambda match: _shorten_path(match[0], depth), text)


def _shorten_model_name(name: str, depth: int) -> str:
    base_name, _, weights = name.partition("+")
    if ".py:" in base_name:
        base_name = base_name.rpartition(".py:")[2]
    elif local_directory := LOCAL_HUB_PATTERN.fullmatch(base_name):
        base_name = _shorten_path(local_directory["path"], depth)
    elif WEIGHTS_SUFFIX_PATTERN.search(base_name):
        base_name = _shorten_path(base_name, depth)
    return f"{base_name} ({_shorten_path(weights, depth)})" if weights else base_name
