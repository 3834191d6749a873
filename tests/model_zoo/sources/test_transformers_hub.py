"""Directories and hub repositories of the transformers library."""

import fnmatch
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import striate
from striate.model_zoo.sources import resolve_model
from striate.scoring.model_handle import ModelHandle
from tests.support.custom_modules import TEXTURES, extract_activations
from tests.support.environment import load_model_or_skip, needs_opencv
from tests.support.synthetic_data import make_textures
from tests.support.transformers_models import ENCODER, VISION_ENCODER, make_vit, save_vit

transformers = pytest.importorskip("transformers")
IMAGES = make_textures(3)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_weights(name, expected_network):
    torch.testing.assert_close(striate.load_model(name).state_dict(), expected_network.state_dict())


def get_weights_hash(name):
    return ModelHandle(name).identify().weights_hash


def add_tensors(directory, tensors):
    path = Path(directory, "model.safetensors")
    safetensors.torch.save_file(safetensors.torch.load(path.read_bytes()) | tensors, path, {"format": "pt"})


def test_trainer_directory_supplies_weights_and_classes():
    save_vit("base")
    expected = make_vit(1, id2label={0: "cat", 1: "dog", 2: "bird"})
    expected.save_pretrained("checkpoint-500", max_shard_size="8KB")
    torch.save({"state": {}}, "checkpoint-500/optimizer.pt")
    assert_same_weights("hf:base+checkpoint-500", expected)
    assert resolve_model("hf:base+checkpoint-500").classes == ["cat", "dog", "bird"]


def test_directory_of_another_architecture_is_refused():
    save_vit("base")
    transformers.DeiTModel(transformers.DeiTConfig(**VISION_ENCODER)).save_pretrained("other")
    with pytest.raises(striate.StriateError, match="holds a deit"):
        resolve_model("hf:base+other")


def test_saved_file_loads_despite_renamed_layers():
    save_vit("base")
    expected = save_vit("tuned", seed=1)
    assert_same_weights("hf:base+tuned/model.safetensors", expected)


def test_saved_directory_loads_into_a_module_in_memory():
    expected = striate.Model(save_vit("tuned", seed=1), striate.Preprocessing(32))
    model = striate.Model(make_vit(0), striate.Preprocessing(32))
    actual = striate.extract(model, "logits", images=IMAGES, weights="tuned")
    np.testing.assert_allclose(actual, striate.extract(expected, "logits", images=IMAGES), atol=1e-6)


def test_saved_front_end_is_refused():
    save_vit("model")
    add_tensors("model", {"retina.weight": torch.ones(3, 3, 1, 1)})
    with pytest.raises(striate.StriateError, match="retina.weight is not in the network"):
        resolve_model("hf:model")


def test_saved_loss_weights_are_reported(capsys):
    expected = save_vit("model")
    add_tensors("model", {"loss_fct.weight": torch.ones(2)})
    assert_same_weights("hf:model", expected)
    assert "training state: loss_fct" in capsys.readouterr().err


def test_task_head_of_the_saved_class_is_reported(capsys):
    save_vit("model", model_class=transformers.ViTForMaskedImageModeling)
    resolve_model("hf:model")
    assert "decoder" in capsys.readouterr().err


def test_unmerged_adapter_is_refused():
    save_vit("model")
    Path("model/adapter_config.json").write_text("{}")
    with pytest.raises(striate.StriateError, match="PEFT adapter"):
        resolve_model("hf:model")


def test_identity_follows_added_and_removed_weights_files():
    torch.save(save_vit("model").state_dict(), "model/pytorch_model.bin")
    Path("model/model.safetensors").unlink()
    original_hash = get_weights_hash("hf:model")
    save_vit("tuned", seed=1)
    shutil.copy("tuned/model.safetensors", "model")
    assert get_weights_hash("hf:model") == get_weights_hash("hf:tuned") != original_hash
    Path("model/model.safetensors").unlink()
    assert get_weights_hash("hf:model") == original_hash


def test_identity_follows_the_working_directory(monkeypatch):
    for seed, directory in enumerate(("first", "second")):
        save_vit(f"{directory}/model", seed)
    monkeypatch.chdir("first")
    first_hash = get_weights_hash("hf:model")
    monkeypatch.chdir("../second")
    assert get_weights_hash("hf:model") != first_hash


class FakeHub:
    """A repository whose commits are the directories under remote/, with a cache under cache/."""

    commit = "a" * 40
    failing_file = None

    def download_snapshot(self, repository, revision, allow_patterns):
        commit = revision or self.commit
        directory = Path("cache", commit).absolute()
        directory.mkdir(parents=True, exist_ok=True)
        for path in sorted(Path("remote", commit).iterdir()):
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                if self.failing_file and path.match(self.failing_file):
                    raise ConnectionError("interrupted")
                shutil.copy(path, directory)
        return str(directory)

    def get_model_info(self, repository, revision, timeout):
        return SimpleNamespace(sha=self.commit)


@pytest.fixture
def hub(monkeypatch):
    fake_hub = FakeHub()
    monkeypatch.setattr("huggingface_hub.snapshot_download", fake_hub.download_snapshot)
    monkeypatch.setattr("huggingface_hub.model_info", fake_hub.get_model_info)
    return fake_hub


def test_interrupted_sharded_download_resumes(hub):
    expected = save_vit(f"remote/{hub.commit}", max_shard_size="8KB")
    hub.failing_file = "model-00002-*"
    with pytest.raises(striate.StriateError, match="interrupted"):
        resolve_model("hf:lab/vit")
    hub.failing_file = None
    assert_same_weights("hf:lab/vit", expected)


def test_identity_follows_a_moved_revision(hub):
    for seed, hub.commit in enumerate(("a" * 40, "b" * 40)):
        save_vit(f"remote/{hub.commit}", seed)
        assert ModelHandle("hf:lab/vit").identify().revision == hub.commit


def test_identity_follows_a_directory_that_shadows_the_repository(hub):
    save_vit(f"remote/{hub.commit}")
    hub_hash = get_weights_hash("hf:lab/vit")
    save_vit("lab/vit", seed=1)
    assert get_weights_hash("hf:lab/vit") != hub_hash


def test_siglip_prompts_are_lower_case():
    tokenizers = pytest.importorskip("tokenizers")
    tokens = ["<pad>", "<unk>", "a", "photo", "of", ".", "english", "English", "springer"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", model_input_names=["input_ids"]
    )
    processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    text_config = ENCODER | {"vocab_size": len(vocabulary), "max_position_embeddings": 12}
    network = transformers.SiglipModel(transformers.SiglipConfig(text_config=text_config, vision_config=VISION_ENCODER))
    for component in (tokenizer, processor, network):
        component.save_pretrained("siglip")

    text = tokenizer(["a photo of a english springer."], padding="max_length", max_length=12, return_tensors="pt")
    with torch.no_grad():
        output = network.eval()(**text, **processor([*map(Image.fromarray, IMAGES)], return_tensors="pt"))
        expected = output.logits_per_image[:, 0] - network.logit_bias
    english_springer_index = 217
    actual = striate.extract("hf:siglip", "logits", images=IMAGES).values[:, english_springer_index]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_unchanged_model_is_identified_without_loading():
    save_vit("model")
    expected = get_weights_hash("hf:model")
    handle = ModelHandle("hf:model")
    assert handle.identify().weights_hash == expected
    assert not handle.is_loaded


@pytest.mark.parametrize(
    ("repository", "layer"),
    [
        ("facebook/dinov2-small", "encoder.layer.2"),
        pytest.param("google/vit-base-patch16-224", "logits", marks=pytest.mark.slow),
        ("microsoft/resnet-50", "logits"),
    ],
)
def test_hub_model_matches_transformers(repository, layer):
    model = load_model_or_skip(f"hf:{repository}")
    images = TEXTURES[:2]
    inputs = transformers.AutoImageProcessor.from_pretrained(repository)(list(images), return_tensors="pt")
    model_class = transformers.AutoModelForImageClassification if layer == "logits" else transformers.AutoModel
    with torch.no_grad():
        output = model_class.from_pretrained(repository)(**inputs, output_hidden_states=True)
    expected = output.logits if layer == "logits" else output.hidden_states[3]
    np.testing.assert_allclose(striate.extract(model, layer, images=images), expected, atol=2e-3)
    assert len(model.revision) == 40


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    """A tiny saved CLIP with random weights and a vocabulary of single letters."""
    torch.manual_seed(0)
    letters = "abcdefghijklmnopqrstuvwxyz.-'"
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    encoder = ENCODER | {"num_hidden_layers": 2}
    config = transformers.CLIPConfig(
        text_config=encoder | {"vocab_size": len(tokens), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1},
        vision_config=encoder | {"image_size": 32, "patch_size": 8},
        projection_dim=8,
    )
    directory = tmp_path_factory.mktemp("clip")
    transformers.CLIPModel(config).save_pretrained(directory)
    transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(directory)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    (directory / "vocab.json").write_text(json.dumps(vocabulary))
    (directory / "merges.txt").write_text("#version: 0.2\n")
    return directory


def test_clip_logits_are_zero_shot_similarities(clip_directory):
    processor = transformers.AutoImageProcessor.from_pretrained(clip_directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(clip_directory)
    text_inputs = tokenizer(["a photo of a goldfish."], return_tensors="pt")
    image_inputs = processor(list(TEXTURES), return_tensors="pt")
    with torch.no_grad():
        reference_output = transformers.CLIPModel.from_pretrained(clip_directory)(**text_inputs, **image_inputs)
    logits = extract_activations(f"hf:{clip_directory}", "logits")
    assert logits.shape == (7, 1000)
    goldfish_index = 1
    np.testing.assert_allclose(logits[:, goldfish_index], reference_output.logits_per_image[:, 0], atol=1e-4)


def test_clip_candidate_layers_are_in_the_image_encoder(clip_directory):
    candidate_ids = [layer["id"] for layer in striate.layers(f"hf:{clip_directory}") if layer["candidate"]]
    assert candidate_ids
    assert all(layer_id.startswith("vis") for layer_id in candidate_ids)


@needs_opencv
@pytest.mark.slow
def test_exported_clip_has_the_same_activations(clip_directory, tmp_path):
    submission = striate.export(f"hf:{clip_directory}", tmp_path / "clip.zip", name="tiny_clip", field_of_view=8)
    assert "same activations" in submission.checks[-1]


def test_remote_code_is_not_run(tmp_path):
    marker_path = tmp_path / "created"
    (tmp_path / "custom.py").write_text(f"open({str(marker_path)!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Net"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": auto_map}))
    with pytest.raises(striate.StriateError, match="runs no remote code"):
        resolve_model(f"hf:{tmp_path}")
    assert not marker_path.exists()
