"""The fused kernels of DN. Most tests enable them on the CPU, and generate no code."""

from functools import partial

import pytest
import torch

from striate.model_zoo.architectures.variants import Variant
from striate.model_zoo.layers import DivisiveNorm2d, fusion

COMPILE = torch.compile


@pytest.fixture(autouse=True)
def enable_fusion(monkeypatch):
    monkeypatch.setattr(fusion, "FUSED_DEVICE_TYPES", {"cpu"})
    monkeypatch.setattr(fusion, "MIN_FUSED_ELEMENTS", 16)
    torch.manual_seed(0)
    fusion._compile_function.cache_clear()
    yield
    fusion._compile_function.cache_clear()


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that `torch.compile` has traced."""
    graphs = []

    def record_graph(graph, _inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(COMPILE, backend=record_graph))
    return graphs


@pytest.fixture
def fused_calls(monkeypatch):
    """The names of the functions that were called through `torch.compile`, which is replaced by a direct call."""
    names = []

    def record_calls(function, **_options):
        return lambda *arguments: names.append(function.__name__) or function(*arguments)

    monkeypatch.setattr(torch, "compile", record_calls)
    return names


def check_against_formula(layer, drive, tolerance=1e-4):
    """Compare the output and the gradients of `layer` with those of the textbook formula in float64."""
    leaves = (drive.requires_grad_(), layer.gain, layer.sigma)
    grad_output = torch.randn_like(drive)
    energy = drive.double().square().unflatten(1, (-1, layer.group_size))
    pool = layer.sigma.view(-1, 1, 1, 1) ** 2 + energy.sum(2, keepdim=True)
    expected = (layer.gain.view(-1, 1, 1, 1) * energy / pool).flatten(1, 2).to(drive.dtype)
    actual = layer(drive)
    assert actual.is_contiguous() == drive.is_contiguous()
    torch.testing.assert_close(
        (actual, torch.autograd.grad(actual, leaves, grad_output)),
        (expected, torch.autograd.grad(expected, leaves, grad_output)),
        rtol=tolerance,
        atol=tolerance,
    )


def check_several_shapes():
    for batch_size, channel_count, size in [(2, 16, 2), (3, 16, 5), (1, 24, 3), (7, 8, 4)]:
        drive = torch.randn(batch_size, size, size, channel_count).movedim(-1, 1)
        check_against_formula(DivisiveNorm2d(channel_count, 4, sigma=0.7), drive)
        with torch.autocast("cpu", torch.bfloat16):
            check_against_formula(DivisiveNorm2d(channel_count, 4), drive.detach().contiguous())


@pytest.mark.slow
def test_one_graph_for_each_pass_serves_all_batch_sizes_and_layers(graphs):
    check_several_shapes()
    assert len(graphs) == 2


@pytest.mark.slow
def test_many_group_sizes_do_not_reach_recompile_limit(graphs):
    group_sizes = range(2, 12)
    for group_size in group_sizes:
        DivisiveNorm2d(2 * group_size, group_size)(torch.randn(2, 2 * group_size, 2, 2))
    assert len(graphs) == len(group_sizes)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Divisive normalization runs without")
def test_generated_kernels_match_formula():
    check_several_shapes()
    with torch.autocast("cpu", torch.bfloat16):
        check_against_formula(DivisiveNorm2d(8, 4, shared=True), (1000 * torch.randn(2, 8, 3, 3)).bfloat16(), 0.01)
    DivisiveNorm2d(8, 4)(torch.randn(2, 3, 3, 8).movedim(-1, 1)).relu_().sum().backward()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.filterwarnings("error:Divisive normalization runs without")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.02)])
def test_cuda_kernels_match_formula(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(fusion, "FUSED_DEVICE_TYPES", {"cuda"})
    for batch_size, channel_count in [(8, 64), (3, 192)]:
        drive = torch.randn(batch_size, 15, 15, channel_count, device="cuda", dtype=dtype).movedim(-1, 1)
        with torch.autocast("cuda", torch.bfloat16):
            check_against_formula(DivisiveNorm2d(channel_count, 8).cuda(), drive, tolerance)
    assert fusion._compile_function.cache_info().currsize == 2


@pytest.mark.parametrize("shared", [False, True])
def test_half_precision_does_not_overflow(shared, fused_calls):
    with torch.autocast("cpu", torch.float16):
        check_against_formula(DivisiveNorm2d(8, 4, shared=shared), (1000 * torch.randn(2, 8, 3, 3)).half(), 0.002)
    assert len(fused_calls) == 2


def test_second_derivatives_match_finite_differences(fused_calls):
    drive = torch.randn(2, 4, 2, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(DivisiveNorm2d(4, 2).double(), drive, fast_mode=True)
    assert fused_calls


def test_inference_evaluation_mode_small_maps_and_transforms_are_not_compiled(fused_calls):
    layer = DivisiveNorm2d(4, 2)
    drive = torch.randn(2, 4, 3, 3, requires_grad=True)
    with torch.no_grad():
        layer(drive)
    layer(drive[:1, :, :1])
    torch.func.grad(lambda maps: layer(maps).sum())(drive)
    layer.eval()(drive).sum().backward()
    assert not fused_calls


def test_block_recomputes_output_with_fused_kernel(fused_calls):
    block = Variant(divnorm=True).build_block(torch.nn.Conv2d(3, 8, 1), is_first=True)
    block(torch.randn(2, 3, 3, 3)).sum().backward()
    assert fused_calls == ["_normalize_in_float32_8", "_normalize_in_float32_8", "_differentiate_in_float32_8"]


def test_outer_compilation_traces_plain_formula(fused_calls):
    layer = DivisiveNorm2d(4, 2)
    drive = torch.randn(2, 4, 3, 3)
    actual = COMPILE(layer, fullgraph=True, backend="eager")(drive)
    assert not fused_calls
    torch.testing.assert_close(actual, layer(drive))


def test_missing_compiler_warns_once_and_gives_same_result(monkeypatch):
    def fail(_graph, _inputs):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(torch, "compile", partial(COMPILE, backend=fail))
    with pytest.warns(UserWarning, match="(?s)without fused kernels.*C compiler") as warnings:
        check_several_shapes()
    assert sum("fused" in str(warning.message) for warning in warnings) == 1
