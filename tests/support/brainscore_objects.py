"""Assemblies, benchmarks and models built from Brain-Score's own classes, as references."""

import functools

import numpy as np

from tests.support.environment import brainscore


def make_assembly(values, ids, prefix="n", strata=4, **extra_coords):
    """Return a (presentation, neuroid) assembly. The sorted `ids` cycle through `strata` values of `object_name`."""
    from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly

    id_ranks = np.unique(ids, return_inverse=True)[1]
    coords = {
        "object_name": ("presentation", [f"object{rank % strata}" for rank in id_ranks]),
        "stimulus_id": ("presentation", list(ids)),
        "neuroid_id": ("neuroid", [f"{prefix}{index}" for index in range(values.shape[1])]),
        "region": ("neuroid", ["V4"] * values.shape[1]),
        "animal": ("neuroid", ["A"] * values.shape[1]),
    }
    return NeuroidAssembly(values, coords=coords | extra_coords, dims=["presentation", "neuroid"])


def make_trial_assembly(trials, ids, **options):
    """Return an assembly with one presentation for each repeat of the (stimuli, units, repeats) `trials`."""
    stimulus_count, unit_count, repeat_count = trials.shape
    rows = trials.transpose(0, 2, 1).reshape(-1, unit_count)
    repetitions = np.tile(np.arange(repeat_count), stimulus_count)
    return make_assembly(rows, np.repeat(ids, repeat_count), repetition=("presentation", repetitions), **options)


def make_stimulus_set(ids, object_names, paths, identifier):
    """Return a `StimulusSet` of the image files `paths`."""
    stimulus_set = brainscore.StimulusSet({"stimulus_id": ids, "object_name": object_names})
    stimulus_set.stimulus_paths = dict(zip(ids, map(str, paths), strict=True))
    stimulus_set.identifier = identifier
    return stimulus_set


def add_time_bin(assembly, start_ms=70, end_ms=170):
    """Return `assembly` with a `time_bin` dimension of length 1."""
    expanded = assembly.expand_dims(time_bin_start=[start_ms], time_bin_end=[end_ms])
    return expanded.stack(time_bin=["time_bin_start", "time_bin_end"])


def make_reference_assemblies(trials, paths, identifier, stratified=False, first_id=0, **coords):
    """Return the assembly of `trials`, and its mean over repeats with a stimulus set. Ids start at `first_id`."""
    from brainscore_vision.benchmark_helpers.neural_common import average_repetition

    ids = [f"{index:05}" for index in range(first_id, first_id + len(paths))]
    repeated = make_trial_assembly(trials, ids, strata=4 if stratified else 1, **coords)
    object_names = repeated["object_name"].values[:: trials.shape[2]]
    averaged = add_time_bin(average_repetition(repeated)).squeeze("time_bin")
    averaged.attrs["stimulus_set"] = make_stimulus_set(ids, object_names, paths, identifier)
    return repeated, averaged


def make_reference_train_test_benchmark(train, test, paths, degrees, metric, subjects=None, **options):
    """Return a `TrainTestNeuralBenchmark` on the trials `train` and `test`. `paths` has the training images first."""
    from brainscore_vision.benchmark_helpers.neural_common import TrainTestNeuralBenchmark

    coords = {} if subjects is None else {"subject": ("neuroid", subjects)}
    _, train_assembly = make_reference_assemblies(train, paths[: len(train)], "stand-in-train", **coords)
    repeated, test_assembly = make_reference_assemblies(
        test, paths[len(train) :], "stand-in-test", first_id=len(train), **coords
    )
    ceiling = functools.cache(lambda: brainscore.load_ceiling("internal_consistency")(repeated))
    return TrainTestNeuralBenchmark(
        "stand-in", ceiling, 1, train_assembly, test_assembly, metric, degrees, 1, "V4", **options
    )


def make_reference_benchmark(trials, paths, degrees, identifier, stratified=False):
    """Return a `NeuralBenchmark` with PLS on the (stimuli, units, repeats) `trials`."""
    from brainscore_vision.benchmark_helpers.neural_common import NeuralBenchmark

    repeated, averaged = make_reference_assemblies(trials, paths, identifier, stratified)
    metric = brainscore.load_metric("pls", crossvalidation_kwargs={} if stratified else {"stratification_coord": None})
    return NeuralBenchmark(
        identifier=identifier,
        version=1,
        assembly=averaged,
        similarity_metric=metric,
        visual_degrees=degrees,
        number_of_trials=1,
        ceiling_func=lambda: brainscore.load_ceiling("internal_consistency")(repeated),
    )


def make_reference_model(module, identifier, layer, degrees, size=32, **normalization):
    """Return a `ModelCommitment` on Brain-Score's `PytorchWrapper`, with every region committed to `layer`."""
    from brainscore_vision.model_helpers.activations.pytorch import PytorchWrapper, load_preprocess_images
    from brainscore_vision.model_helpers.brain_transformation import ModelCommitment

    wrapper = PytorchWrapper(module, lambda paths: load_preprocess_images(paths, size, **normalization), identifier)
    regions = dict.fromkeys(("V1", "V2", "V4", "IT"), layer)
    return ModelCommitment(identifier, wrapper, [layer], region_layer_map=regions, visual_degrees=degrees)


def import_reference_benchmark(reference_benchmark, name="Stand-in"):
    """Return a Brain-Score benchmark object as a striate `Benchmark`."""
    from striate.brainscore.adapters.benchmark_import import import_benchmark

    return import_benchmark(name, reference_benchmark)
