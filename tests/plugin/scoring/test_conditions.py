"""Named conditions: the shared layer and field of view, the statistics, the stored results and the command."""

import json
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import striate
from scripts.false_positive_simulation import measure_rejection_rates, simulate_accuracy
from striate.scoring.condition_statistics import ConditionScores, build_comparison_data
from striate.scoring.job_queue import JobQueue
from striate.scoring.layer_map import LayerMap, RegionAssignment, merge_layer_maps, save_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.scoring.shared_layers import select_field_of_view
from striate.scoring.stored_conditions import compare_stored_conditions
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.synthetic_data import make_textures

IMAGES = make_textures(24)
RESPONSES = np.random.default_rng(0).normal(size=(24, 6))
SIMULATED = "simulated.V1-pls"
PUBLIC = "Public.V1-pls"
# Two of three seeds prefer layer 1, and their mean prefers layer 3.
SEED_SCORES = [{"1": 0.31, "3": 0.3}, {"1": 0.31, "3": 0.3}, {"1": 0.1, "3": 0.4}]
SCRIPT = """
import striate
from torch import nn

def build():
    network = nn.Sequential(
        nn.Conv2d(3, 6, 5, 2, 2), nn.ReLU(), nn.Conv2d(6, 8, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)
    )
    return striate.Model(network, striate.Preprocessing(32), 4)
"""


def build_map(scores_by_region, degrees=4.0, candidates=("1", "3")):
    regions = {}
    for region, scores in scores_by_region.items():
        regions[region] = RegionAssignment(max(scores, key=lambda layer: scores[layer] or 0), PUBLIC, scores)
    return LayerMap("model", None, degrees, list(candidates), regions)


def store_maps(models, seed_scores):
    for model, scores in zip(models, seed_scores, strict=True):
        save_layer_map(ModelHandle(model), build_map({"V1": scores}))
    return models


def create_benchmark(region="V1"):
    return striate.recordings(RESPONSES, images=IMAGES, region=region, degrees=4, axes="stimuli,units")


@pytest.fixture
def conditions():
    return {
        "Deep": store_maps([create_tiny_model(seed) for seed in range(3)], SEED_SCORES),
        "Shallow": store_maps([create_tiny_model(seed) for seed in range(3, 5)], SEED_SCORES[:2]),
    }


@pytest.fixture
def checkpoint_arguments(tmp_path, monkeypatch):
    """Return two NAME=MODELS arguments, whose file names have no training order."""
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(SCRIPT)
    names = ["deep_a", "deep_b", "deep_c", "shallow_a", "shallow_b"]
    for seed, name in enumerate(names):
        torch.save(create_tiny_network(seed).state_dict(), f"{name}.pt")
    store_maps([f"net.py:build+{name}.pt" for name in names], SEED_SCORES + SEED_SCORES[:2])
    return ["Deep=net.py:build+deep*.pt", "Shallow=net.py:build+shallow_a.pt,net.py:build+shallow_b.pt"]


def test_merged_map_skips_layers_that_one_seed_cannot_score():
    layer_maps = [build_map({"V1": {"1": 0.1, "3": 0.9}}), build_map({"V1": {"1": 0.2, "3": None}})]
    assert merge_layer_maps(layer_maps, ["V1"]).layers == {"V1": "1"}


def test_merged_map_interpolates_v2_between_the_shared_layers():
    layer_maps = []
    for v4_scores in ({"b": 0.5, "e": 0.4}, {"b": 0.1, "e": 0.5}):
        layer_map = build_map({"V1": {"a": 0.5}, "V4": v4_scores}, candidates="abcde")
        layer_map.regions["V2"] = RegionAssignment("a", benchmark=None)
        layer_maps.append(layer_map)
    assert merge_layer_maps(layer_maps, ["V2", "V4"]).layers == {"V2": "c", "V4": "e"}


def test_layer_map_has_a_short_representation():
    assert repr(build_map({"V1": SEED_SCORES[0], "V4": SEED_SCORES[2]})) == "<LayerMap of model at 4°: V1 1, V4 3>"


def test_seeds_of_different_architectures_are_rejected():
    layer_maps = [build_map({"V1": {"1": 0.1}}), build_map({"V1": {"1": 0.1}}, candidates=["1"])]
    with pytest.raises(striate.StriateError, match="must have the same layers"):
        merge_layer_maps(layer_maps, ["V1"])


def test_field_of_view_maximizes_the_mean_over_conditions():
    handles = [ModelHandle(create_tiny_model(seed, degrees=None)) for seed in range(4)]
    all_scores = (
        [{"2": 0.3, "4": 0.2, "8": 0.9}] + 2 * [{"2": 0.3, "4": 0.2, "8": None}] + [{"2": 0.1, "4": 0.3, "8": 0}]
    )
    for handle, scores, degrees in zip(handles, all_scores, (8.0, 2.0, 2.0, 4.0), strict=True):
        save_layer_map(handle, replace(build_map({}, degrees), field_of_view_scores=scores))
    assert select_field_of_view([handles]) == [2]
    assert select_field_of_view([handles[:3], handles[3:]]) == [4]
    assert select_field_of_view([handles, [ModelHandle(create_tiny_model(degrees=6))]]) == [6]


def test_seeds_share_the_layer_with_the_highest_mean(conditions):
    benchmark = create_benchmark()
    comparison = striate.compare_conditions(conditions, benchmark, metric="rdm")
    assert [(scores.layer, scores.selection_benchmark) for scores in comparison.scores] == [
        ("3", PUBLIC),
        ("1", PUBLIC),
    ]
    expected = [result.raw for result in striate.score(conditions["Deep"], benchmark, "3", metric="rdm")]
    assert comparison.scores[0].raw_values == expected
    assert comparison.scores[0].raw_sd == pytest.approx(np.std(expected, ddof=1))
    assert comparison.to_pandas("seeds")["condition"].tolist() == 3 * ["Deep"] + 2 * ["Shallow"]
    assert "Shallow" in comparison.to_latex()
    assert comparison.notes == []

    stored = compare_stored_conditions(conditions)  # the call of `score` replaced the requests of Deep
    assert stored.results[0].caveats == comparison.results[0].caveats
    assert stored.to_pandas().equals(comparison.to_pandas())
    assert [scores.selection_benchmark for scores in stored.scores] == [PUBLIC, PUBLIC]


def test_stored_results_at_each_seeds_own_layer_are_not_compared(conditions):
    striate.score([*conditions["Deep"], *conditions["Shallow"]], create_benchmark(), metric="rdm")
    with pytest.raises(striate.StriateError, match="Run `striate compare`"):
        compare_stored_conditions(conditions)


def test_options_apply_by_condition(conditions):
    comparison = striate.compare_conditions(
        conditions,
        create_benchmark(),
        {"Deep": "0"},
        metric="rdm",
        preprocess={"Deep": striate.Preprocessing(32, (0.3,) * 3)},
    )
    assert [scores.layer for scores in comparison.scores] == ["0", "1"]
    deep, shallow = (scores.results[0].provenance["preprocessing"] for scores in comparison.scores)
    assert deep != shallow


@pytest.mark.slow
def test_controls_are_scored_and_not_tested(conditions):
    comparison = striate.compare_conditions(conditions, create_benchmark(), "1", metric="rdm", control=True)
    assert [result.provenance["untrained_seed"] for result in comparison.scores[0].controls] == [0, 1, 2]
    assert len(comparison.pairs) == 1
    assert compare_stored_conditions(conditions, layers=["1"]).scores[0].controls == comparison.scores[0].controls


def test_mixed_architectures_are_stated():
    models = [create_tiny_model(0), create_tiny_model(1)]
    models[1].module[3] = torch.nn.Tanh()
    comparison = striate.compare_conditions({"Mixed": models}, create_benchmark(), "1", metric="rdm")
    assert comparison.notes == ["The models of Mixed differ in architecture, yet are treated as seeds of one."]


def test_nested_selection_is_kept_where_no_public_benchmark_exists(conditions):
    conditions = {"Shallow": conditions["Shallow"]}
    comparison = striate.compare_conditions(conditions, create_benchmark("LGN"), metric="ridge")
    assert "selected within each split" in comparison.notes[0]
    assert compare_stored_conditions(conditions).results == comparison.results


def test_different_resolutions_are_stated():
    conditions = {"Small": "pixels@16px", "Large": "pixels@32px"}
    comparison = striate.compare_conditions(conditions, create_benchmark(), "pixels", metric="rdm", field_of_view=4)
    assert "pixels per degree (Small: 4°, 4 px/°; Large: 4°, 8 px/°)" in comparison.notes[0]


@pytest.mark.parametrize(
    ("degrees", "options", "message"),
    [
        (2, {}, "their models have 2° and 4°"),
        (4, {"layer": {"b": "1"}}, "condition in `layer`"),
        (4, {"layer": ["1"]}, "one value"),
    ],
)
def test_invalid_options_raise(degrees, options, message):
    with pytest.raises(striate.StriateError, match=message):
        striate.compare_conditions(
            {"A": create_tiny_model(0), "B": create_tiny_model(1, degrees)}, SIMULATED, **options
        )


def test_pairs_match_welchs_test_and_holms_formula():
    template = replace(striate.score(create_tiny_model(), create_benchmark(), "1", metric="rdm"), read_evidence=dict)
    values = {"A": [0.5, 0.56, 0.52], "B": [0.45, 0.41, 0.49], "C": [0.3, 0.33, 0.31]}
    scores = [
        ConditionScores(condition=name, benchmark="V1", results=[replace(template, raw=raw) for raw in raw_values])
        for name, raw_values in values.items()
    ]
    table = build_comparison_data(scores).to_pandas()
    assert list(table) == ["benchmark", "a", "b", "difference", "low", "high", "p_value", "p_holm"]
    assert list(table["a"] + table["b"]) == ["AB", "AC", "BC"]
    p_values = [stats.ttest_ind(values[a], values[b], equal_var=False).pvalue for a, b in ("AB", "AC", "BC")]
    assert list(table["p_value"]) == pytest.approx(p_values)
    assert list(table["p_holm"]) == pytest.approx([p_values[0], 3 * p_values[1], 2 * p_values[2]])
    assert scores[0].compute_interval() == pytest.approx(stats.ttest_1samp(values["A"], 0).confidence_interval())


def test_false_positive_rate_is_controlled_with_three_seeds_and_three_conditions():
    simulate = partial(simulate_accuracy, seed_std=0.02, condition_std=1, image_count=100)
    rate, naive_rate = measure_rejection_rates(simulate, experiment_count=40)
    assert rate <= 0.1  # the 95th percentile of a binomial proportion with p = 0.05 and n = 40
    assert naive_rate > 0.3
    power, _ = measure_rejection_rates(partial(simulate, effect=1), experiment_count=5)
    assert power >= 0.8


def test_compare_shares_layers_and_converts_to_pandas(conditions):
    differences = striate.compare(conditions["Deep"], conditions["Shallow"], SIMULATED, metric="rdm")
    assert isinstance(differences, list)
    (row,) = differences.to_pandas().itertuples()
    assert (row.layer_a, row.layer_b, row.low) == ("3", "1", differences[0].interval[0])
    assert "<table" in differences._repr_html_()
    assert len(repr(differences[0])) < 100


@pytest.mark.slow
def test_command_matches_python_and_keeps_default_results(cli, checkpoint_arguments):
    default_result = striate.score("net.py:build+deep_a.pt", SIMULATED)
    record = json.loads(cli("compare", *checkpoint_arguments, SIMULATED, "--json"))
    weights = {"Deep": "deep*.pt", "Shallow": "shallow*.pt"}
    expected = striate.compare_conditions(dict.fromkeys(weights, "net.py:build"), SIMULATED, weights=weights)
    assert record == expected.to_dict()
    assert default_result in striate.stored("net.py:build+deep_a.pt")
    rows = [line.split()[:3] for line in cli("compare", *checkpoint_arguments, SIMULATED).splitlines()]
    assert ["Deep", "3", "3"] in rows
    assert ["Shallow", "2", "1"] in rows


@pytest.mark.slow
def test_sweep_scores_conditions_at_their_shared_layers(checkpoint_arguments, monkeypatch):
    def run_in_process(_, functions):
        for key, function in functions.items():
            yield key, pickle.loads(pickle.dumps(function))()

    monkeypatch.setattr(JobQueue, "run_jobs", run_in_process)
    outcome = striate.sweep(checkpoint_arguments, [SIMULATED])
    expected = striate.compare_conditions(checkpoint_arguments, SIMULATED)
    assert outcome.comparison.to_dict() == expected.to_dict()
    summary = json.loads(Path("sweep/results.json").read_text())
    assert summary["conditions"]["Deep"] == [result.id for result in expected.scores[0].results]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("A=pixels complexcell_mnist", "requires a name"),
        ("A=pixels B=pixels --unique", "require A B"),
        ("A=pixels --layer C=pixels", "condition in --layer"),
        ("pixels", "two models"),
    ],
)
def test_invalid_command_lines_raise(cli, arguments, message):
    assert message in cli("compare", *arguments.split(), fails=True)
