"""Each tensor of a checkpoint is loaded, reported or refused."""

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

import striate
from striate.model_zoo.state_dicts import load_weights


class Network(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
        self.fc = nn.Linear(4, 10)
        self.register_buffer("position_ids", torch.arange(3), persistent=False)

    def forward(self, images):
        return self.fc(self.features(images).mean((2, 3)))


def add_prefix(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def make_optimizer_state():
    network = Network()
    optimizer = torch.optim.RMSprop(network.parameters(), momentum=0.9)
    network(torch.rand(2, 3, 4, 4)).sum().backward()
    optimizer.step()
    return optimizer.state_dict()


STATE = Network(1).state_dict()
OTHER_STATE = Network(2).state_dict()
NESTED_STATE = add_prefix("model.", STATE)
BACKBONE_STATE = {key: value for key, value in STATE.items() if not key.startswith("fc.")}
AVERAGED_STATE = AveragedModel(Network(2)).state_dict()
SCALAR = torch.tensor(0.5)
VECTOR = torch.rand(3)
FILTERS = torch.rand(3, 3, 5, 5)


@pytest.fixture
def load_content(tmp_path):
    def save_and_load(content, selector="", network=None):
        torch.save(content, tmp_path / "run.pt")
        network = Network() if network is None else network
        load_weights(network, f"{tmp_path}/run.pt{selector}")
        return network.state_dict()

    return save_and_load


@pytest.mark.parametrize(
    "content",
    [
        add_prefix("_orig_mod.module.", STATE),
        {key.replace("features.", "features._orig_mod."): value for key, value in STATE.items()},
        {"features": Network(1).features.state_dict(), "fc": Network(1).fc.state_dict()},
        [STATE, 3],
        AveragedModel(Network(1)).state_dict(),
        {"model": STATE, "ema": {key: value.clone() for key, value in STATE.items()}},
        {key: value.double() for key, value in STATE.items()},
    ],
)
def test_wrapped_state_is_loaded(load_content, content):
    torch.testing.assert_close(load_content(content), STATE)


@pytest.mark.parametrize(
    ("content", "expected_name"),
    [
        ({"model": STATE, "optimizer": make_optimizer_state()}, "optimizer"),
        ({"model": STATE, "rmsprop": make_optimizer_state()}, "rmsprop"),
        ({"model": STATE, "mAP": SCALAR}, "mAP"),
        ({"model": STATE, "psnr": [SCALAR, SCALAR + 1]}, "psnr"),
        ({"model": STATE, "train_losses": VECTOR}, "train_losses"),
        ({"model": STATE, "per_class_acc": VECTOR}, "per_class_acc"),
        ({"model": STATE, "rng_state": torch.get_rng_state()}, "rng_state"),
        ({"model": STATE, "hyper_parameters": {"class_weights": VECTOR}}, "hyper_parameters"),
        (NESTED_STATE | {"criterion.weight": VECTOR}, "criterion"),
        (NESTED_STATE | {"loss_fn.normalize.mean": VECTOR, "loss_fn.vgg.0.weight": FILTERS}, "loss_fn"),
        (NESTED_STATE | {"val_precision.tp": VECTOR, "valAcc.weight": SCALAR}, "val_precision"),
        (NESTED_STATE | {"queue": VECTOR, "queue_ptr": torch.zeros(1)}, "queue"),
        (NESTED_STATE | {"teacher.conv.weight": FILTERS}, "teacher"),
        (NESTED_STATE | {"global_step": torch.tensor(7)}, "global_step"),
        (STATE | {"total_ops": SCALAR, "features.0.total_params": SCALAR}, "total_ops"),
        (STATE | {"position_ids": torch.arange(3)}, "position_ids"),
    ],
)
def test_training_state_is_reported_and_skipped(load_content, capsys, content, expected_name):
    torch.testing.assert_close(load_content(content), STATE)
    assert expected_name in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "expected_name"),
    [
        (NESTED_STATE | {"normalize.mean": VECTOR}, "normalize.mean"),
        (NESTED_STATE | {"val_transform.std": VECTOR}, "val_transform.std"),
        (NESTED_STATE | {"scaler.mean": VECTOR}, "scaler.mean"),
        (NESTED_STATE | {"f1.weight": FILTERS}, "f1.weight"),
        (NESTED_STATE | {"sampler.grid": FILTERS}, "sampler.grid"),
        (NESTED_STATE | {"retina.loss": SCALAR}, "retina.loss"),
        (NESTED_STATE | {"contrast": SCALAR}, "contrast"),
        (NESTED_STATE | {"step": SCALAR}, "step"),
        (NESTED_STATE | {"permutation": torch.arange(9)}, "permutation"),
        (NESTED_STATE | {"head.weight": torch.rand(5, 10)}, "head.weight"),
        (add_prefix("1.", STATE) | {"0.weight": FILTERS}, "0.weight"),
        (add_prefix("metric_learner.", NESTED_STATE | {"gabor": VECTOR}), "gabor"),
        (STATE | {"position_ids": torch.arange(3).flip(0)}, "position_ids"),
        (STATE | {"features.0.lora_A": FILTERS}, "lora_A"),
        (BACKBONE_STATE | {"features.2.fc.weight": VECTOR}, "features.2.fc.weight"),
        ({"model": STATE, "mean": SCALAR}, "mean"),
        ({"model": STATE, "exponent": nn.Parameter(SCALAR)}, "exponent"),
        ({"model": STATE, "lgn": nn.Conv2d(3, 3, 1).state_dict()}, "lgn.weight"),
        ({"model": STATE, "lgn": nn.Conv2d(3, 3, 1)}, "lgn"),
        ({"model": STATE, "mask": torch.eye(3).to_sparse()}, "mask"),
        ({"model": STATE, "ema": {"shadow_params": list(Network(2).parameters())}}, "ema.shadow_params"),
    ],
)
def test_tensor_that_could_change_the_output_is_refused(load_content, content, expected_name):
    network = Network()
    with pytest.raises(striate.StriateError, match=f"could change the network's output: .*{expected_name}"):
        load_content(content, network=network)
    torch.testing.assert_close(network.state_dict(), Network().state_dict())


@pytest.mark.parametrize(
    ("content", "live_selector", "averaged_selector"),
    [
        ({"state_dict": STATE, "state_dict_ema": OTHER_STATE}, "#state_dict", "#state_dict_ema"),
        ({"model": STATE, "model_ema": AVERAGED_STATE}, "#model", "#model_ema"),
        ({"state_dict": NESTED_STATE | add_prefix("swa.", AVERAGED_STATE)}, "#state_dict.model", "#state_dict.swa"),
        (STATE | AVERAGED_STATE, "#.", "#module"),
        ({"model": STATE, "callbacks": {"SWA": {"average": OTHER_STATE}}}, "#model", "#callbacks"),
    ],
)
def test_averaged_weights_need_a_selector(load_content, content, live_selector, averaged_selector):
    with pytest.raises(striate.StriateError, match=f"2 sets of weights.*{live_selector}.*{averaged_selector}"):
        load_content(content)
    torch.testing.assert_close(load_content(content, live_selector), STATE)
    torch.testing.assert_close(load_content(content, averaged_selector), OTHER_STATE)


def test_pickled_copy_of_the_network_is_skipped(load_content):
    network = Network(1)
    content = {"state_dict": add_prefix("net.", network.state_dict()), "hyper_parameters": {"net": network}}
    torch.testing.assert_close(load_content(content), STATE)


def test_selector_reports_the_tensors_that_it_omits(load_content, capsys):
    torch.testing.assert_close(load_content(NESTED_STATE | {"normalize.mean": VECTOR}, "#model"), STATE)
    assert "not selected: normalize" in capsys.readouterr().err


def test_selector_does_not_skip_unused_tensors_under_it(load_content):
    with pytest.raises(striate.StriateError, match="normalize.mean is not in the network"):
        load_content({"state_dict": NESTED_STATE | {"normalize.mean": VECTOR}}, "#state_dict")


def test_unknown_selector_lists_the_nearest_keys(load_content):
    with pytest.raises(striate.StriateError, match="Nearest: model_ema"):
        load_content({"model": STATE, "model_ema": OTHER_STATE}, "#ema")


@pytest.mark.parametrize(
    "content",
    [
        BACKBONE_STATE,
        BACKBONE_STATE | {"fc.0.weight": torch.rand(8, 4), "fc.2.weight": torch.rand(2, 8)},
        add_prefix("backbone.", BACKBONE_STATE) | {"projection_head.0.weight": torch.rand(8, 4)},
    ],
)
def test_backbone_loads_without_a_head(load_content, capsys, content):
    torch.testing.assert_close(load_content(content), BACKBONE_STATE)
    assert "no weights for the head (fc)" in capsys.readouterr().err


@pytest.mark.parametrize("missing_key", ["fc.bias", "fc.weight", "features.1.running_var"])
def test_partly_missing_layer_is_refused(load_content, missing_key):
    with pytest.raises(striate.StriateError, match=f"{missing_key} is missing"):
        load_content({key: value for key, value in STATE.items() if key != missing_key})


def test_pickled_module_is_refused_with_a_fix(load_content):
    with pytest.raises(striate.StriateError, match="pickled module.*state_dict"):
        load_content(Network())


def make_tied_network(seed):
    torch.manual_seed(seed)
    layer = nn.Conv2d(3, 3, 3)
    return nn.Sequential(layer, layer)


def test_tied_weights_saved_once_are_loaded(tmp_path):
    safetensors.torch.save_model(make_tied_network(1), tmp_path / "run.safetensors")
    network = make_tied_network(0)
    load_weights(network, tmp_path / "run.safetensors")
    torch.testing.assert_close(network.state_dict(), make_tied_network(1).state_dict())


def test_untied_weights_are_refused_by_a_tied_network(load_content):
    state = nn.Sequential(nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3)).state_dict()
    with pytest.raises(striate.StriateError, match="tied in the network"):
        load_content(state, network=make_tied_network(0))


class Gain(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings

    def get_extra_state(self):
        return self.settings

    def set_extra_state(self, settings):
        self.settings = settings


def test_extra_state_is_loaded(load_content):
    state = load_content(
        nn.Sequential(Gain({"gain": 2.0, "offset": VECTOR})).state_dict(), network=nn.Sequential(Gain({}))
    )
    torch.testing.assert_close(state["0._extra_state"], {"gain": 2.0, "offset": VECTOR})


def test_lazy_layers_take_the_saved_shapes(load_content):
    expected = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(7, 2)).state_dict()
    torch.testing.assert_close(
        load_content(expected, network=nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyLinear(2))), expected
    )
