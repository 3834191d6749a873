"""Reading checkpoint files and directories without running their code."""

import argparse
import collections
import datetime
import enum
import functools
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import striate
from striate.model_zoo.state_dicts.reader import read_checkpoint

SAVE_OPTIONS = [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}]


class AttributeDict(dict):
    pass


class Phase(enum.Enum):
    TRAIN = 1


class PickledCall:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def read_tensors(path):
    return {key: entry.value for key, entry in read_checkpoint(path).entries.items()}


@pytest.mark.parametrize("options", SAVE_OPTIONS)
def test_tensors_equal_those_that_were_saved(tmp_path, options):
    torch.manual_seed(0)
    base = torch.randn(4, 3, 5, 6)
    dtypes = [torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool, torch.complex64]
    expected = {str(dtype): (10 * base.abs()).to(dtype) for dtype in dtypes} | {
        "view": base[1:, ::2].transpose(0, 3),
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "expanded": base[0, 0, 0].expand(2, 6),
        "scalar": base[2, 1, 0, 3],
        "empty": torch.empty(0, 3),
        "parameter": torch.nn.Parameter(base),
        "buffer": torch.nn.Buffer(base + 1),
    }
    torch.save(expected, tmp_path / "run.pt", **options)
    torch.testing.assert_close(read_tensors(tmp_path / "run.pt"), expected, rtol=0, atol=0)


def test_dtype_without_a_storage_class_is_read(tmp_path):
    expected = {"weight": torch.arange(6).to(torch.uint16)[2:]}
    torch.save(expected, tmp_path / "run.pt")
    assert read_tensors(tmp_path / "run.pt")["weight"].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("options", SAVE_OPTIONS)
def test_metadata_of_any_class_is_skipped(tmp_path, options):
    configuration = AttributeDict(lr=0.1)
    configuration.parent = configuration
    metadata = [
        *(np.float64(0.7), np.arange(3), np.random.default_rng(0), np.random.get_state(), Path("data"), {1, 2}),
        *(argparse.Namespace(output=Path("runs")), configuration, {Phase.TRAIN: 1}, datetime.datetime(2020, 1, 1)),
        *(collections.defaultdict(list, a=[1]), collections.deque([1.0], 5), collections.Counter([30]), range(3)),
        *(functools.partial(torch.optim.SGD, lr=0.1), torch.device("cpu"), torch.float16, torch.Size([1]), b"bytes"),
    ]
    torch.save({"weight": torch.ones(2), "metadata": metadata}, tmp_path / "run.pt", **options)
    assert list(read_tensors(tmp_path / "run.pt")) == ["weight"]


def test_tensors_inside_objects_are_found(tmp_path):
    content = {"args": argparse.Namespace(mean=torch.ones(3)), "state": AttributeDict(a=[torch.ones(1)])}
    torch.save(content, tmp_path / "run.pt")
    assert list(read_tensors(tmp_path / "run.pt")) == ["args.mean", "state.a.0"]


def test_tensors_with_colliding_keys_are_both_kept(tmp_path):
    torch.save({"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}, tmp_path / "run.pt")
    assert [float(value) for value in read_tensors(tmp_path / "run.pt").values()] == [1, 0]


@pytest.mark.parametrize("options", SAVE_OPTIONS)
def test_pickled_function_is_not_called(tmp_path, options):
    call = PickledCall(Path.touch, tmp_path / "created")
    torch.save({"weight": torch.ones(2), "call": call}, tmp_path / "run.pt", **options)
    assert list(read_tensors(tmp_path / "run.pt")) == ["weight"]
    assert not (tmp_path / "created").exists()


def test_pickled_module_name_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "lab_settings.py").write_text("class Settings: pass")
    monkeypatch.syspath_prepend(tmp_path)
    torch.save({"weight": torch.ones(2), "settings": __import__("lab_settings").Settings()}, tmp_path / "run.pt")
    del sys.modules["lab_settings"]
    read_tensors(tmp_path / "run.pt")
    assert "lab_settings" not in sys.modules


@pytest.mark.parametrize("options", SAVE_OPTIONS)
@pytest.mark.parametrize("kept_fraction", [0, 0.02, 0.9])
def test_truncated_file_is_refused(tmp_path, options, kept_fraction):
    path = tmp_path / "run.pt"
    torch.save({"weight": torch.ones(1000)}, path, **options)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(striate.StriateError, match="Cannot read the weights"):
        read_checkpoint(path)


def test_deep_nesting_is_refused(tmp_path):
    content = torch.ones(1)
    for _ in range(110):
        content = [content]
    torch.save(content, tmp_path / "run.pt")
    with pytest.raises(striate.StriateError, match="nested more than 100 deep"):
        read_checkpoint(tmp_path / "run.pt")


@pytest.fixture
def sharded_directory(tmp_path):
    weight_map = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    for key, file_name in weight_map.items():
        safetensors.torch.save_file({key: torch.ones(1)}, tmp_path / file_name)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return tmp_path


def test_shards_are_merged(sharded_directory):
    assert list(read_tensors(sharded_directory)) == ["a", "b"]


def test_missing_shard_is_named(sharded_directory):
    (sharded_directory / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(striate.StriateError, match="00002-of-00002.safetensors does not exist"):
        read_checkpoint(sharded_directory)


def test_unread_files_in_a_model_directory_are_reported(sharded_directory, capsys):
    for file_name in ("optimizer.pt", "pytorch_model.bin"):
        (sharded_directory / file_name).touch()
    read_checkpoint(sharded_directory)
    assert capsys.readouterr().err.endswith(": optimizer.pt, pytorch_model.bin.\n")


def test_other_weights_in_a_model_directory_are_read(sharded_directory):
    for file_name in ("front_end.pt", "optimizer.bin"):
        torch.save({"gain": torch.ones(1)}, sharded_directory / file_name)
    assert list(read_tensors(sharded_directory)) == ["model.a", "model.b", "front_end.gain"]
