"""The command line's imports, error messages and demo."""

import json
import re

import pytest

import striate
from striate.benchmarks.untrained_baselines import load_baselines
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.utils.storage import read_json
from tests.support.environment import REPOSITORY, needs_brainscore

BENCHMARK = "simulated.V1-pls"


def build_program(command_line, blocked_modules):
    """Return Python code that runs a command, and fails if it imports one of `blocked_modules`."""
    return (
        f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))\n"
        f"sys.argv = {['striate', *command_line.split()]}\n"
        "from striate.cli import main; main()"
    )


def test_score_needs_no_opencv_and_cached_score_needs_no_torch(python):
    command_line = f"score complexcell_mnist {BENCHMARK}"
    for arguments in (f"{command_line} --json", command_line):
        expected = python(build_program(arguments, ["cv2"]))
        assert python(build_program(arguments, ["torch", "brainscore_vision"])) == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [("list", "cnn2_relu_cifar10"), ("--help", "leaderboard"), ("--version", striate.__version__)],
)
def test_informational_command_needs_no_numpy_or_torch(python, command_line, expected):
    assert expected in python(build_program(command_line, ["numpy", "torch", "brainscore_vision"]))


def test_help_does_not_truncate_command_summaries(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli("--help").partition("Commands:")[2]


@needs_brainscore
def test_brainscore_loader_explains_how_to_install_opencv(python):
    program = (
        "import sys; sys.modules['cv2'] = None\n"
        "import striate, brainscore_vision\n"
        "striate.register()\n"
        "try: brainscore_vision.load_model('complexcell_mnist')\n"
        "except ValueError as error: print(error)"
    )
    assert "apt install libgl1" in python(program)


def test_score_json_has_the_public_fields(cli):
    (record,) = json.loads(cli("score", "complexcell_mnist", BENCHMARK, "--json"))
    expected = {"model", "benchmark", "version", "layer", "score", "raw", "ceiling", "error", "details", "provenance"}
    assert expected <= set(record)
    assert record["interval"][0] < record["raw"] < record["interval"][1]


@pytest.mark.parametrize(("kind", "expected_id"), [("models", "complexcell_mnist"), ("benchmarks", BENCHMARK)])
def test_list_json_has_ids(cli, kind, expected_id):
    assert expected_id in [record["id"] for record in json.loads(cli("list", kind, "--json"))]


def test_demo_needs_no_data_and_ends_with_table_report_and_next_command(cli, no_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = cli("demo")
    rows = re.findall(r"(?m)^(\w+-\w+) +([\d.]+) +([\d.]+) +(tuned|held out)", output)
    flagship_results = read_json(REPOSITORY / "docs/results.json")["results"]
    expected = {row["benchmark"]: row["score"] for row in flagship_results if row["model"] == "convnext_cortex"}
    assert len(rows) == 15
    for name, score, control_score, usage in rows:
        assert float(score) == pytest.approx(expected[f"Marques2020_{name}"], abs=2e-3)
        assert float(control_score) == round(load_baselines()[f"Marques2020_{name}"].score, 3)
        assert (usage == "held out") == name.startswith("Schiller1976")
    assert re.search(r"mean of 15 +0.968 +0.630", output)

    report_line, _, next_command = output.splitlines()[-3:]
    assert report_line.endswith(str(tmp_path / "striate-demo.html"))
    assert next_command.endswith("striate leaderboard timm:resnet18.a1_in1k")
    overview, _, rest = (tmp_path / "striate-demo.html").read_text(encoding="utf-8").partition("V1 tuning")
    assert "design was tuned" in overview
    assert "0.329" in overview  # the control's modulation ratio
    assert "<img" in rest


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("score cnn2_divnorm_cifar", "Nearest: cnn2_divnorm_cifar10"),
        ("score pixels Cowley2023.v4", "Nearest: Cowley2023.V4-pls"),
        (f"score cnn2_relu_cifar10 {BENCHMARK} --layer blok1.pool", "Nearest: block1.pool"),
        (f"score timm:resnet18.a1_in1 {BENCHMARK}", "Nearest: resnet18.a1_in1k"),
        (f"score torchvision:resnet19 {BENCHMARK}", "Nearest: resnet18"),
        pytest.param(f"score brainscore:alexnt {BENCHMARK}", "Nearest: alexnet", marks=needs_brainscore),
        (f"score cnn2_relu_cifar10 {BENCHMARK} --layer readout", "10 features that vary"),
        (f"score pixels {BENCHMARK} --metric ridg", "Nearest: ridge"),
        (f"score pixels {BENCHMARK} --device cuda:99 --field-of-view 3", "no device"),
        (f"score pixels {BENCHMARK} --save-units units.txt", "--save-units must end in .csv or .nc"),
        ("score pixels --responses x.npy", "need all of"),
        ("score pixels --degrees 2 --degrees 3", "--degrees was given 2 times"),
        ("score pixels --window early", "--window takes two numbers"),
        ("score pixels Cowley2023.V4-pls", "set STRIATE_DATA"),
        ("score missing.py:build", "does not exist"),
        ("train cnn2_relu", "Nearest: cnn2_relu_cifar10"),
        ("train complexcell_mnist --set epoch=2", "Nearest: epochs"),
        ("list model", "Nearest: models"),
        ("filters cnn2_relu_cifar10 --against-layer block1", "requires --against"),
        ("reproduce complex-cells --data mnist=.", "--data does not apply to complex-cells"),
    ],
)
def test_invalid_input_error_names_the_cause(cli, no_data, command_line, expected):
    assert expected in cli(*command_line.split(), fails=True)


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[:-1000], lambda data: data[:-9] + b"x" * 9, lambda data: b""],
    ids=["truncated", "modified", "empty"],
)
def test_damaged_checkpoint_is_reported(cli, tmp_path, corrupt_bytes):
    path = tmp_path / "model.safetensors"
    path.write_bytes(corrupt_bytes(load_model_cards()["cnn2_relu_cifar10"].weights_path.read_bytes()))
    assert "damaged" in cli("score", path, BENCHMARK, fails=True)
