"""striate's benchmarks, run through Brain-Score's interface."""

import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from striate.brainscore.environment import list_registered_names
from tests.support.brainscore_objects import make_reference_model
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_network
from tests.support.synthetic_data import make_textures, simulate_trials

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("registration")]


@pytest.mark.parametrize("benchmark", ["simulated.V1-pls", "Ringach2002.V1-tuning"])
def test_black_box_scores_match_its_network(benchmark, monkeypatch):
    model = striate.Model(create_tiny_network()[:4], striate.Preprocessing(224), 8)
    model.module[0].stride = 16, 16

    def load_reference_model():
        return make_reference_model(model.module, "reference", "3", 8, size=224)

    monkeypatch.setitem(brainscore.model_registry, "reference", load_reference_model)
    monkeypatch.setattr(brainscore, "load_model", lambda name: brainscore.model_registry[name]())
    expected = striate.score(model, benchmark, layer="3")
    actual = brainscore.score("reference", benchmark)
    assert (float(actual), float(actual.ceiling)) == pytest.approx((expected.score, expected.ceiling), abs=1e-3)
    if benchmark.startswith("simulated"):
        result = striate.score("brainscore:reference", benchmark)
        assert result.score == pytest.approx(expected.score, abs=1e-3)
        assert result.id in striate.cite("brainscore:reference").table


def test_brainscore_score_equals_striate_score():
    actual = float(brainscore.score("complexcell_mnist", "simulated.V1-pls"))
    assert actual == striate.score("complexcell_mnist", "simulated.V1-pls").score


def test_every_benchmark_loads_with_its_metadata():
    for name, benchmark in load_catalogue().items():
        identifier = f"striate.{name}" if name in list_registered_names("benchmark") else name
        actual = brainscore.load_benchmark(identifier)
        assert actual.identifier == name
        assert actual.version == benchmark.version
        assert actual.bibtex.count("@") == len(benchmark.citations)


def test_added_benchmark_scores_match_in_both_interfaces():
    images = make_textures(50)
    options = {"region": "V4", "degrees": 4, "offset": (0.5, 0), "unit_labels": {"animal": list("aaabbb")}}
    striate.add_benchmark("Lab.V4-pls", simulate_trials(images), images, **options)
    striate.register()
    direct = striate.score("complexcell_mnist", responses=simulate_trials(images), images=images, **options)
    added = striate.score("complexcell_mnist", "Lab.V4-pls")
    assert float(brainscore.score("complexcell_mnist", "Lab.V4-pls")) == added.score == direct.score
    assert added.details["by_label"] == direct.details["by_label"]
