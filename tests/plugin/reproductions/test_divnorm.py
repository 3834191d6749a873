"""`striate reproduce divnorm`."""

from pathlib import Path

import pytest

from striate.model_zoo.training.recipe import list_recipe_names, load_recipe
from striate.model_zoo.utils.storage import read_json, write_json
from striate.reproductions import divnorm, divnorm_analyses
from tests.support.training_data import save_brightness_classes

RESULTS_PATH = Path(__file__).parents[3] / "docs/studies/divnorm/results.json"
ROWS = [row for rows in divnorm.EXPERIMENTS.values() for row in rows]


def test_each_row_is_built_in_recipe():
    # test_convnets.py builds the network of each built-in recipe.
    assert {row.name for row in ROWS} <= set(list_recipe_names())


def test_recipes_have_settings_of_published_runs():
    expected = {run_key: record["recipe"] for run_key, record in read_json(RESULTS_PATH)["runs"].items()}
    keys = {
        row.get_run_key(seed): row.build_recipe(seed, quick=False).key for row in ROWS for seed in range(row.seed_count)
    }
    assert {run_key: keys[run_key] for run_key in expected} == expected


@pytest.mark.parametrize("variant", ["relu", "relu_miller", "relu_divnorm", "relu_divnorm_nobn", "divnorm"])
def test_released_recipe_is_full_length_and_has_layers_of_its_variant(variant):
    recipe = load_recipe(f"alexnet_{variant}_cifar100_released")
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate, recipe.nesterov) == (90, 128, 0.05, True)
    base_arguments = load_recipe(f"alexnet_{variant}_cifar100").model
    for name in ("relu", "divnorm", "batch_norm", "kind", "channels", "hidden"):
        assert recipe.model.get(name) == base_arguments.get(name)


def test_stored_runs_suffice_for_tables_and_figures(simulated_runs, tmp_path):
    write_json(tmp_path / "results.json", {"quick": False, "runs": simulated_runs})
    tables = divnorm.reproduce(tmp_path)
    assert [row[0] for row in tables[-1].rows] == ["fog", "snow", divnorm_analyses.MEAN_CORRUPTION_LABEL]
    assert len(tables) == len(divnorm.EXPERIMENTS) + 4
    assert {path.name for path in tmp_path.glob("*.png")} == {"brain.png", "grouping.png", "corruptions.png"}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The arguments of a quick reproduction of two rows, with data for only the first."""
    rows = [divnorm.Row("vit_divnorm_cifar10", "50.0"), divnorm.Row("alexnet_relu_tiny")]
    monkeypatch.setattr(divnorm, "EXPERIMENTS", {"rows": rows})
    data_directory = save_brightness_classes(tmp_path / "data")
    return ["reproduce", "divnorm", "--folder", tmp_path / "runs", "--quick", "--data", f"cifar10={data_directory}"]


def test_rows_show_status_and_completed_run_is_not_repeated(command, cli, monkeypatch):
    output = cli(*command)
    trained_row, skipped_row = output.splitlines()[3:5]
    assert "50.0" in trained_row
    assert "shortened" in trained_row
    assert "not run" in skipped_row
    monkeypatch.setattr(divnorm._Study, "run_recipe", lambda *_: pytest.fail("a completed run was repeated"))
    assert cli(*command) == output
