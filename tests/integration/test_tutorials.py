"""The tutorials and the gallery: their code runs, and prints the numbers that the pages show."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

from scripts import tutorial_inputs, tutorials
from scripts.tutorials import PAGES, PICTURE_DIRECTORY, PICTURE_PATTERN, parse_examples, run_example
from striate import cli
from striate.reporting.plots import list_plot_functions
from tests.support.environment import load_model_or_skip, needs_cue_conflict, needs_data, needs_opencv
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

HUB_MODEL = "timm:resnet18.a1_in1k"
DECIMAL_PATTERN = re.compile(r"(?<![\w.])-?\d+\.\d+(?!\.?\d)")
SCORE_TOLERANCE = 0.002
TRAINING_TOLERANCE = 0.02  # training amplifies the differences in rounding between processors
MAX_PICTURE_BYTES = 1_500_000
SMALL_BENCHMARK = "simulated.V1-pls --layer pool --field-of-view 2"  # a layer search needs the recordings

# For each tutorial, the replacements in its code that make it run in seconds, without downloads.
SMALL_SIZE_REPLACEMENTS = {
    "hub-model": {HUB_MODEL: "cnn2_divnorm_cifar10"},
    "own-network": {
        '"mnist"': '"folder"',
        "settings=settings": 'data="digits", settings=settings',
        "epochs = 1": "batch_size = 8",
        "range(3)": "range(2)",
        "-b MNIST-top1 -b CoenCagli2015.V1-pls -b physiology-cross_orientation_index": f"-b {SMALL_BENCHMARK}",
        "MNIST-top1 CoenCagli2015.V1-pls physiology-cross_orientation_index": SMALL_BENCHMARK,
        "striate cite": "striate cite --layer pool",
    },
    "own-recordings": {HUB_MODEL: "cnn2_relu_cifar10", "layer3.1": "block2.pool"},
}


def read_page(name):
    return PAGES[name].read_text(encoding="utf-8")


def list_commands(name):
    return [arguments for example in parse_examples(read_page(name)) for arguments in example.commands]


def parse_decimals(text):
    return [float(number) for number in DECIMAL_PATTERN.findall(text.replace("−", "-"))]


def assert_pictures_were_written(name):
    for picture_name in PICTURE_PATTERN.findall(read_page(name)):
        with Image.open(picture_name) as picture:
            assert np.asarray(picture.convert("L")).std() > 0


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_small_inputs():
    images = make_textures(40)
    save_images(images, Path("stimuli"))
    shutil.make_archive("stimuli", "zip", "stimuli")
    np.save("responses.npy", simulate_trials(images).swapaxes(0, 1))
    Path("leaderboard.csv").write_text("model_name,average_vision,Marques2020_Ringach2002-max_dc\nalexnet,0.3,0.9\n")
    for digit in range(10):
        for split in ("train", "test"):
            save_images(make_textures(4, seed=digit), Path("digits", split, str(digit)))


@pytest.mark.parametrize("name", SMALL_SIZE_REPLACEMENTS)
def test_tutorial_runs_at_small_size(name, no_data):
    create_small_inputs()
    replacements = SMALL_SIZE_REPLACEMENTS[name]
    assert all(old_text in read_page(name) for old_text in replacements)
    for example in parse_examples(read_page(name)):
        code = example.code
        if code.startswith(("striate map", "striate export")):  # these need the recordings and Brain-Score
            continue
        for old_text, new_text in replacements.items():
            code = code.replace(old_text, new_text)
        stdout = run_example(replace(example, code=code))
        assert stdout or example.output is None
    assert_pictures_were_written(name)


def run_at_full_size(name, tolerance):
    tutorial_inputs.create_inputs(name)
    for example in parse_examples(read_page(name)):
        stdout = run_example(example)
        if example.output is not None:
            assert parse_decimals(stdout) == pytest.approx(parse_decimals(example.output), abs=tolerance), stdout
    assert_pictures_were_written(name)


@pytest.mark.slow
def test_first_score_prints_documented_numbers(no_data):
    run_at_full_size("index", SCORE_TOLERANCE)


@pytest.mark.slow
@needs_opencv
@needs_cue_conflict
def test_hub_model_tutorial_prints_documented_numbers():
    load_model_or_skip(HUB_MODEL)
    run_at_full_size("hub-model", SCORE_TOLERANCE)


@pytest.mark.slow
@needs_data
def test_own_network_tutorial_prints_documented_numbers():
    run_at_full_size("own-network", TRAINING_TOLERANCE)


@pytest.mark.slow
@needs_data
def test_own_recordings_tutorial_prints_documented_numbers():
    load_model_or_skip(HUB_MODEL)
    run_at_full_size("own-recordings", SCORE_TOLERANCE)


@pytest.mark.slow
@needs_cue_conflict
def test_gallery_commands_write_every_picture():
    load_model_or_skip(HUB_MODEL)
    for name in ("own-network", "own-recordings"):
        tutorial_inputs.create_inputs(name)
        for example in parse_examples(read_page(name)):
            run_example(example)
    for picture_path in Path().glob("*.png"):
        picture_path.unlink()
    run_at_full_size("gallery", SCORE_TOLERANCE)


@pytest.mark.parametrize("name", PAGES)
def test_commands_have_valid_options(name):
    for _, command_name, *arguments in list_commands(name):
        command = typer.main.get_group(cli._build_app(command_name)).commands[command_name]
        assert command.make_context(command_name, arguments).args == []


@pytest.mark.parametrize("name", PAGES)
def test_scores_in_prose_appear_in_the_output(name):
    text = read_page(name)
    outputs = "".join(example.output or "" for example in parse_examples(text))
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    assert [number for number in re.findall(r"\b\d\.\d{3}\b", prose) if number not in outputs] == []


def test_gallery_has_every_plot_kind():
    text = read_page("gallery")
    kinds = re.findall(r"(?m)^### `(.*)`$", text)
    assert sorted(kinds) == sorted(list_plot_functions())
    assert [arguments[:3] for arguments in list_commands("gallery")] == [["striate", "plot", kind] for kind in kinds]
    assert PICTURE_PATTERN.findall(text) == [f"{kind}.png" for kind in kinds]


def test_picture_directory_is_small_and_has_no_unused_file():
    expected = {picture_name for name in PAGES for picture_name in PICTURE_PATTERN.findall(read_page(name))}
    assert {path.name for path in PICTURE_DIRECTORY.iterdir()} == expected
    assert sum(path.stat().st_size for path in PICTURE_DIRECTORY.iterdir()) < MAX_PICTURE_BYTES


def test_only_output_blocks_are_replaced():
    template = (
        "```python\nprint(2 + 2, ' ')\n```\n\n```text\n{}```\n\nProse.\n\n```text\nunrelated\n```\n\n"
        "<!-- not run: fails -->\n```python\n1 / 0\n```\n\n```python\nprint('not shown')\n```\n"
    )
    assert tutorials.replace_outputs(template.format("5\n")) == template.format("4\n")


def test_failed_command_raises_its_error():
    with pytest.raises(RuntimeError, match="striate plot filter pixels failed: .*Nearest: filters"):
        tutorials.replace_outputs("```sh\nstriate plot filter \\\n    pixels\n```\n")
