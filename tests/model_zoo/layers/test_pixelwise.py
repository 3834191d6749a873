"""Multithreaded evaluation of chunks."""

# Run in a subprocess, because it changes PyTorch's global thread count.
THREADING_SCRIPT = """
import threading, torch
from striate.model_zoo.layers import DivisiveNorm2d, MillerNorm2d
drive = torch.randn(8, 64, 64, 64, generator=torch.Generator().manual_seed(0)).requires_grad_()
for layer in (DivisiveNorm2d(64), MillerNorm2d(64)):
    results = {}
    for thread_count in (1, 3):
        torch.set_num_threads(thread_count)
        with torch.inference_mode():
            output = layer(drive)
        gradients = torch.autograd.grad(layer(drive).square().sum(), [drive, *layer.parameters()])
        results[thread_count] = [output, *gradients]
    torch.testing.assert_close(results[3], results[1])
print(threading.active_count(), torch.get_num_threads())
new_thread = threading.Thread(target=lambda: print(torch.get_num_threads()))
new_thread.start()
new_thread.join()
"""


def test_thread_pool_matches_single_thread_and_restores_thread_count(python):
    assert python(THREADING_SCRIPT).split() == ["4", "3", "3"]
