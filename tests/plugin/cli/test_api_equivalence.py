"""A command and its Python function return equal results."""

import inspect
import json
from dataclasses import asdict

import pytest

import striate
from striate.benchmarks.measurement import convert_to_json
from striate.cli import COMMANDS
from tests.support.environment import needs_data

MODEL = "complexcell_mnist"
OTHER_MODEL = "complexcell_mnist_movies"
BENCHMARK = "simulated.V1-pls"

# Parameters that select the output format, or that a command converts into a MODEL name or a recipe setting.
COMMAND_ONLY_PARAMETERS = {
    "score": {"benchmarks"},
    "compare": {"layer", "control"},  # keywords of compare_conditions
    "leaderboard": {"weights", "size"},
    "layers": {"weights", "size", "pool"},
    "export": {"weights", "size"},
    "map": {"models"},
    "train": {"seed"},
    "retrofit": {"seed"},
    "plot": {"layer", "benchmark", "image", "unit", "width", "control", "field_of_view", "seed"},  # in **options
    "filters": {"against", "against_layer", "output", "overwrite"},
    "cite": {"only", "output", "overwrite"},
}


def parse_json_output(cli, command_line):
    return json.loads(cli(*command_line.split(), "--json"))


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("shared_cache")


@pytest.fixture(autouse=True)
def cache(shared_cache, monkeypatch):
    """Reuse measurements between tests. The interfaces must still agree on what to request."""
    monkeypatch.setenv("STRIATE_CACHE", str(shared_cache))


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"demo"}))
def test_each_flag_is_a_keyword_of_the_public_function(command):
    function_names = {
        "list": "list_catalogue",
        "fit": "fit_encoding_model",
        "tuning": "measure_tuning",
        "doctor": "diagnose_installation",
    }
    function_name = function_names.get(command, command.replace("-", "_"))
    function_parameters = inspect.signature(getattr(striate, function_name)).parameters
    flags = {
        name
        for name, parameter in inspect.signature(COMMANDS[command]).parameters.items()
        if parameter.default is not parameter.empty
    }
    assert flags - {"json", *COMMAND_ONLY_PARAMETERS.get(command, ())} <= set(function_parameters)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        pytest.param("--control --seed 3", {"control": True, "seed": 3}, marks=needs_data),
        pytest.param("--untrained --control", {"untrained": True, "control": True}, marks=needs_data),
        ("--metric RIDGE,rdm", {"metric": ["RIDGE", "rdm"]}),
        ("--layer cells,flatten --field-of-view 4", {"layer": ["cells", "flatten"], "field_of_view": 4}),
    ],
)
def test_score_matches(cli, flags, options):
    actual = parse_json_output(cli, f"score {MODEL},{OTHER_MODEL} {BENCHMARK} {flags}")
    assert actual == [result.to_dict() for result in striate.score([MODEL, OTHER_MODEL], BENCHMARK, **options)]


@needs_data
def test_score_gives_each_model_a_control(cli):
    records = parse_json_output(cli, f"score {MODEL},{OTHER_MODEL} {BENCHMARK} --control --seed 3")
    expected = [MODEL, OTHER_MODEL, f"{MODEL} (untrained, seed 3)", f"{OTHER_MODEL} (untrained, seed 3)"]
    assert [record["model"] for record in records] == expected


def test_score_table_shows_the_pixel_baseline(cli):
    _, baseline = striate.score(MODEL, BENCHMARK, pixel_baseline=True)
    (row,) = [line for line in cli("score", MODEL, BENCHMARK).splitlines() if "pixels (baseline)" in line]
    assert baseline.id in row


@pytest.mark.parametrize("keyword", ["save_units", "save_predictions"])
def test_saved_table_matches(cli, tmp_path, keyword):
    cli("score", MODEL, BENCHMARK, f"--{keyword.replace('_', '-')}", tmp_path / "actual.csv")
    striate.score(MODEL, BENCHMARK, **{keyword: tmp_path / "expected.csv"})
    assert (tmp_path / "actual.csv").read_text() == (tmp_path / "expected.csv").read_text()


@pytest.mark.parametrize(
    ("b", "flags"), [(OTHER_MODEL, ""), pytest.param("untrained", "", marks=needs_data), (OTHER_MODEL, "--unique")]
)
def test_compare_matches(cli, b, flags):
    actual = parse_json_output(cli, f"compare {MODEL} {b} {BENCHMARK} {flags}")
    expected = striate.compare(MODEL, b, BENCHMARK, unique=bool(flags))
    assert actual == convert_to_json([asdict(comparison) for comparison in expected])


@pytest.mark.parametrize("kind", ["models", "benchmarks", "recipes", "results"])
def test_list_matches(cli, kind):
    assert parse_json_output(cli, f"list {kind}") == convert_to_json(striate.list_catalogue(kind))


def test_layers_match(cli):
    assert parse_json_output(cli, "layers pixels --size 16") == striate.layers("pixels@16px")


def test_citation_matches(cli):
    striate.score(MODEL, BENCHMARK)
    assert cli("cite", MODEL, BENCHMARK) == f"{striate.cite(MODEL, BENCHMARK)}\n"


@needs_data
def test_layer_maps_match(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))  # a new layer map would supersede the shared results
    actual = parse_json_output(cli, f"map {MODEL} {OTHER_MODEL} --field-of-view 8")
    expected = striate.map([MODEL, OTHER_MODEL], field_of_view=8)
    assert actual == convert_to_json([layer_map.to_dict() for layer_map in expected])
