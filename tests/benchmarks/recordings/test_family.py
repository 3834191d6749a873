"""Several sessions, a fixed split and dissimilarities, from the files to the score, in every command."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import striate
from striate.benchmarks.recordings.family import RecordingsFamily
from tests.support.brainscore_objects import make_reference_model, make_reference_train_test_benchmark
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.recordings import make_long_table, score_tiny_model
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

IMAGES = make_textures(90)
IMAGE_NAMES = np.array([f"{number}.png" for number in range(1, 91)])
TRIALS = simulate_trials(IMAGES, unit_count=30, repeat_count=4).round(4)
SESSIONS = {"ann": (slice(0, 60), slice(0, 12)), "bo": (slice(40, 90), slice(12, 30))}  # images and units
SUBJECT_PAIRS = np.array([pdist(TRIALS[..., repeat], "correlation") for repeat in range(4)])
RELU_MODEL, DIVNORM_MODEL = "cnn2_relu_cifar10", "cnn2_divnorm_cifar10"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("experiments")
    save_images(IMAGES, directory / "images")
    (directory / "sessions").mkdir()
    tables = []
    for name, (rows, units) in SESSIONS.items():
        trials = TRIALS[rows, units]
        labels = {"image": IMAGE_NAMES[rows], "unit": range(trials.shape[1])}
        np.savez(directory / "sessions" / f"{name}.npz", responses=trials, **labels)
        tables.append(make_long_table(trials, **labels, repeat=range(4)).assign(monkey=name))
    pd.concat(tables).to_csv(directory / "long.csv", index=False)
    np.savez(directory / "means.npz", responses=TRIALS.mean(-1), split=np.where(np.arange(90) < 70, "train", "test"))
    binned = TRIALS[..., None] * np.array([0, 1, 1]) + np.random.default_rng(0).normal(size=(*TRIALS.shape, 3))
    np.savez(directory / "binned.npz", responses=binned, time=[0, 50, 100], unit=range(30))
    np.save(directory / "rdm.npy", SUBJECT_PAIRS)
    return directory


@pytest.mark.parametrize(("layer", "metric"), [("1", "pls"), (None, "ridge"), ("1", "rdm"), ("5", "ridgecv")])
def test_pooled_score_is_mean_of_independent_session_scores(directory, layer, metric):
    options = {"images": directory / "images", "layer": layer, "metric": metric}
    separate = {name: score_tiny_model(directory / "sessions" / f"{name}.npz", **options) for name in SESSIONS}
    for source in (directory / "sessions", sorted((directory / "sessions").iterdir()), directory / "long.csv"):
        pooled = score_tiny_model(source, **options)
        assert pooled.raw == pytest.approx(np.mean([result.raw for result in separate.values()]), abs=1e-6)
        assert pooled.score == pytest.approx(np.mean([result.score for result in separate.values()]), abs=1e-6)
        for name, result in separate.items():
            assert pooled.details["by_session"][name]["interval"] == pytest.approx(result.interval, abs=1e-4)


def test_sessions_share_one_forward_pass(directory):
    model = create_tiny_model()
    batch_sizes = []
    model.module[0].register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    score_tiny_model(directory / "sessions", directory / "images", model=model)
    assert sum(size for size in batch_sizes if size > 5) == 90


def test_to_xarray_separates_sessions(directory):
    result = score_tiny_model(directory / "sessions", directory / "images")
    units = result.to_xarray()
    bo = units.isel(unit=units["session"].values == "bo")
    assert np.median(bo["r_per_split"], axis=1).mean() == pytest.approx(result.details["by_session"]["bo"]["raw"])
    assert set(bo.dropna("presentation")["stimulus"].values) <= set(IMAGE_NAMES[40:])


def test_duplicated_session_does_not_narrow_interval():
    once, twice = (score_tiny_model(source, IMAGES, metric="rdm") for source in (TRIALS, {"a": TRIALS, "b": TRIALS}))
    assert twice.interval == pytest.approx(once.interval)


@needs_opencv
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("metric", ["pls", "ridgecv"])
def test_fixed_split_equals_brainscore_train_test_benchmark(directory, metric):
    trials = TRIALS.copy()
    trials[:70, :, 1:] = np.nan
    split = ["train"] * 70 + ["test"] * 20
    actual = score_tiny_model(trials, directory / "images", split=split, metric=metric, axes="stimuli,units,repeats")
    paths = [directory / "images" / name for name in IMAGE_NAMES]
    reference_metric = brainscore.load_metric(f"{metric}_split")
    benchmark = make_reference_train_test_benchmark(TRIALS[:70, :, :1], TRIALS[70:], paths, 4, reference_metric)
    reference = benchmark(make_reference_model(create_tiny_network(), f"split-{metric}", "1", 4))
    expected = [float(value) for value in (reference, reference.raw, reference.ceiling)]
    assert [actual.score, actual.raw, actual.ceiling] == pytest.approx(expected, abs=1e-4)
    assert actual.error > 0.001


def compute_model_pairs():
    inputs = torch.stack([striate.Preprocessing(32)(Image.fromarray(image)) for image in IMAGES])
    return pdist(create_tiny_network()[:2](inputs).flatten(1).detach().numpy(), "correlation")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_dissimilarities_agree_with_rsatoolbox(missing_fraction):
    from rsatoolbox import inference, rdm

    gaps = np.where(np.random.default_rng(0).random(SUBJECT_PAIRS.shape[1]) < missing_fraction, np.nan, 0)
    pairs = SUBJECT_PAIRS ** np.array([1, 2, 1, 3])[:, None] + gaps  # each subject on another scale
    raw = rdm.compare(rdm.RDMs((compute_model_pairs() + gaps)[None]), rdm.RDMs(pairs), "spearman").mean()
    lower, upper = inference.boot_noise_ceiling(rdm.RDMs(pairs), method="spearman")
    squares = np.array([squareform(subject_pairs, checks=False) for subject_pairs in pairs])
    for source in (pairs, pairs.T, squares, squares.T, np.triu(squares)):
        result = score_tiny_model(images=IMAGES, rdm=source)
        actual = [result.raw, result.details["lower_ceiling"], result.ceiling, result.score]
        assert actual == pytest.approx([raw, lower, upper, raw / upper], abs=1e-5)


def test_subjects_may_lack_different_pairs(directory):
    pairs = np.where(np.random.default_rng(0).random(SUBJECT_PAIRS.shape) < 0.3, np.nan, SUBJECT_PAIRS)
    expected = [stats.spearmanr(compute_model_pairs(), values, nan_policy="omit")[0] for values in pairs]
    first, second = np.triu_indices(90, 1)
    table = pd.DataFrame(
        {"a": first + 1, "b": second + 1} | {f"s{index}": values for index, values in enumerate(pairs)}
    )
    for source, images in ((pairs, IMAGES), (table.sample(frac=1, ignore_index=True), directory / "images")):
        assert score_tiny_model(images=images, rdm=source).details["per_subject"] == pytest.approx(expected, abs=1e-5)


def test_shuffled_square_table_may_lack_pairs(directory, tmp_path):
    pairs = np.where(np.random.default_rng(0).random(SUBJECT_PAIRS.shape) < 0.3, np.nan, SUBJECT_PAIRS)
    expected = stats.spearmanr(compute_model_pairs(), pairs[0], nan_policy="omit")[0]
    square = pd.DataFrame(squareform(pairs[0], checks=False), IMAGE_NAMES, IMAGE_NAMES)
    square.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1).to_csv(tmp_path / "a.csv")
    result = score_tiny_model(images=directory / "images", rdm=tmp_path / "a.csv")
    assert result.raw == pytest.approx(expected, abs=1e-5)


def test_subjects_without_agreement_have_no_ceiling():
    rng = np.random.default_rng(0)
    result = score_tiny_model(images=IMAGES, rdm=np.array([pdist(rng.normal(size=(90, 5))) for _ in range(5)]))
    assert (result.ceiling, result.score) == (None, result.raw)


# The options of each kind of experiment, and a phrase of its methods paragraph.
KINDS = {
    "sessions": ("--responses sessions/ann.npz --responses sessions/bo.npz --region V4", "each of 2 sessions"),
    "split": ("--responses means.npz --split split --region LOC --metric ridge", "a fixed split"),
    "rdm": ("--rdm rdm.npy --region FFA", "the lower is"),
    "time": ("--responses binned.npz --by-time --region V1 --metric ridge", "3 time bins"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_experiment_type_works_in_every_command(directory, cli, monkeypatch, tmp_path, kind):
    monkeypatch.chdir(directory)
    options, phrase = KINDS[kind]
    data = [*options.split(), "--images", "images", "--degrees", "4"]
    (first,) = json.loads(cli("score", RELU_MODEL, *data, "--layer", "block1.pool", "--json"))
    (second,) = json.loads(cli("score", DIVNORM_MODEL, *data, "--layer", "block1.pool", "--json"))
    layers = ["--layer-a", "block1.pool", "--layer-b", "block1.pool"]
    (comparison,) = json.loads(cli("compare", RELU_MODEL, DIVNORM_MODEL, *data, *layers, "--json"))
    assert comparison["difference"] == pytest.approx(first["raw"] - second["raw"])
    assert "paired" in comparison["over"]
    assert phrase in " ".join(cli("cite", first["provenance"]["id"], "--format", "markdown").split())
    cli("verify", first["provenance"]["id"])
    cli("add-benchmark", "Lab", *data)
    assert striate.score(RELU_MODEL, "Lab", "block1.pool").score == pytest.approx(first["score"])
    striate.score(RELU_MODEL, "Lab")
    cli("report", RELU_MODEL, "-o", tmp_path / "report.html")


def test_sweep_accepts_recordings(directory, tmp_path):
    options = {"responses": directory / "sessions", "images": directory / "images", "region": "LOC", "degrees": 4}
    sweep = striate.sweep(["complexcell_mnist"], folder=tmp_path, **options)
    assert not sweep.failures
    assert list(sweep.results[0].details["by_session"]) == list(SESSIONS)


@pytest.mark.parametrize("benchmark", ["simulated.V1-pls", None])
def test_unknown_keyword_is_named_in_error(benchmark):
    with pytest.raises(striate.StriateError, match="folds") as error_info:
        striate.score(create_tiny_model(), benchmark, folds=10)
    assert "responses" not in str(error_info.value)


@pytest.mark.parametrize("options", [{}, {"folds": 10}])
def test_build_from_options_ignores_foreign_options(options):
    assert RecordingsFamily().build_from_options(options) is None
