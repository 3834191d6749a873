"""The manual: its examples run, and its tables agree with the shipped weights."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import striate
from scripts import flagships, manual_tables, result_tables
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from striate.model_zoo.utils.storage import read_json
from tests.support.environment import DATA_DIRECTORY, REPOSITORY, load_model_or_skip, needs_data, needs_opencv
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
EXAMPLE_PATTERN = re.compile(r"(?:<!-- ([^\n]*) -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)
HUB_MODEL_PATTERN = re.compile(r"\b(?:timm|torchvision|hf):[\w./-]+")
SLOW_MODELS = ("resnet", "convnext_cortex_v2", "vit")  # the prefixes of their names
STORED_ROWS = read_json(REPOSITORY / result_tables.RESULTS_PATH)["results"]


@dataclass(frozen=True)
class Example:
    """A fenced code block, and the directive in the HTML comment above it."""

    line_number: int
    directive: str
    language: str
    code: str

    @property
    def skip_reason(self):
        if self.directive.startswith("not run:"):
            return self.directive
        if self.directive == "needs data" and not DATA_DIRECTORY.is_dir():
            return "needs the recordings: set STRIATE_DATA"
        return None


def list_examples(page):
    text = page.read_text(encoding="utf-8")
    examples = []
    for match in EXAMPLE_PATTERN.finditer(text):
        line_number = text.count("\n", 0, match.start()) + 1
        examples.append(Example(line_number, *match.groups(default="")))
    return examples


def list_example_cases():
    """Return a case for each page's runnable examples, which share files, and a skipped case for each other one."""
    cases = []
    for page in PAGES:
        if page.name in ("index.md", "gallery.md") or page.parent.name == "tutorials":
            continue  # test_tutorials.py runs these
        examples = list_examples(page)
        marks = []
        if page.name == "brainscore.md" or any(example.directive == "needs OpenCV" for example in examples):
            marks.append(needs_opencv)
        if page.name == "submitting.md":  # it exports twice, and the README's example already tests an export
            marks.append(pytest.mark.slow)
        if runnable_examples := [example for example in examples if not example.skip_reason]:
            cases.append(pytest.param(runnable_examples, id=page.name, marks=marks))
        for example in examples:
            if example.skip_reason:
                location = f"{page.name}:{example.line_number}"
                skip = pytest.mark.skip(reason=f"{location}: {example.skip_reason}")
                cases.append(pytest.param([example], id=location, marks=skip))
    return cases


def create_sample_files():
    save_images(make_textures(40, 48), Path("stimuli"))
    np.save("responses.npy", simulate_trials(make_textures(40)))
    for seed, class_name in enumerate(CIFAR_10_CLASSES):
        for split in ("train", "test"):
            save_images(make_textures(4, seed=seed), Path("cifar10", split, class_name))


def run_command_line(cli, line):
    command, _, redirect_path = line.partition(" > ")
    program, *arguments = shlex.split(command)
    assert program == "striate"
    output = cli(*arguments)
    assert output
    Path(redirect_path or "output.txt").write_text(output)


@pytest.mark.parametrize("examples", list_example_cases())
def test_examples_run(examples, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_sample_files()
    for example in examples:
        for hub_model in HUB_MODEL_PATTERN.findall(example.code):
            load_model_or_skip(hub_model)
        if file_name_match := re.match(r"# (\w+\.py)\n", example.code):
            Path(file_name_match[1]).write_text(example.code)
        elif example.language == "python":
            exec(example.code, {})
        else:
            for line in example.code.splitlines():
                run_command_line(cli, line)


def test_zoo_page_lists_every_model():
    zoo_page = (REPOSITORY / "docs/zoo.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in zoo_page for name in load_model_cards())


def test_tables_match_stored_results(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    for (page, name), expected in manual_tables.format_all_blocks().items():
        assert f"<!-- {name} -->\n{expected}\n<!-- end -->" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "benchmark",
    [pytest.param("simulated.V1-pls", marks=pytest.mark.slow), pytest.param("CoenCagli2015.V1-pls", marks=needs_data)],
)
@pytest.mark.parametrize(
    "model",
    [
        pytest.param(name, marks=pytest.mark.slow) if name.startswith(SLOW_MODELS) else name
        for name in load_model_cards()
    ],
)
def test_stored_results_match_shipped_weights(model, benchmark):
    load_model_or_skip(model)
    (expected,) = [row for row in STORED_ROWS if (row["model"], row["benchmark"]) == (model, benchmark)]
    actual = striate.score(model, benchmark)
    assert (actual.id, actual.layer) == (expected["id"], expected["layer"])
    assert actual.score == pytest.approx(expected["score"], abs=1e-3)
    comparisons = read_json(REPOSITORY / flagships.RESULTS_PATH)["models"].get(model, {})
    if benchmark in comparisons:
        assert comparisons[benchmark]["id"] == actual.id
        assert comparisons[benchmark]["model"] == pytest.approx(actual.raw, abs=1e-3)
