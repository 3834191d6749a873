"""The scores and ceilings of the Marques2020 benchmarks match Brain-Score's."""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import striate
from striate.benchmarks.catalogue import load_experiment
from striate.benchmarks.tuning.marques import stimuli
from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS
from tests.support import reference_gratings
from tests.support.brainscore_objects import make_assembly
from tests.support.environment import brainscore, needs_brainscore, needs_opencv
from tests.support.gabor_cells import create_source


@needs_brainscore
def test_ceilings_match_the_values_in_brainscores_tests():
    source_code = (Path(brainscore.__file__).parent / "benchmarks/marques2020/test.py").read_text()
    matches = re.findall(r"'(Marques2020_[\w-]+)',\s*approx\(([\d.]+)", source_code)
    reference_ceilings = dict(reversed(matches))  # a benchmark's first value is its ceiling
    benchmarks = [benchmark for benchmark in MARQUES_BENCHMARKS if benchmark.id in reference_ceilings]
    assert len(benchmarks) >= 14
    for benchmark in benchmarks:
        expected = float(reference_ceilings[benchmark.id])
        assert load_experiment(benchmark).compute_ceiling() == pytest.approx(expected, abs=0.005), benchmark.id


@needs_opencv
@pytest.mark.filterwarnings("ignore")
def test_scores_match_brainscores_implementation(small_model, monkeypatch):
    from brainscore_vision.benchmark_helpers import properties_common

    source = create_source(small_model)

    @cache
    def record_responses(set_name):
        """Return the uncropped forward pass at the 6 × 6 positions around the gratings' centre."""
        gratings = reference_gratings.GRATING_SETS.get(set_name, [stimuli.BLANK])
        image_loaders = stimuli.create_stimuli(gratings).render(source.degrees)
        batches = []
        source.record(image_loaders, ["2"], lambda _, maps: batches.append(maps[..., 11:17, 11:17].clone()))
        return torch.cat(batches).flatten(1).numpy()

    def record_assembly(_model, set_name, _trial_count):
        columns = zip(reference_gratings.PARAMETER_NAMES, reference_gratings.load_parameters()[set_name].T, strict=True)
        coords = {name: ("presentation", column) for name, column in columns}
        responses = record_responses(set_name).copy()
        return make_assembly(responses, range(len(responses)), **coords)

    monkeypatch.setattr(properties_common, "record_from_model", record_assembly)
    reference_model = SimpleNamespace(identifier=f"small-model-{id(source)}", start_recording=lambda *_, **__: None)
    np.random.seed(0)
    for benchmark, actual in zip(MARQUES_BENCHMARKS, striate.score(small_model, MARQUES_BENCHMARKS, "2"), strict=True):
        reference = reference_gratings.load_reference_benchmark(benchmark)(reference_model)
        assert actual.details["units"] > 20
        assert actual.score == pytest.approx(float(reference), abs=0.01), benchmark.id
