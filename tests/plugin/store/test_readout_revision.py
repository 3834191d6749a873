"""Results that format 2 read along the wrong axes are superseded, and the others keep their ids."""

import json

import pytest
import timm
import torch

import striate
from striate.model_zoo.utils.hashing import hash_json
from striate.scoring.layer_map import LayerMap, load_layer_map, save_layer_map
from striate.scoring.model_handle import ModelHandle

REQUESTS = [("simulated.V1-pls", "mean"), ("Ringach2002.V1-tuning", None)]


def create_vit(register_count, pool):
    """Create a ViT. With 8 registers it has 25 tokens, which format 2 mistook for 5 × 5 patches."""
    torch.manual_seed(0)
    module = timm.create_model("test_vit", img_size=64, depth=1, reg_tokens=register_count)
    return striate.Model(module, striate.Preprocessing(64), 4, pool=pool)


def score_as_format_2(model, benchmark, cache, monkeypatch):
    """Score `model`, and store the result without a readout revision."""
    with monkeypatch.context() as patch:
        patch.setattr(ModelHandle, "get_readout_revision", lambda *_: None)
        result = striate.score(model, benchmark, "blocks.0")
    (path,) = cache.glob("results/*/measurements/*.json")
    record = json.loads(path.read_bytes())
    del record["provenance"]["readout_revision"]
    content = {name: value for name, value in record.items() if name not in ("checksum", "format_version")}
    path.write_text(json.dumps(record | {"checksum": hash_json(content)}))
    return result


@pytest.mark.parametrize(("benchmark", "pool"), REQUESTS)
@pytest.mark.parametrize(("register_count", "was_correct"), [(0, True), (8, False)])
def test_only_an_incorrectly_read_result_is_superseded(
    benchmark, pool, register_count, was_correct, cache, monkeypatch
):
    model = create_vit(register_count, pool)
    old_id = score_as_format_2(model, benchmark, cache, monkeypatch).id
    assert [result.id for result in striate.stored(model)] == ([old_id] if was_correct else [])
    monkeypatch.setenv("STRIATE_CACHE", str(cache / "later"))
    new_id = striate.score(model, benchmark, "blocks.0").id
    assert (new_id == old_id) == was_correct
    assert [result.id for result in striate.stored(model)] == [new_id]


@pytest.mark.parametrize(("register_count", "was_correct"), [(0, True), (8, False)])
def test_only_a_map_of_incorrectly_pooled_layers_is_dropped(register_count, was_correct):
    old_handle, handle = (ModelHandle(create_vit(register_count, "mean")) for _ in range(2))
    vars(old_handle.identify())["has_repooled_candidates"] = False
    save_layer_map(old_handle, LayerMap("vit", None, 4, ["blocks.0"]))
    assert (load_layer_map(handle) is not None) == was_correct
