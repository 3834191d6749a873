"""The stored untrained controls are current, and appear only beside results that they apply to."""

import re

import striate
from striate.benchmarks.catalogue import list_routine_benchmarks, load_catalogue
from striate.benchmarks.untrained_baselines import load_baselines

BENCHMARK_ID = "simulated.V1-pls"
MODEL_NAME = "cnn2_relu_cifar10"


def test_routine_benchmarks_have_a_control_of_the_current_version():
    families = ("neural", "marques", "tuning", "behavior")
    benchmarks = [benchmark for benchmark in list_routine_benchmarks() if benchmark.family in families]
    assert len(benchmarks) > 35
    for benchmark in benchmarks:
        assert load_baselines()[benchmark.id].version == benchmark.version


def test_small_model_is_shown_with_its_own_control(cli):
    stored_control = load_baselines()[BENCHMARK_ID]
    assert load_catalogue()[BENCHMARK_ID].version == stored_control.version
    output = cli("score", MODEL_NAME, BENCHMARK_ID, "--layer", "block1.pool", "--control")
    assert stored_control.network not in output
    expected = striate.score(MODEL_NAME, BENCHMARK_ID, "block1.pool", untrained=True)
    assert re.search(rf"untrained, seed 0\) +block1.pool +{expected.score:.3f}", output)


def test_result_with_another_metric_has_no_stored_control():
    assert striate.score(MODEL_NAME, BENCHMARK_ID, "block1.pool", metric="rdm").untrained is None
