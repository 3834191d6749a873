"""The order of a training run, parsed from its checkpoints' names."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import striate
from striate.model_zoo.state_dicts import is_run_path, list_checkpoints, parse_steps
from striate.model_zoo.state_dicts.run_order import sort_run


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_names(directory, pattern=""):
    return [path.relative_to(directory).as_posix() for path in list_checkpoints(directory / pattern)]


@pytest.mark.parametrize(
    ("names", "expected_steps"),
    [
        ("step_500.pt step_1k.pt step_1.5k.pt step_20K.pt step_1M.pt", [500, 1000, 1500, 20_000, 10**6]),
        ("step_500.pt step_1_000.pt step_12_500.pt step_1e5.pt", [500, 1000, 12_500, 10**5]),
        ("val_loss=0.9-epoch=1.ckpt val_loss=0.3-epoch=3.ckpt val_loss=0.5-epoch=12.ckpt", [1, 3, 12]),
        ("epoch=0-step=99.ckpt epoch=0-step=150.ckpt epoch=1-step=200.ckpt", [99, 150, 200]),
        ("epoch1_iter500.pt epoch2_iter100.pt epoch2_iter500.pt", [1, 2, 3]),
        ("resnet18_init.pt resnet18_5.pt resnet18_10.pt", [0, 5, 10]),
        ("resnet18_init.pt resnet18_epoch0.pt resnet18_epoch1.pt", [-1, 0, 1]),
        ("resnet18_init.pt resnet18_7.pt", [0, 7]),
        ("checkpoint-2.pth.tar checkpoint-10.pth.tar", [2, 10]),
        ("model_9.pth model_10.pth", [9, 10]),
        ("checkpoint0020.pth checkpoint0100.pth", [20, 100]),
        ("900.pt 1k.pt", [900, 1000]),
        ("acc93.1_20.pt acc91.5_30.pt", [20, 30]),
        ("5epochs_0.93.pt 10epochs_0.91.pt", [5, 10]),
        ("net_9k_steps.pt net_10k_steps.pt", [9000, 10_000]),
        ("lr1e-3_seed_3_epoch_2.pt lr1e-3_seed_3_epoch_10.pt", [2, 10]),
        ("ep1-ba50-rank0.pt ep2-ba100-rank0.pt", [50, 100]),
        ("globalStep9.bin globalStep10.bin", [9, 10]),
        ("epoch_0.5.pt epoch_1.pt epoch_1.5.pt", [1, 2, 3]),
        ("epoch_1.pth best_top1_epoch_3.pth epoch_10.pth", [1, 3, 10]),
    ],
)
def test_run_is_ordered_by_parsed_step(tmp_path, names, expected_steps):
    create_files(tmp_path, names.split())
    assert list_names(tmp_path) == names.split()
    assert parse_steps(list_checkpoints(tmp_path))[1] == expected_steps


@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=8, unique=True), st.randoms())
def test_metrics_in_names_do_not_affect_the_order(steps, rng):
    paths = {
        step: Path(f"run2/vit16-acc={rng.random():.3f}-step={step}-loss={rng.random():.2f}.ckpt") for step in steps
    }
    assert sort_run(list(paths.values())) == [paths[step] for step in sorted(steps)]


@pytest.mark.parametrize("stem", ["epoch={}", "resnet18_{}"])
@pytest.mark.parametrize(
    "alias", ["last.ckpt", "last-v1.ckpt", "resnet18_best.ckpt", "best_93.ckpt", "resnet18.ckpt", "final_0.91.ckpt"]
)
def test_checkpoint_without_a_step_is_reported_and_omitted(tmp_path, capsys, stem, alias):
    names = [f"{stem.format(step)}.ckpt" for step in (2, 10)]
    create_files(tmp_path, [*names, alias])
    assert list_names(tmp_path) == names
    assert alias in capsys.readouterr().err


def test_best_copy_of_an_epoch_is_omitted(tmp_path):
    create_files(tmp_path, ["epoch_1.pth", "epoch_2.pth", "best_epoch_2.pth"])
    assert list_names(tmp_path) == ["epoch_1.pth", "epoch_2.pth"]


@pytest.mark.parametrize(
    "names",
    [
        "last.ckpt last-v1.ckpt",
        "best.pt last.pt",
        "early.pt late.pt",
        "epoch=3.ckpt epoch=3-v1.ckpt",
        "step100.pt step100_ema.pt",
        "step100.pt ema_step200.pt",
        "epoch1.pt step500.pt",
        "step_10.pt 20.pt",
        "seed1.pt seed2.pt",
        "seed_1_epoch_5.pt seed_2_epoch_9.pt",
        "resnet18.pt resnet34.pt",
        "val_loss=0.3.ckpt val_loss=0.2.ckpt",
        "acc_91.pt acc_93.pt",
        "ckpt_1_500.pt ckpt_2_100.pt",
        "2025-01-30.pt 2025-02-01.pt",
        "baseline/epoch3.pt augmented/epoch7.pt",
    ],
)
def test_ambiguous_order_is_refused(tmp_path, names):
    create_files(tmp_path, names.split())
    with pytest.raises(striate.StriateError, match="Cannot order"):
        list_names(tmp_path, "**/*")


def test_trainer_output_is_a_run_of_model_directories(tmp_path):
    file_names = ["model.safetensors", "optimizer.pt", "rng_state.pth", "training_args.bin"]
    create_files(
        tmp_path, [f"{prefix}{name}" for prefix in ("", "checkpoint-500/", "checkpoint-1000/") for name in file_names]
    )
    assert list_names(tmp_path) == ["checkpoint-500", "checkpoint-1000"]
    assert is_run_path(tmp_path)
    assert not is_run_path(tmp_path / "checkpoint-500")


def test_final_model_beside_numbered_files_is_omitted(tmp_path):
    create_files(tmp_path, ["model.safetensors", "step9.pt", "step10.pt"])
    assert list_names(tmp_path) == ["step9.pt", "step10.pt"]


def test_accelerate_state_is_one_checkpoint(tmp_path):
    create_files(tmp_path, ["model.safetensors", "model_1.safetensors", "optimizer_1.bin", "random_states_0.pkl"])
    assert list_checkpoints(tmp_path) == [tmp_path]


def test_optimizer_files_are_not_checkpoints(tmp_path):
    create_files(tmp_path, ["model_1.pt", "model_2.pt", "optimizer_1.pt", "optimizer_2.pt", "._model_1.pt"])
    assert list_names(tmp_path) == ["model_1.pt", "model_2.pt"]


def test_selector_applies_to_each_checkpoint_of_a_run(tmp_path):
    create_files(tmp_path, ["9.pt", "10.pt"])
    assert list_names(tmp_path, "*.pt#ema2") == ["9.pt#ema2", "10.pt#ema2"]
    assert parse_steps(list_checkpoints(tmp_path / "*.pt#ema2"))[1] == [9, 10]
