"""The syntax of lists of models and of named conditions."""

from pathlib import Path

import pytest

from striate.model_zoo.utils.errors import StriateError
from striate.scoring.model_lists import expand_models, has_conditions, parse_conditions, split_models

FILE_NAMES = [
    "net.py",
    "runs/dn10.pt",
    "runs/dn2.pt",
    "runs/dn2.json",
    "runs/optimizer.pt",
    "lr=0.1/best.pt",
    "epoch=3.ckpt",
    "a,b.pt",
    "c[1].pt",
    "dn+bn/0.pt",
    "saved1/model.safetensors",
]


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, FILE_NAMES):
        path.parent.mkdir(exist_ok=True)
        path.touch()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pixels, timm:resnet18,", ["pixels", "timm:resnet18"]),
        ("runs/*", ["runs/dn2.pt", "runs/dn10.pt"]),
        ("net.py:dn+runs/dn*.pt", ["net.py:dn+runs/dn2.pt", "net.py:dn+runs/dn10.pt"]),
        ("net.py:dn+runs/dn?.pt#ema@64px@mean,pixels", ["net.py:dn+runs/dn2.pt#ema@64px@mean", "pixels"]),
        ("net.py:dn+epoch=3.ckpt,net.py:dn+runs/dn2.pt", ["net.py:dn+epoch=3.ckpt", "net.py:dn+runs/dn2.pt"]),
        ("net.py:dn,net.py:relu", ["net.py:dn", "net.py:relu"]),
        ("hf:name+saved*", ["hf:name+saved1"]),
        ("dn+bn/*.pt", ["dn+bn/0.pt"]),
        ("net.py:dn+dn+bn/*.pt", ["net.py:dn+dn+bn/0.pt"]),
        ("a,b.pt", ["a,b.pt"]),
        ("net.py:dn+a,b.pt", ["net.py:dn+a,b.pt"]),
        ("c[1].pt", ["c[1].pt"]),
    ],
)
def test_split_models_expands_commas_and_patterns(text, expected):
    assert split_models(text) == expected


def test_expand_models_passes_objects_through():
    module = object()
    assert expand_models([module, Path("runs/dn?.pt")]) == [module, "runs/dn2.pt"]


@pytest.mark.parametrize(
    "argument",
    ["epoch=3.ckpt", "epoch=*.ckpt", "lr=0.1/best.pt", "pixels,epoch=3.ckpt", "zoo+epoch=3.ckpt", "runs/lr=9/a.pt"],
)
def test_equals_sign_in_path_is_not_a_condition(argument):
    assert not has_conditions([argument])


def test_parse_conditions_keeps_names_and_order():
    arguments = ["DN + BN=net.py:dn+runs/dn?.pt", "Late=epoch=3.ckpt", {"lr=0.1": ["lr=0.1/best.pt"]}, "pixels"]
    assert has_conditions(arguments[:1])
    assert list(parse_conditions(arguments).items()) == [
        ("DN + BN", ["net.py:dn+runs/dn2.pt"]),
        ("Late", ["epoch=3.ckpt"]),
        ("lr=0.1", ["lr=0.1/best.pt"]),
        ("pixels", ["pixels"]),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["A=pixels", "A=epoch=3.ckpt"], "got A twice"),
        (["A="], "A has no models"),
        (["=pixels"], "non-empty text"),
        (["A=net.py:dn+runs/relu*.pt"], r"^runs/relu\*.pt matches no checkpoint"),
        ([["pixels"]], "requires a name"),
    ],
)
def test_invalid_conditions_raise(arguments, message):
    with pytest.raises(StriateError, match=message):
        parse_conditions(arguments)
