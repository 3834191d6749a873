"""The objects that the public functions return have short representations."""

import striate
from striate.benchmarks.catalogue import find_benchmark
from tests.support.synthetic_data import make_textures, simulate_trials


def test_model_repr_omits_the_layers():
    model = striate.Model(striate.load_model("cnn2_relu_cifar10"), striate.Preprocessing(32), 2, "small")
    assert repr(model) == "<Model small, 32 px, 2°>"


def test_benchmark_repr_omits_the_data():
    images = make_textures(40)
    benchmark = striate.recordings(simulate_trials(images), images, region="V4", degrees=4, image_order="natural")
    assert repr(benchmark) == "<Benchmark recordings.V4-pls, version 1: own recordings>"
    assert len(repr(find_benchmark("simulated.V1-pls"))) < 100
